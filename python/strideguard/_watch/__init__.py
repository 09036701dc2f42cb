"""Guards for every kernel of a program, and the report on them."""
