"""The parameters of the entry function: types for those that Relax leaves open, and their named sizes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from keyword import iskeyword
from typing import Any, Final

import tvm
from tvm import relax

from ...spec.errors import Unsupported
from ...spec.named_sizes import RANGES, SIZES
from ...spec.types import ANY, DTYPES, HAS_ANY, TensorType, TupleType, Type
from .open_types import OBJECT, OPEN, is_open
from .places import Problems
from .scalars import formula
from .types import instance_of, read_type, stated_sizes

# In the order in which they are tried for a parameter that leaves them open.
_RANKS: Final = (2, 1, 3, 4, 0, 5)


def leaves_a_choice(param: Any) -> bool:
    return is_open(read_type(param.ty)) or _is_unknown_function(param)


def _is_unknown_function(param: Any) -> bool:
    """A pass may merge or drop calls of a pure function, so a caller must not see them as it sees others."""
    return isinstance(param.ty, relax.FuncType) and (param.ty.purity or is_open(read_type(param.ty)))


def candidate_types(function: Any, given: Sequence[Type | None], name: str) -> Iterator[tuple[Type, ...]]:
    """Types for the parameters, the likeliest first. `given` settles some."""
    params, problems = list(function.params), Problems()
    types = []
    for param, like in zip(params, [*given, *[None] * len(params)], strict=False):
        try:
            types.append(read_type(param.ty, like or (OBJECT if _is_unknown_function(param) else OPEN)))
        except Unsupported as error:
            problems.add(error.message, f"{param.name} in {name}", None)
    problems.raise_if_any()
    if not any(map(is_open, types)):
        yield tuple(types)
        return
    casts, called = _casts(function), _called(function)
    choices = [
        (rank, dtype, TensorType([ANY] * rank, dtype)) for dtype in _dtypes(function) for rank in _RANKS
    ]
    # The last leaves `R.Any` to type inference, which finds the references that `to_relax` writes.
    for rank, dtype, others in [*choices, (_RANKS[0], DTYPES[0], OPEN)]:
        likes = (
            OBJECT
            if param.id_ in called
            else instance_of(casts.get(param.id_, param.ty), rank, dtype, others)
            for param in params
        )
        guesses = (read_type(param.ty, like) for param, like in zip(params, likes, strict=True))
        yield tuple(guess if is_open(known) else known for known, guess in zip(types, guesses, strict=True))


def _bindings(function: Any) -> Iterator[Any]:
    return (binding for block in function.body.blocks for binding in block.bindings)


def _dtypes(function: Any) -> list[str]:
    """float32, the dtypes that the function's operands have, and those of indices and conditions."""
    operands = (arg for binding in _bindings(function) for arg in getattr(binding.value, "args", ()))
    used = [str(each.ty.dtype) for each in operands if isinstance(each.ty, relax.TensorType)]
    return [each for each in dict.fromkeys([DTYPES[0], *used, "int64", "bool"]) if each in DTYPES]


def _casts(function: Any) -> dict[int, Any]:
    """By a variable's id, a type to which it is cast: if possible, the first that states sizes."""
    found: dict[int, Any] = {}
    aliases: dict[int, int] = {}
    for binding in _bindings(function):
        if isinstance(binding.value, tvm.ir.Var):
            origin = aliases[binding.var.id_] = aliases.get(binding.value.id_, binding.value.id_)
            if isinstance(binding, relax.MatchCast) and not _states_sizes(found.get(origin)):
                found[origin] = binding.ty
    return found


def _states_sizes(type_: Any) -> bool:
    return isinstance(type_, relax.TensorType | relax.ShapeType) and stated_sizes(type_) is not None


def _called(function: Any) -> set[int]:
    calls = (each.value for each in _bindings(function) if isinstance(each.value, tvm.ir.Call))
    return {
        (each.args[0] if "invoke" in getattr(each.op, "name", "") and each.args else each.op).id_
        for each in calls
    }


def _used_as_sizes(function: Any) -> set[int]:
    """The ids of the scalars that are sizes in some type, and of the vectors that are made into shapes."""
    if not any("int" in str(getattr(each.ty, "dtype", "")) for each in function.params):
        return set()
    types = [each.ty for each in function.params] + [each.var.ty for each in _bindings(function)]
    found = {var.id_ for type_ in types for var in relax.analysis.tir_vars_in_type(type_)}
    for call in (each.value for each in _bindings(function) if isinstance(each.value, tvm.ir.Call)):
        callees = (getattr(each, "global_symbol", "") for each in [call.op, *call.args])
        if any("tensor_to_shape" in name for name in [getattr(call.op, "name", ""), *callees]):
            found.add(call.args[-1].id_)
    return found


def size_attributes(function: Any, types: Sequence[Type]) -> dict[str, Any]:
    """The attributes that state a function's named sizes: see `spec/named_sizes.py`."""
    names, casts, sizes = _Names(), _casts(function), _used_as_sizes(function)
    entries: list[str] = []
    for param, type_ in zip(function.params, types, strict=True):
        if param.id_ in sizes and isinstance(param.ty, tvm.ir.PrimType):
            entries.append(f"value {names.of(param)}")
        elif param.id_ in sizes and isinstance(type_, TensorType) and not type_.contains & HAS_ANY:
            entries += _entries(relax.ShapeType(), type_, names)
        else:
            pattern = param.ty if _states_sizes(param.ty) else casts.get(param.id_, param.ty)
            entries += _entries(pattern, type_, names)
    if not any(entries):
        return {}
    lows, highs = (dict(function.attrs.get(f"tir_var_{side}_bound", {})) for side in ("lower", "upper"))
    ranges = tuple(
        (name, int(lows.get(original, 0)), int(highs[original]) if original in highs else None)
        for name, original in names.originals.items()
        if original in lows or original in highs
    )
    return {SIZES: tuple(entries), **({RANGES: ranges} if ranges else {})}


class _Names:
    """A distinct identifier for each size. `originals` has the Relax name behind each."""

    def __init__(self) -> None:
        self.originals: dict[str, str] = {}
        self._by_id: dict[int, str] = {}

    def of(self, var: Any) -> str:
        if var.id_ not in self._by_id:
            self._by_id[var.id_] = self.fresh(str(var.name))
        return self._by_id[var.id_]

    def fresh(self, original: str) -> str:
        is_usable = (
            original.isidentifier() and not iskeyword(original) and original not in ("_", "min", "max")
        )
        name = original if is_usable else "size"
        while name in self.originals:
            name += "_"
        self.originals[name] = original
        return name


def _entries(pattern: Any, type_: Type, names: _Names) -> Iterator[str]:
    if isinstance(type_, TupleType):
        fields = pattern.fields if isinstance(pattern, relax.TupleType) else [None] * len(type_.fields)
        for field, field_type in zip(fields, type_.fields, strict=True):
            yield from _entries(field, field_type, names)
    elif isinstance(type_, TensorType):
        has_sizes = isinstance(pattern, relax.TensorType | relax.ShapeType)
        sizes = [formula(size, names.of) for size in (has_sizes and stated_sizes(pattern)) or ()]
        if isinstance(pattern, relax.ShapeType):
            yield f"value {', '.join(sizes or [names.fresh('') for _ in range(type_.shape[0])])}"
        else:
            yield f"shape {', '.join(sizes)}" if sizes and type_.contains & HAS_ANY else ""
