"""Kernels: loops over buffers, a small form of TVM's TIR. The manual's chapter "Kernels" defines them."""
