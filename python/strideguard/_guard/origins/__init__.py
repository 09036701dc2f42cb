"""Reads the origin of each argument of a launch from the source of the launching function."""
