"""Guarded launches inside torch.compile."""
