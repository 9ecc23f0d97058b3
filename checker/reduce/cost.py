"""What "smaller" means. Every accepted step lowers the cost, so a reduction ends."""

from __future__ import annotations

import hashlib
import math
from functools import lru_cache
from typing import Any, NamedTuple

from ...spec.module import MAIN, Module
from ...spec.syntax import (
    ATOMS,
    Constant,
    Construct,
    ConstructorPattern,
    Expr,
    Function,
    Global,
    Let,
    Match,
    OpCall,
    Pattern,
    Projection,
    Var,
    Wildcard,
    binders,
    walk,
)
from ...spec.types import ANY, TensorType, Type, subtypes, type_of_tensor
from .values import tensor_cost

# Simplest first.
SIMPLE_DTYPES = ("float32", "int32")
SIMPLE_OPERATORS = ("add", "negative", "multiply")


class Cost(NamedTuple):
    """A program's cost. The fields are compared in order."""

    nodes: int
    complexity: int
    sizes: float
    numbers: float


def measure(module: Module) -> tuple[Cost, bytes]:
    """The cost, and a digest that is equal for modules that differ at most in the names of variables."""
    nodes = complexity = 0
    sizes = numbers = 0.0
    facts: list[object] = [tuple(module.functions), tuple(module.data_types.values())]
    numbering: dict[Expr, int] = {}
    for name, function in module.functions.items():
        for node in walk(function):
            children = node.children()
            nodes += _weight(node, is_main=node is function and name == MAIN)
            complexity += _complexity(node)
            # A constant is printed at each use.
            nodes += sum(isinstance(child, Constant) for child in children)
            types = _written_types(node)
            sizes += sum(map(_type_cost, types))
            if isinstance(node, OpCall):
                sizes += sum(map(_attribute_cost, node.attrs.values()))
                numbers += _rank(node.op, SIMPLE_OPERATORS)
            elif isinstance(node, Constant):
                numbers += _constant_cost(node)
            links = [numbering.setdefault(each, len(numbering)) for each in (node, *children, *binders(node))]
            facts.append((_label(node), types, links))
    for definition in module.data_types.values():
        complexity += 1 + sum(1 + len(fields) for fields in definition.constructors.values())
        sizes += sum(_type_cost(each) for fields in definition.constructors.values() for each in fields)
    return Cost(nodes, complexity, sizes, numbers), hashlib.blake2b(repr(facts).encode()).digest()


def _weight(node: Expr, is_main: bool) -> int:
    if isinstance(node, Function) and not is_main:
        # A parameter weighs as much as the let that inlining turns it into.
        return 1 + len(node.params)
    return 0 if isinstance(node, Constant) else 1


def _complexity(node: Expr) -> int:
    if isinstance(node, ATOMS):
        return 0
    operands = (node.value,) if isinstance(node, Let) else node.operands()
    count = 2 + len(node.children()) + sum(isinstance(each, Let) for each in operands)
    if isinstance(node, Function):
        count += len(node.params) + len(node.attrs) + len(node.type_params)
    elif isinstance(node, OpCall):
        count += len(node.attrs)
    elif isinstance(node, Match):
        count += sum(_pattern_size(clause.pattern) for clause in node.clauses) + (not node.complete)
    return count


def _pattern_size(pattern: Pattern) -> int:
    if isinstance(pattern, Wildcard | Var):
        return int(isinstance(pattern, Var))
    return 2 + sum(map(_pattern_size, pattern.fields))


def _written_types(node: Expr) -> list[Type]:
    if isinstance(node, Constant):
        return [type_of_tensor(node.value)]
    written = [var.annotation for var in binders(node)]
    if isinstance(node, Function):
        written.append(node.result_type)
    return [each for each in written if each is not None]


@lru_cache(maxsize=4096)
def _type_cost(root: Type) -> float:
    if isinstance(root, TensorType):
        axes = sum(4 if size is ANY else 1 + math.log2(size or 3) for size in root.shape)
        return 1 + axes + _rank(root.dtype, SIMPLE_DTYPES) / 4
    return sum(_type_cost(each) if isinstance(each, TensorType) else 1 for each in subtypes(root))


def _attribute_cost(value: Any) -> float:
    if isinstance(value, tuple):
        return sum(1 + _attribute_cost(each) for each in value)
    if isinstance(value, int | float) and math.isfinite(value):
        return math.log2(1 + abs(value)) + (value < 0) + (value != int(value))
    return _rank(value, SIMPLE_DTYPES) / 4


@lru_cache(maxsize=256)
def _constant_cost(node: Constant) -> float:
    return tensor_cost(node.value)


def _rank(name: object, simple: tuple[str, ...]) -> int:
    return simple.index(name) if name in simple else len(simple)


def _label(node: Expr) -> object:
    match node:
        case Constant():
            return hashlib.blake2b(node.value.tobytes(), digest_size=16).digest()
        case Global():
            return f"@{node.name}"
        case OpCall():
            return node.op, tuple(node.attrs.items())
        case Function():
            return node.type_params, tuple(node.attrs.items()), [var.annotation for var in node.params]
        case Projection():
            return node.index
        case Construct():
            return f"{node.constructor}()"
        case Match():
            return node.complete, [_pattern_label(clause.pattern) for clause in node.clauses]
    return type(node).__name__


def _pattern_label(pattern: Pattern) -> object:
    if isinstance(pattern, Wildcard | Var):
        return type(pattern).__name__
    name = pattern.constructor if isinstance(pattern, ConstructorPattern) else ""
    return name, [_pattern_label(each) for each in pattern.fields]
