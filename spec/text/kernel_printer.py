"""Kernels to text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Final

from ..tir.spelling import INFIX, SUFFIXES
from ..tir.syntax import (
    Alias,
    Allocate,
    Assert,
    Body,
    Buffer,
    For,
    If,
    Kernel,
    Let,
    Literal,
    Load,
    Scalar,
    Sort,
    Statement,
    Store,
    Variable,
    While,
    directly_nested,
)

_SYMBOLS: Final = {primitive: (symbol, level) for symbol, (primitive, level) in INFIX.items()}


def print_kernel(kernel: Kernel, name: str) -> str:
    sizes = f"[{', '.join(map(_declaration, kernel.sizes))}]" if kernel.sizes else ""
    header = f"kernel @{name}{sizes}({', '.join(map(_declaration, kernel.params))})"
    return "\n".join(_block(header, kernel.body))


def _block(header: str, body: Body) -> list[str]:
    return [f"{header} {{", *(f"  {line}" for statement in body for line in _lines(statement)), "}"]


def _lines(statement: Statement) -> Iterator[str]:
    match statement:
        case Store(target, value):
            yield f"{_scalar(target)} = {_scalar(value)};"
        case Let(variable, value):
            yield f"let {variable.name} = {_scalar(value)};"
        case Allocate(buffer):
            yield f"allocate {_declaration(buffer)};"
        case Alias(buffer, source, offset):
            yield f"alias {_declaration(buffer)} = {source} at {_scalar(offset)};"
        case For():
            loops = directly_nested(statement)
            ranges = ", ".join(f"{loop.variable.name} < {_scalar(loop.extent)}" for loop in loops)
            yield from _block(f"for {ranges}", loops[-1].body)
        case While(condition, body):
            yield from _block(f"while {_scalar(condition)}", body)
        case If(condition, then, otherwise):
            lines = _block(f"if {_scalar(condition)}", then)
            yield from lines[:-1] + _block("} else", otherwise) if otherwise else lines
        case Assert(condition):
            yield f"assert {_scalar(condition)};"
        case Sort(source, axis, descending, values, indices):
            outputs = (f" {word} {name}" for word, name in (("values", values), ("indices", indices)) if name)
            yield f"sort {source} axis {axis}{' descending' * descending}{''.join(outputs)};"


def _declaration(declared: Buffer | Variable) -> str:
    shape = f"[{_listed(declared.shape)}]" if isinstance(declared, Buffer) else ""
    return f"{declared.name}: {declared.dtype}{shape}"


def _listed(nodes: Iterable[Scalar]) -> str:
    return ", ".join(map(_scalar, nodes))


def _scalar(node: Scalar, least_level: int = 0) -> str:
    if isinstance(node, Variable):
        return node.name
    if isinstance(node, Literal):
        return f"{str(node.value).removesuffix('.0')}{SUFFIXES.get(node.dtype, '')}"
    if isinstance(node, Load):
        return f"{node.buffer}[{_listed(node.indices)}]"
    if node.primitive in _SYMBOLS:
        (symbol, level), (left, right) = _SYMBOLS[node.primitive], node.operands
        text = f"{_scalar(left, level)} {symbol} {_scalar(right, level + 1)}"
        return text if level >= least_level else f"({text})"
    if node.primitive == "reinterpret":
        return f"reinterpret({_listed(node.operands)}, {node.dtype})"
    return f"{node.dtype if node.primitive == 'cast' else node.primitive}({_listed(node.operands)})"
