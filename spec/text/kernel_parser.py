"""Kernel definitions. Scopes and types are checked as the text is read."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Final, TypeVar

import numpy as np

from ..errors import LimitError, Span, TypeCheckError
from ..limits import MAX_KERNEL_DEPTH, MAX_RANK
from ..rules import RuleRegistry
from ..tir.primitives import CONDITIONALS, SIGNATURES, apply, reinterpret
from ..tir.spelling import INFIX, SUFFIXES, is_name
from ..tir.syntax import (
    Alias,
    Allocate,
    Apply,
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
    walk,
)
from ..types import DTYPES, FLOATS, INTEGERS
from .lexer import Tokens, did_you_mean, quoted

Declared = TypeVar("Declared", Buffer, Variable)

_NUMBER: Final = re.compile(r"(inf|nan|[0-9]{1,400}(?:\.[0-9]*)?(?:[eE][+-]?[0-9]+)?)(\w*)")
_DTYPE_OF_SUFFIX: Final = {"i64": "int64", "f32": "float32"} | {v: k for k, v in SUFFIXES.items()}

rule = RuleRegistry()


def parse_kernel(tokens: Tokens, name: str) -> Kernel:
    """Read what follows `kernel @name`."""
    return KernelParser(tokens).kernel(name)


class KernelParser:
    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        self.scope: dict[str, Buffer | Variable] = {}
        self.depth = 0

    @rule("W-Kernel")
    def kernel(self, name: str) -> Kernel:
        tokens, span = self.tokens, self.tokens.span()
        has_sizes = tokens.peek() == "["
        sizes = [self.declare(self.size_variable()) for _ in tokens.items("[")] if has_sizes else []
        self.declare_scalar_parameters()
        params = [self.parameter() for _ in tokens.items("(")]
        dimensions = [size for param in params if isinstance(param, Buffer) for size in param.shape]
        if unbound := [each.name for each in sizes if each not in dimensions]:
            raise _ill_typed(f"no buffer has `{unbound[0]}` as one of its sizes", span)
        if any(isinstance(node, Load) for node in walk(dimensions)):
            raise _ill_typed("the shape of a parameter cannot read a buffer", span)
        return Kernel(name, tuple(sizes), tuple(params), self.block())

    def declare_scalar_parameters(self) -> None:
        """Look ahead for them, since the shape of an earlier buffer may use one."""
        words, index = self.tokens.words, self.tokens.index
        while words[index] not in ("{", ""):
            if words[index] == ":" and words[index + 1] in DTYPES and words[index + 2] != "[":
                self.declare(Variable(words[index - 1], words[index + 1]))
            index += 1

    def size_variable(self) -> Variable:
        span, variable = self.tokens.span(), self.typed_name()
        if variable.dtype not in INTEGERS:
            raise _ill_typed(f"the size `{variable.name}` must be an integer", span)
        return variable

    def parameter(self) -> Buffer | Variable:
        variable = self.typed_name()
        return self.declare(self.with_shape(variable)) if self.tokens.peek() == "[" else variable

    def typed_name(self) -> Variable:
        name = self.name()
        self.tokens.expect(":")
        return Variable(name, self.dtype())

    def with_shape(self, variable: Variable) -> Buffer:
        span, shape = self.tokens.span(), self.indices()
        if len(shape) > MAX_RANK:
            raise LimitError(f"a buffer has rank {len(shape)}; the limit is {MAX_RANK}", span)
        return Buffer(variable.name, variable.dtype, shape)

    def name(self) -> str:
        if not is_name(self.tokens.peek()):
            raise self.tokens.unexpected("a name")
        return self.tokens.identifier("a name")

    def dtype(self) -> str:
        if self.tokens.peek() not in DTYPES:
            raise self.tokens.unexpected("a dtype")
        return self.tokens.identifier("a dtype")

    def declare(self, declared: Declared) -> Declared:
        if declared.name in self.scope:
            raise _ill_typed(f"`{declared.name}` is already declared", self.tokens.span())
        self.scope[declared.name] = declared
        return declared

    def use(self, kind: type[Declared]) -> Declared:
        span, name = self.tokens.span(), self.name()
        if not isinstance(declared := self.scope.get(name), kind):
            known = [other for other, each in self.scope.items() if isinstance(each, kind)]
            raise _ill_typed(f"there is no {kind.__name__.lower()} `{name}`{did_you_mean(name, known)}", span)
        return declared

    @contextmanager
    def nested(self) -> Iterator[None]:
        """One level deeper. What is declared inside goes out of scope at the end."""
        declared = len(self.scope)
        self.depth += 1
        if self.depth > MAX_KERNEL_DEPTH:
            raise LimitError(f"a kernel is nested more than {MAX_KERNEL_DEPTH} deep", self.tokens.span())
        yield
        self.depth -= 1
        while len(self.scope) > declared:
            self.scope.popitem()

    def block(self) -> Body:
        self.tokens.expect("{")
        statements = []
        with self.nested():
            while not self.tokens.accept("}"):
                statements.append(self.statement())
        return tuple(statements)

    def statement(self) -> Statement:
        tokens = self.tokens
        if tokens.words[tokens.index + 1] != "[":
            if tokens.accept("for"):
                return self.loop()
            if tokens.accept("while"):
                return While(self.typed("bool"), self.block())
            if tokens.accept("if"):
                return If(self.typed("bool"), self.block(), self.block() if tokens.accept("else") else ())
        statement = self.simple_statement()
        tokens.expect(";")
        return statement

    def simple_statement(self) -> Statement:
        tokens = self.tokens
        if tokens.words[tokens.index + 1] == "[":
            target = self.load()
            tokens.expect("=")
            return Store(target, self.typed(target.dtype))
        if tokens.accept("let"):
            name = self.name()
            tokens.expect("=")
            value = self.scalar()
            return Let(self.declare(Variable(name, value.dtype)), value)
        if tokens.accept("allocate"):
            return Allocate(self.declare(self.with_shape(self.typed_name())))
        if tokens.accept("alias"):
            return self.alias()
        if tokens.accept("assert"):
            return Assert(self.typed("bool"))
        if tokens.accept("sort"):
            return self.sort()
        raise tokens.unexpected("a statement")

    def loop(self) -> For:
        name = self.name()
        self.tokens.expect("<")
        extent = self.typed(*INTEGERS)
        with self.nested():
            variable = self.declare(Variable(name, extent.dtype))
            return For(variable, extent, (self.loop(),) if self.tokens.accept(",") else self.block())

    def alias(self) -> Alias:
        span, buffer = self.tokens.span(), self.with_shape(self.typed_name())
        self.tokens.expect("=")
        source = self.use(Buffer)
        if source.dtype != buffer.dtype:
            raise _ill_typed(f"an alias of `{source.name}` must be of {source.dtype}", span)
        self.tokens.expect("at")
        offset = self.typed(*INTEGERS)
        return Alias(self.declare(buffer), source.name, offset)

    def sort(self) -> Sort:
        tokens, span, source = self.tokens, self.tokens.span(), self.use(Buffer)
        tokens.expect("axis")
        axis = self.typed("int64")
        if not isinstance(axis, Literal) or not 0 <= axis.value < len(source.shape):
            raise _ill_typed(f"the axis must be a number below the rank of `{source.name}`", span)
        descending = tokens.accept("descending")
        values, indices = (
            self.use(Buffer) if tokens.accept(word) else None for word in ("values", "indices")
        )
        if any(each and len(each.shape) != len(source.shape) for each in (values, indices)):
            raise _ill_typed(f"the outputs of a sort must have the rank of `{source.name}`", span)
        if values and values.dtype != source.dtype:
            raise _ill_typed(f"the sorted values must be of {source.dtype}", span)
        names = [each.name if each else None for each in (values, indices)]
        return Sort(source.name, int(axis.value), descending, *names)

    def typed(self, *dtypes: str) -> Scalar:
        span, node = self.tokens.span(), self.scalar()
        if node.dtype not in dtypes:
            wanted = "an integer" if dtypes == INTEGERS else dtypes[0]
            raise _ill_typed(f"expected {wanted}, but this is {node.dtype}", span)
        return node

    def indices(self) -> tuple[Scalar, ...]:
        return tuple([self.typed(*INTEGERS) for _ in self.tokens.items("[")])

    def load(self) -> Load:
        span, buffer = self.tokens.span(), self.use(Buffer)
        with self.nested():
            indices = self.indices()
        if len(indices) != len(buffer.shape):
            raise _ill_typed(f"`{buffer.name}` has rank {len(buffer.shape)}, not {len(indices)}", span)
        return Load(buffer.name, indices, buffer.dtype)

    def scalar(self, least_level: int = 0) -> Scalar:
        tokens, left = self.tokens, self.operand()
        while (infix := INFIX.get(tokens.peek())) and infix[1] >= least_level:
            span = tokens.span()
            tokens.index += 1
            left = _checked(span, apply, infix[0], left, self.scalar(infix[1] + 1))
        return left

    def operand(self) -> Scalar:
        tokens = self.tokens
        word, following = tokens.words[tokens.index : tokens.index + 2]
        if tokens.accept("("):
            with self.nested():
                inner = self.scalar()
            tokens.expect(")")
            return inner
        if not is_name(word):
            return self.literal()
        if following == "(":
            with self.nested():
                return self.call()
        return self.load() if following == "[" else self.use(Variable)

    def call(self) -> Scalar:
        tokens, span, name = self.tokens, self.tokens.span(), self.name()
        if name == "reinterpret":
            tokens.expect("(")
            operand = self.scalar()
            tokens.expect(",")
            dtype = self.dtype()
            tokens.expect(")")
            return _checked(span, reinterpret, operand, dtype)
        operands = [self.scalar() for _ in tokens.items("(")]
        if name in DTYPES and len(operands) == 1:
            return Apply("cast", tuple(operands), name)
        if name not in SIGNATURES and name not in CONDITIONALS:
            raise _ill_typed(f"there is no primitive `{name}`{did_you_mean(name, SIGNATURES)}", span)
        return _checked(span, apply, name, *operands)

    def literal(self) -> Literal:
        tokens = self.tokens
        for truth in (True, False):
            if tokens.accept(str(truth)):
                return Literal(truth, "bool")
        sign = "-" if tokens.accept("-") else ""
        match = _NUMBER.fullmatch(tokens.peek())
        if not match or (dtype := _DTYPE_OF_SUFFIX.get(match[2])) is None:
            raise tokens.unexpected("a scalar, such as `i`, `3`, `3i32` or `0.5f`")
        digits = sign + match[1]
        if dtype not in FLOATS and not (
            match[1].isdigit() and np.iinfo(dtype).min <= int(digits) <= np.iinfo(dtype).max
        ):
            raise tokens.error(f"{quoted(digits)} is not an {dtype}")
        tokens.index += 1
        return Literal(float(digits) if dtype in FLOATS else int(digits), dtype)


def _checked(span: Span, build: Callable[..., Apply], *arguments: object) -> Apply:
    try:
        return build(*arguments)
    except TypeCheckError as error:
        raise _ill_typed(error.message, span) from None


def _ill_typed(message: str, span: Span) -> TypeCheckError:
    return TypeCheckError(message, span, rule="W-Kernel")
