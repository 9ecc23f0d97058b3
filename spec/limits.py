"""Limits on input. Past one, the answer is a `LimitError` before anything large is allocated."""

MAX_FILE_BYTES = 1 << 30
MAX_TENSOR_BYTES = 1 << 32
MAX_RANK = 32
MAX_SIZE_DIGITS = 18

# Brackets and blocks inside one another, in text. Let chains and graph bindings do not nest.
MAX_NESTING = 200_000

# Types, patterns and attribute lists are walked on Python's own stack.
MAX_TYPE_DEPTH = 150

# Kernels are walked on Python's stack too: statements and expressions inside one another.
MAX_KERNEL_DEPTH = 150
# In one call of a kernel: iterations that run one at a time, and iterations that numpy runs together.
MAX_KERNEL_STEPS = 1_000_000
MAX_KERNEL_ITERATIONS = 1 << 31
