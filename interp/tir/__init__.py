"""The interpreter of kernels. `machine.py` is the definition, and `vectorised.py` a faster way to it."""
