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

# Forty lets like `let %a1 = (%a0, %a0);` make a type, and a value, with 2^40 leaves but 40 distinct parts.
# Typing, running and most passes never expand them. Printing a type and differentiating a value do. They
# refuse a type of over MAX_TYPE_PARTS parts if that is over MAX_TYPE_REPETITION times its distinct fields.
MAX_TYPE_PARTS = 100_000
MAX_TYPE_REPETITION = 100
# Of a value that is flattened, or written as JSON. A tensor is one part.
MAX_VALUE_PARTS = 2_000_000
