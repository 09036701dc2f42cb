"""Right and faulty kernels for the precision tests. `python -m precision` judges them all."""
