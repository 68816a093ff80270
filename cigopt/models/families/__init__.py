"""The laws of a response, a file each."""
