"""Calls of functions outside the module: unknown functions of their arguments, and events."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Final

import tvm
from tvm import relax

from ...spec import syntax
from ...spec.errors import Unsupported
from ...spec.operators import Term
from ...spec.operators.intrinsics import EVENT, UNKNOWN_FUNCTION
from ...spec.types import UNIT, RefType, TensorType, TupleType
from .builder import Size
from .context import Context
from .mappings import PACKED
from .open_types import OBJECT, OPEN
from .types import read_dtype, read_type, stated_sizes

_REFERENCE_FORMS: Final[Mapping[str, Any]] = {name: form for form, name in PACKED.items()}
_PURE_CALLS: Final = ("relax.call_pure_packed", "relax.call_dps_packed", "relax.call_inplace_packed")
# Each size, and the rank, of a result where the call's type leaves it free.
_FREE_SIZE: Final = 2


def call(context: Context, name: str, args: Sequence[Term], result: Any, is_pure: bool) -> Term:
    """R-Pure and R-Impure. `result` is the Relax type of the call."""
    if name in _REFERENCE_FORMS:
        return _reference_call(context, _REFERENCE_FORMS[name], args)
    if name in _BUILTINS:
        return _BUILTINS[name](context, *args)
    history = [] if is_pure else [emit_event(context, name, args)]
    return unknown_result(context, name, [*args, *history], result)


def called_as_pure(module: Any) -> set[str]:
    """The packed functions that the module somewhere calls in a way that promises purity."""
    names = set()

    def visit(node: Any) -> None:
        if isinstance(node, tvm.ir.Call) and getattr(node.op, "name", "") in _PURE_CALLS:
            names.add(str(getattr(node.args[0], "global_symbol", "")))

    for function in module.functions.values():
        if isinstance(function, relax.Function):
            relax.analysis.post_order_visit(function, visit)
    return names - {""}


def emit_event(context: Context, name: str, args: Sequence[Term]) -> Term:
    return context.builder.bind(context.builder.call(EVENT, _tensors(context, name, args), name=name))


def unknown_result(context: Context, name: str, args: Sequence[Term], result: Any) -> Term:
    """A value of the Relax type `result`, which is an unknown function of `name` and `args`."""
    leaves = leaf_types(result)
    named = zip(result_names(name, len(leaves)), leaves, strict=True)
    return shaped_like(context, result, (_unknown_leaf(context, each, args, leaf) for each, leaf in named))


def result_names(name: str, count: int) -> list[str]:
    """A name for each leaf of a result. It ignores nesting, which lowering removes."""
    return [name] if count == 1 else [f"{name}[{at}]" for at in range(count)]


def leaf_types(declared: Any) -> list[Any]:
    if not isinstance(declared, relax.TupleType):
        return [declared]
    return [each for field in declared.fields for each in leaf_types(field)]


def shaped_like(context: Context, declared: Any, leaves: Iterator[Term]) -> Term:
    """The leaves in tuples, nested as those of a Relax type are."""
    if not isinstance(declared, relax.TupleType):
        return next(leaves)
    return context.builder.pack([shaped_like(context, field, leaves) for field in declared.fields])


def _unknown_leaf(context: Context, name: str, args: Sequence[Term], result: Any) -> Term:
    builder = context.builder
    if isinstance(result, relax.ShapeType):
        return builder.vector(_result_sizes(context, result))
    if isinstance(result, relax.TensorType):
        like = builder.zeros(_result_sizes(context, result), read_dtype(result.dtype) or "float32")
    else:
        type_ = read_type(result, OBJECT)
        if not isinstance(type_, TensorType):
            raise Unsupported("a packed function that returns a function")
        like = builder.zeros([_FREE_SIZE] * type_.rank, type_.dtype)
    return unknown_tensor(context, name, args, like)


def unknown_tensor(context: Context, name: str, args: Sequence[Term], like: Term) -> Term:
    return context.builder.call(UNKNOWN_FUNCTION, _tensors(context, name, args), like, name=name)


def _result_sizes(context: Context, result: Any) -> list[Size]:
    if isinstance(result, relax.TensorType) and isinstance(result.shape, tvm.ir.Var):
        return context.sizes(result.shape)
    sizes = stated_sizes(result)
    if sizes is None:
        return [_FREE_SIZE] * (result.ndim if result.ndim >= 0 else _FREE_SIZE)
    return [_FREE_SIZE if _is_free(context, size) else context.size(size) for size in sizes]


def _is_free(context: Context, size: Any) -> bool:
    return any(var.id_ not in context.values for var in tvm.tirx.analysis.undefined_vars(size))


def _tensors(context: Context, name: str, args: Sequence[Term]) -> Term:
    """The tensors in the arguments, as one tuple. An operator takes no empty tuple."""

    def leaves(value: Term) -> Iterator[Term]:
        if isinstance(value.type, TensorType):
            yield value
        elif isinstance(value.type, TupleType):
            for field in context.builder.fields(value):
                yield from leaves(field)
        else:
            raise Unsupported("a function or an object of unknown type as an argument of a packed function")

    return context.builder.pack([leaf for arg in args for leaf in leaves(arg)] or [context.builder.text("")])


def _reference_call(context: Context, form: Any, args: Sequence[Term]) -> Term:
    """The three packed functions with which `to_relax` writes references."""
    builder, node = context.builder, form(*(arg.expr for arg in args))
    first = builder.type_of(args[0])
    if form is syntax.RefNew:
        return builder.term(node, RefType(first))
    if first is not OPEN and not isinstance(first, RefType):
        raise Unsupported(f"a reference of the type {first}")
    return builder.term(node, UNIT if form is syntax.RefWrite else OPEN if first is OPEN else first.parts[0])


# Functions of TVM's runtime to which its passes lower operators.
_BUILTINS: Final[Mapping[str, Callable[..., Term]]] = {
    "vm.builtin.copy": lambda context, value: value,
    "vm.builtin.tensor_to_shape": lambda context, vector: vector.cast("int64"),
    "vm.builtin.shape_of": lambda context, data: data.apply("shape_of", dtype="int64"),
    "vm.builtin.reshape": lambda context, data, shape: context.builder.reshape(
        data, context.builder.elements(shape)
    ),
    "vm.builtin.to_device": lambda context, data, *device: data,
    "vm.builtin.make_tuple": lambda context, *fields: context.builder.pack(fields),
    "vm.builtin.null_value": lambda context: context.builder.pack([]),
}
