"""The kinds of problem, in a folder for each job."""
