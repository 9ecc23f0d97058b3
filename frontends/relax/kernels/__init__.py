"""TVM's PrimFuncs as kernels, and Relax's calls of them."""
