"""Makes this folder a package, so that mypy can tell its setup.py from the other example's."""
