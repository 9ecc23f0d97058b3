"""Programs of any length, in the shapes that strain a compiler."""

from __future__ import annotations

from collections.abc import Callable

_HEAD = "def @main(%x: Tensor[(2), float32], %y: Tensor[(2), float32]) {\n"
_STEPS = ("add({}, %y)", "tanh({})", "multiply({}, %y)")


def let_chain(length: int) -> str:
    lines = (f"let %v{i + 1} = {_STEPS[i % 3].format(f'%v{i}')};\n" for i in range(length - 1))
    return f"{_HEAD}let %v0 = exp(%x);\n{''.join(lines)}%v{length - 1}\n}}"


def graph_chain(length: int) -> str:
    lines = (f"%{i + 1} = {_STEPS[i % 3].format(f'%{i}')};\n" for i in range(length - 1))
    return f"{_HEAD}%0 = exp(%x);\n{''.join(lines)}%{length - 1}\n}}"


def wide_graph(width: int) -> str:
    lines = (f"%{i} = multiply(%x, {i + 2}f);\n" for i in range(width))
    return f"{_HEAD}{''.join(lines)}({', '.join(f'%{i}' for i in range(width))})\n}}"


def nested_closures(depth: int) -> str:
    """Each closure is defined and called inside the one before, and captures a parameter of @main."""
    opening = (f"let %f{i} = fn (%a{i}: Tensor[(2), float32]) {{\n" for i in range(depth))
    closing = (f"}};\ntanh(%f{i}(add({f'%a{i - 1}' if i else '%x'}, %y)))\n" for i in reversed(range(depth)))
    return f"{_HEAD}{''.join(opening)}%a{depth - 1}\n{''.join(closing)}}}"


def doubling_graph(levels: int) -> str:
    lines = (f"%{i + 1} = add(%{i}, %{i});\n" for i in range(levels - 1))
    return f"{_HEAD}%0 = add(%x, %y);\n{''.join(lines)}%{levels - 1}\n}}"


SHAPES: dict[str, Callable[[int], str]] = {
    "let chain": let_chain,
    "graph chain": graph_chain,
    "wide graph": wide_graph,
    "nested closures": nested_closures,
    "doubling graph": doubling_graph,
}
