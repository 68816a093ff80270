"""Does the estimate exist?"""
