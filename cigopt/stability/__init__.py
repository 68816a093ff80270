"""Is the estimate stable?"""
