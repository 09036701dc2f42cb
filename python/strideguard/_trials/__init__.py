"""Calls a function again on copies in other layouts, and compares what it does."""
