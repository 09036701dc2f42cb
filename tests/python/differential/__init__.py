"""A differential test of the guard: calls on strided tensors against calls on contiguous ones.

A wrapper is a Python function that launches Triton kernels, and is right on contiguous tensors. A
case is a wrapper and a seed, from which its sizes, layouts and values are drawn. Under `refuse` and
under `copy`, the guarded wrapper must raise sg.Refusal or do what it does on contiguous tensors.

With tests/python on the path, `python -m differential --help` says how to run it.
"""
