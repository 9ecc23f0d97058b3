"""Limits on input. Past one, the answer is a `LimitError` before anything large is allocated."""

MAX_FILE_BYTES = 1 << 30
MAX_TENSOR_BYTES = 1 << 32
MAX_RANK = 32
MAX_SIZE_DIGITS = 18

# Brackets and blocks inside one another, in text. Let chains and graph bindings do not nest.
MAX_NESTING = 200_000

# Types, patterns and attribute lists are the only things walked on Python's own stack.
MAX_TYPE_DEPTH = 150
