"""The maximum of a smooth likelihood less a penalty, by any of the three routes."""
