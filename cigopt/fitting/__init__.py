"""What is the estimate, and how accurate is it?"""
