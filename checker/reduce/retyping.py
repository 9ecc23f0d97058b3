"""Steps that change a type wherever it occurs: tuple fields, shapes and dtypes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, TypeAlias

from ...spec.module import Module
from ...spec.syntax import (
    Constant,
    Expr,
    Function,
    Match,
    OpCall,
    Pattern,
    Projection,
    Tuple,
    TuplePattern,
    Var,
    Wildcard,
    binders,
)
from ...spec.types import ANY, Size, TensorType, TupleType, Type, subtypes, type_of_tensor
from .cost import SIMPLE_DTYPES
from .editing import rebuild_module, without
from .program import Program
from .strategy import Attempt, attempts
from .values import fit_tensor

# Gets a type as it was, and the same type over its changed parts.
TypeChange: TypeAlias = Callable[[Type, Type], Type]
Shape: TypeAlias = tuple[Size, ...]


def retyped(module: Module, change: TypeChange, setting: Callable[[Any], Any] | None = None) -> Module:
    """Apply `change` to each written type and each constant, and `setting` to each attribute."""

    @cache
    def changed(old: Type) -> Type:
        return change(old, old.with_parts(map(changed, old.parts)))

    def rule(_: Expr, node: Expr) -> Expr:
        if isinstance(node, Function) and node.result_type:
            return replace(node, result_type=changed(node.result_type))
        if isinstance(node, OpCall) and setting:
            return replace(node, attrs={name: setting(value) for name, value in node.attrs.items()})
        if isinstance(node, Constant):
            old = type_of_tensor(node.value)
            if (new := changed(old)) != old and isinstance(new, TensorType):
                return Constant(fit_tensor(node.value, new))
        return node

    module = rebuild_module(
        module, rule, lambda var: Var(var.name, var.annotation and changed(var.annotation))
    )
    data_types = {
        name: replace(each, constructors={c: tuple(map(changed, ts)) for c, ts in each.constructors.items()})
        for name, each in module.data_types.items()
    }
    return replace(module, data_types=data_types)


def map_patterns(node: Match, change: Callable[[Pattern], Pattern]) -> Match:
    def changed(pattern: Pattern) -> Pattern:
        if not isinstance(pattern, Wildcard | Var):
            pattern = replace(pattern, fields=tuple(map(changed, pattern.fields)))
        return change(pattern)

    return replace(node, clauses=tuple(replace(each, pattern=changed(each.pattern)) for each in node.clauses))


def _types(program: Program) -> list[Type]:
    roots = dict.fromkeys(program.type_of(each) for node in program.owners for each in (node, *binders(node)))
    return list(dict.fromkeys(inner for root in roots for inner in subtypes(root)))


@attempts
def drop_tuple_fields(program: Program) -> Iterator[Attempt]:
    for whole in _types(program):
        if isinstance(whole, TupleType):
            indices = tuple(range(len(whole.fields)))
            yield from (partial(_with_fields, program, whole, (index,), True) for index in indices)
            yield from (partial(_with_fields, program, whole, without(indices, i), False) for i in indices)


def _with_fields(program: Program, whole: TupleType, kept: Sequence[int], unwrap: bool) -> Module:
    """Tuples of type `whole` keep only some fields or, with `unwrap`, become the one that is kept."""

    def narrowed(fields: Sequence[Any], build: Callable[[tuple[Any, ...]], Any]) -> Any:
        return fields[kept[0]] if unwrap else build(tuple(fields[index] for index in kept))

    def change_pattern(pattern: Pattern) -> Pattern:
        if isinstance(pattern, TuplePattern) and len(pattern.fields) == len(whole.fields):
            pattern = narrowed(pattern.fields, TuplePattern)
        return pattern

    def rule(old: Expr, new: Expr) -> Any:
        if isinstance(new, Tuple) and isinstance(old, Tuple) and program.type_of(old) is whole:
            return narrowed(new.fields, Tuple)
        if isinstance(old, Projection) and program.type_of(old.operand) is whole:
            (operand,) = new.operands()
            if old.index not in kept:
                return program.constant_for(old) or program.simplest(program.type_of(old)) or new
            return operand if unwrap else Projection(operand, kept.index(old.index))
        if isinstance(old, Match) and isinstance(new, Match):
            within = program.module.types_within(program.type_of(old.scrutinee))
            return map_patterns(new, change_pattern) if whole in within else new
        return new

    module = rebuild_module(program.module, rule)
    return retyped(module, lambda old, new: narrowed(new.parts, TupleType) if old is whole else new)


def _tensor_types(program: Program) -> list[TensorType]:
    return [each for each in _types(program) if isinstance(each, TensorType)]


def _reshaped(module: Module, change: Callable[[Shape], Shape], in_attributes: bool) -> Module:
    def change_type(_: Type, new: Type) -> Type:
        return TensorType(change(new.shape), new.dtype) if isinstance(new, TensorType) else new

    def setting(value: Any) -> Any:
        if isinstance(value, tuple) and all(type(each) is int for each in value):
            return change(value)
        changed = change((value,)) if type(value) is int else ()
        return changed[0] if len(changed) == 1 else value

    return retyped(module, change_type, setting if in_attributes else None)


def _smaller_sizes(size: Size) -> list[int]:
    if size is ANY or size == 0:
        return [1, 2, 3]
    return [each for each in dict.fromkeys((1, 2, 3, size // 2, size - 1)) if 0 < each < size]


def _smaller_shapes(shape: Shape) -> Iterator[Shape]:
    if shape:
        yield ()
    for axis, size in enumerate(shape):
        yield without(shape, axis)
        yield from ((*shape[:axis], each, *shape[axis + 1 :]) for each in _smaller_sizes(size))


def _resize(old: Size, new: Size, shape: Shape) -> Shape:
    return tuple(new if size == old else size for size in shape)


def _swap(old: object, new: Any, given: Any) -> Any:
    return new if given == old else given


def _cap(limit: int, shape: Shape) -> Shape:
    return tuple(size if size is ANY else min(size, limit) for size in shape)


def _shape_changes(shapes: Sequence[Shape]) -> Iterator[Callable[[Shape], Shape]]:
    """All shapes at once, then one size wherever it occurs, then one shape."""
    yield from (lambda _: (), partial(_cap, 1), partial(_cap, 2), lambda s: s[1:], lambda s: s[:-1])
    for size in dict.fromkeys(size for shape in shapes for size in shape):
        yield from (partial(_resize, size, smaller) for smaller in _smaller_sizes(size))
    for shape in shapes:
        yield from (partial(_swap, shape, smaller) for smaller in _smaller_shapes(shape))


@attempts
def shrink_shapes(program: Program) -> Iterator[Attempt]:
    shapes = list(dict.fromkeys(each.shape for each in _tensor_types(program) if each.shape))
    has_attributes = any(isinstance(node, OpCall) and node.attrs for node in program.nodes)
    for change in _shape_changes(shapes) if shapes else ():
        yield partial(_reshaped, program.module, change, False)
        if has_attributes:
            yield partial(_reshaped, program.module, change, True)


@attempts
def shrink_leaves(program: Program) -> Iterator[Attempt]:
    """Give one constant or parameter a smaller shape."""
    for node in program.owners:
        for leaf in node.params if isinstance(node, Function) else (node,) * isinstance(node, Constant):
            if isinstance(old := program.type_of(leaf), TensorType):
                for shape in _smaller_shapes(old.shape):
                    yield partial(_with_leaf_type, program.module, leaf, TensorType(shape, old.dtype))


def _with_leaf_type(module: Module, leaf: Expr, wanted: TensorType) -> Module:
    def rule(old: Expr, new: Expr) -> Expr:
        return Constant(fit_tensor(old.value, wanted)) if old is leaf and isinstance(old, Constant) else new

    return rebuild_module(module, rule, lambda var: Var(var.name, wanted) if var is leaf else var)


@attempts
def shrink_dtypes(program: Program) -> Iterator[Attempt]:
    for old in dict.fromkeys(each.dtype for each in _tensor_types(program)):
        for new in SIMPLE_DTYPES[: SIMPLE_DTYPES.index(old)] if old in SIMPLE_DTYPES else SIMPLE_DTYPES:
            yield partial(_with_dtype, program.module, old, new)


def _with_dtype(module: Module, old: str, new: str) -> Module:
    def change(_: Type, given: Type) -> Type:
        return TensorType(given.shape, new) if isinstance(given, TensorType) and given.dtype == old else given

    return retyped(module, change, partial(_swap, old, new))
