"""Modules to text, for people to read and for `parse` to read back."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ..module import DataDefinition, Module
from ..sharing import analyse_sharing
from ..syntax import (
    ATOMS,
    Attrs,
    Call,
    Constant,
    Construct,
    Expr,
    Function,
    Global,
    If,
    Let,
    Match,
    OpCall,
    Pattern,
    Projection,
    RefNew,
    RefRead,
    RefWrite,
    Tuple,
    TuplePattern,
    Var,
    Wildcard,
)
from ..tir.spelling import fresh_name
from ..tir.syntax import Kernel
from ..trampoline import Step, collector_paused, run
from ..types import Tensor, Type, type_of_tensor
from .binder_parser import REPEATED_BINDER
from .kernel_printer import print_kernel
from .lexer import VARIABLE_NAME
from .literals import write_float, write_scalar, write_string
from .metadata import CONSTANT_REFERENCE, write_metadata
from .names import Names
from .type_parser import annotation_start
from .uses import Uses

HEADER = '#[version = "0.0.5"]'

_MAX_INDENT = 20
_MAX_SHOWN_ELEMENTS = 12
_READABLE_NAME = re.compile(rf"(?![0-9]){VARIABLE_NAME}")
_KEYWORDS: Mapping[type, str] = {RefNew: "ref", RefRead: "ref_read", RefWrite: "ref_write"}
_WITH_BLOCKS = (Function, If, Match, Let)

# Text that fits on a line and is not yet written, or the index of the first of the lines just written.
_Printed: TypeAlias = str | int


def print_module(module: Module) -> str:
    """Relay text that keeps names, sharing and every bit of every constant. It needs no types."""
    return Printer(module).text()


class Printer:
    """Prints a module. A dialect of the text format may override the public methods."""

    # An operand, or a construct with blocks, stays on one line up to this length.
    inline_width = 64
    # What stands around a `match`.
    match_brackets = ("", "")

    def __init__(self, module: Module) -> None:
        self.module = module
        self._lines: list[str] = []
        self._indents: list[int] = []
        self._types: dict[Type, str] = {}
        self._tensors: list[Tensor] = []
        self._references: dict[Constant, str] = {}
        self._kernel_names: dict[Kernel, str] = {}

    def text(self) -> str:
        with collector_paused():
            parts = [self._data_type(definition) for definition in self.module.data_types.values()]
            parts += [self._definition(name) for name in self.module.functions]
        parts[:0] = [print_kernel(kernel, name) for kernel, name in self._kernel_names.items()]
        if self._tensors:
            parts.append(write_metadata(self._tensors))
        return f"{HEADER}\n" + "\n\n".join(parts) + "\n"

    def format_variable(self, var: Var) -> str:
        """A name that the parser can read, or "" for a variable that has none."""
        name = var.name
        if name.isidentifier() and name.isascii():
            return name
        if _READABLE_NAME.fullmatch(name) and not name.endswith(REPEATED_BINDER):
            is_ambiguous = ":" in name and annotation_start(name, self.module.data_types) is not None
            if not (is_ambiguous and var.annotation is None):
                return name
        name = re.sub(r"\W", "_", name)
        return f"v{name}" if name[:1].isdigit() else name

    def annotation(self, var: Var) -> Type | None:
        return var.annotation

    def result_type(self, function: Function) -> Type | None:
        return function.result_type

    def format_type(self, given: Type) -> str:
        return str(given)

    def format_scalar(self, tensor: Tensor) -> str | None:
        """The literal for a scalar, or None to put the constant in the metadata."""
        return write_scalar(tensor)

    def format_attribute(self, value: Any) -> str:
        if isinstance(value, np.generic | np.ndarray):
            value = value.tolist()
        if isinstance(value, tuple | list):
            return f"[{', '.join(map(self.format_attribute, value))}]"
        if isinstance(value, Kernel):
            if value not in self._kernel_names:
                self._kernel_names[value] = fresh_name(value.name, self._kernel_names.values())
            return f"@{self._kernel_names[value]}"
        if isinstance(value, str):
            return write_string(value)
        return write_float(value) if isinstance(value, float) else str(value)

    def format_operator_call(self, call: OpCall, operands: list[str]) -> str:
        return f"{call.op}({', '.join(operands + self.format_attributes(call.attrs))})"

    def format_attributes(self, attrs: Attrs) -> list[str]:
        return [f"{name}={self.format_attribute(value)}" for name, value in attrs.items()]

    def format_projection(self, operand: str, index: int) -> str:
        return f"{operand}.{index}"

    def graph_name(self) -> str:
        """The name for the graph binding that was just completed."""
        return f"%{len(self._named)}"

    def _data_type(self, definition: DataDefinition) -> str:
        lines = [f"type {definition.name}{_bracketed(definition.type_params)} {{"]
        for name, fields in definition.constructors.items():
            lines.append(f"  {_applied(name, map(self._type, fields)) if fields else name},")
        return "\n".join([*lines, "}"])

    def _definition(self, name: str) -> str:
        function = self.module.functions[name]
        self._uses = Uses(function)
        self._names = Names(self._uses.variables, self.format_variable)
        self._named: dict[Expr, str] = {}
        self._hoisted = analyse_sharing(function).hoisted if self._uses.has_sharing else {}
        self._lines, self._indents = [], []
        self._write(0, f"def @{name}{self._signature(function)} {{")
        run(self._sequence(function.body, 1))
        self._write(0, "}")
        margins = ["  " * min(depth, _MAX_INDENT) for depth in self._indents]
        return "\n".join(map(str.__add__, margins, self._lines))

    def _write(self, depth: int, line: str) -> int:
        self._lines.append(line)
        self._indents.append(depth)
        return len(self._lines) - 1

    def _statement(self, depth: int, before: str, printed: _Printed, after: str) -> None:
        if isinstance(printed, str):
            self._write(depth, before + printed + after)
        else:
            self._lines[printed] = before + self._lines[printed]
            self._lines[-1] += after

    def _sequence(self, node: Expr, depth: int, *, owns_first: bool = False) -> Step[None]:
        """Write a chain of lets and its result. With `owns_first`, the first is written even if shared."""
        uses = self._uses.counts
        while isinstance(node, Let) and (owns_first or uses[node] == 1):
            var, owns_first = node.var, False
            is_needed = var in uses or var.annotation or self.format_variable(var)
            before = f"let {self._binder(var)} = " if is_needed else ""
            self._statement(depth, before, (yield self._whole(node.value, depth)), ";")
            node = node.body
        self._statement(depth, "", (yield self._whole(node, depth)), "")

    def _whole(self, node: Expr, depth: int) -> _Printed | Step[_Printed]:
        """Print a node that may take several lines: the value of a let, or the result of a block."""
        if isinstance(node, ATOMS) or self._uses.counts[node] > 1:
            return self._operand(node, depth)
        return self._compound(node, depth)

    def _operand(self, node: Expr, depth: int) -> str | Step[str]:
        """Short text for a node. Any graph bindings that it needs are written first."""
        if isinstance(node, Var):
            return self._names.of(node)
        if node in self._named:
            return self._named[node]
        if isinstance(node, Global):
            return f"@{node.name}"
        if isinstance(node, Constant):
            return self._constant(node, depth)
        return self._compound_operand(node, depth)

    def _compound_operand(self, node: Expr, depth: int) -> Step[str]:
        printed: _Printed = yield self._compound(node, depth)
        if isinstance(printed, str) and len(printed) <= self.inline_width and self._uses.counts[node] == 1:
            return printed
        return self._bind(node, printed, depth)

    def _bind(self, node: Expr, printed: _Printed, depth: int) -> str:
        name = self._named[node] = self.graph_name()
        self._statement(depth, f"{name} = ", printed, ";")
        return name

    def _constant(self, node: Constant, depth: int) -> str:
        if node in self._references:
            return self._references[node]
        if literal := self.format_scalar(node.value):
            return literal if self._uses.counts[node] == 1 else self._bind(node, literal, depth)
        self._references[node] = f"{CONSTANT_REFERENCE}{len(self._tensors)}] /* {_summary(node.value)} */"
        self._tensors.append(node.value)
        return self._references[node]

    def _compound(self, node: Expr, depth: int) -> Step[_Printed]:
        if isinstance(node, Let):
            start = self._write(depth, "(")
            yield self._sequence(node, depth + 1, owns_first=True)
            self._write(depth, ")")
            return start
        operands = []
        for operand in node.operands():
            text = self._operand(operand, depth)
            operands.append(text if isinstance(text, str) else (yield text))
        if not isinstance(node, _WITH_BLOCKS):
            return self._line(node, operands)
        for early in self._hoisted.get(node, ()):
            yield self._operand(early, depth)
        if isinstance(node, Match):
            return (yield from self._match(node, operands[0], depth))
        if isinstance(node, Function):
            return (yield from self._blocks([f"fn {self._signature(node)} {{"], node.blocks(), depth))
        return (yield from self._blocks([f"if ({operands[0]}) {{", "} else {"], node.blocks(), depth))

    def _line(self, node: Expr, operands: list[str]) -> str:
        match node:
            case OpCall():
                return self.format_operator_call(node, operands)
            case Tuple():
                return _tuple(operands)
            case Projection():
                return self.format_projection(self._before_postfix(node.operand, operands[0]), node.index)
            case Call():
                is_name = isinstance(node.callee, Var | Global)
                callee = operands[-1] if is_name else self._before_postfix(node.callee, operands[-1])
                return _applied(callee, operands[:-1])
            case Construct():
                return _applied(node.constructor, operands) if operands else node.constructor
            case _:
                return _applied(_KEYWORDS[type(node)], operands)

    def _before_postfix(self, node: Expr, text: str) -> str:
        """Bracket what `.0` or `(...)` would otherwise run into."""
        if isinstance(node, Var):
            needs_brackets = self._names.could_absorb_projection(node)
        else:
            needs_brackets = isinstance(node, Constant | Global | Construct | Function | If)
        return f"({text})" if needs_brackets and node not in self._named else text

    def _blocks(self, openers: Sequence[str], bodies: Sequence[Expr], depth: int) -> Step[_Printed]:
        start = len(self._lines)
        for opener, body in zip(openers, bodies, strict=True):
            self._write(depth, opener)
            yield self._sequence(body, depth + 1)
        self._write(depth, "}")
        if len(self._lines) - start == 2 * len(bodies) + 1:
            line = " ".join(self._lines[start:])
            if len(line) <= self.inline_width:
                del self._lines[start:], self._indents[start:]
                return line
        return start

    def _match(self, node: Match, scrutinee: str, depth: int) -> Step[_Printed]:
        before, after = self.match_brackets
        start = self._write(depth, f"{before}match{'' if node.complete else '?'} ({scrutinee}) {{")
        for clause in node.clauses:
            pattern = self._pattern(clause.pattern)
            opener = self._write(depth + 1, f"{pattern} => {{")
            yield self._sequence(clause.body, depth + 2)
            if len(self._lines) == opener + 2:
                self._indents.pop()
                self._lines[opener] = f"{pattern} => {self._lines.pop()},"
            else:
                self._write(depth + 1, "},")
        self._write(depth, "}" + after)
        return start

    def _pattern(self, pattern: Pattern) -> str:
        if isinstance(pattern, Var):
            return self._binder(pattern)
        if isinstance(pattern, Wildcard):
            return "_"
        fields = [self._pattern(each) for each in pattern.fields]
        if isinstance(pattern, TuplePattern):
            return _tuple(fields)
        return _applied(pattern.constructor, fields) if fields else pattern.constructor

    def _signature(self, function: Function) -> str:
        items = [*map(self._binder, function.params), *self.format_attributes(function.attrs)]
        signature, result = _applied(_bracketed(function.type_params), items), self.result_type(function)
        return f"{signature} -> {self._type(result)}" if result else signature

    def _binder(self, var: Var) -> str:
        name, annotation = self._names.of(var), self.annotation(var)
        return f"{name}: {self._type(annotation)}" if annotation else name

    def _type(self, given: Type) -> str:
        if given not in self._types:
            self._types[given] = self.format_type(given)
        return self._types[given]


def _applied(head: str, items: Iterable[str]) -> str:
    return f"{head}({', '.join(items)})"


def _tuple(fields: Sequence[str]) -> str:
    return f"({fields[0]},)" if len(fields) == 1 else _applied("", fields)


def _bracketed(names: Sequence[str]) -> str:
    return f"[{', '.join(names)}]" if names else ""


def _summary(tensor: Tensor) -> str:
    """The comment beside a constant in the metadata: its elements if it is small, or else its type."""
    if not 0 < tensor.size <= _MAX_SHOWN_ELEMENTS:
        return str(type_of_tensor(tensor))
    return write_scalar(tensor) or f"{tensor.dtype} {_elements(tensor)}"


def _elements(tensor: Any) -> str:
    return f"[{', '.join(map(_elements, tensor))}]" if tensor.ndim else str(tensor[()]).removesuffix(".0")
