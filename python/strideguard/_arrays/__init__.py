"""Copies and reductions of arrays, and the libraries that the arrays come from."""
