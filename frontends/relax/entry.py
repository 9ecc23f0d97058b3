"""Choosing the function of a Relax module that becomes @main, and the types of its parameters."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Final

import tvm
from tvm import relax

from ...spec.errors import InputError, LimitError, RelayError, Source, TypeCheckError, Unsupported
from ...spec.module import MAIN, Module
from ...spec.operators import OperatorTable
from ...spec.types import ANY, FunctionType, TensorType, Type
from .memory.lowering import lower_memory
from .memory.placeholders import PLACEHOLDERS, NeedsMemory
from .open_types import OPEN, is_open
from .places import Problems
from .reader import ModuleReader
from .types import instance_of, read_type

# In the order in which they are tried for a parameter that leaves them open.
_RANKS: Final = (2, 1, 3, 4, 0, 5)
_DTYPES: Final = ("float32", "int64", "bool")


def function_names(module: Any) -> list[str]:
    """The Relax functions that can be called from outside; if none is public, those that nothing calls."""
    functions = {
        str(name.name_hint): each
        for name, each in module.functions.items()
        if isinstance(each, relax.Function)
    }
    public = [name for name, each in functions.items() if "global_symbol" in each.attrs]
    return sorted(public or _uncalled(functions))


def _uncalled(functions: dict[str, Any]) -> list[str]:
    called = {
        str(callee.name_hint)
        for name, each in functions.items()
        for callee in relax.analysis.all_global_vars(each)
        if callee.name_hint != name
    }
    return [name for name in functions if name not in called] or list(functions)


def choose_entry(module: Any, entry: str | None) -> str:
    name = MAIN if entry is None else entry
    if name in module and isinstance(module[name], relax.Function):
        return name
    names = function_names(module)
    if not names:
        raise InputError("the module has no Relax function")
    if entry is not None:
        raise InputError(f"the module has no Relax function {entry}; it has {', '.join(names)}")
    roots = _uncalled({each: module[each] for each in names})
    if len(roots) > 1:
        raise InputError(
            f"the module has no function main; choose one of {', '.join(names)}, "
            f'as in FILE:{roots[0]} or entry="{roots[0]}"'
        )
    return roots[0]


def read_module(
    module: Any,
    entry: str | None,
    given: Sequence[Type | None] | None,
    operators: OperatorTable,
    source: Source | None,
) -> Module:
    """The first reading that succeeds, among those for the types that the entry's parameters may have."""
    name = choose_entry(module, entry)
    first: RelayError | None = None
    for types in _candidates(module[name], given or (), name):
        try:
            result = _read(module, name, types, operators, source)
            result.typing  # noqa: B018
        except RecursionError:
            raise LimitError(
                "the module's branches, local functions or calls are nested too deeply"
            ) from None
        except (Unsupported, TypeCheckError) as error:
            first = first or error
        else:
            return result
    assert first is not None
    raise first


def _read(
    module: Any, name: str, types: Sequence[Type], operators: OperatorTable, source: Source | None
) -> Module:
    try:
        return ModuleReader(module, operators, Problems(source)).read(name, types)
    except NeedsMemory:
        reader = ModuleReader(module, operators.extend(*PLACEHOLDERS), Problems(source))
        return lower_memory(reader.read(name, types), operators)


def has_open_parameters(module: Any, entry: str | None) -> bool:
    return any(is_open(read_type(each.ty)) for each in module[choose_entry(module, entry)].params)


def _candidates(function: Any, given: Sequence[Type | None], name: str) -> Iterator[tuple[Type, ...]]:
    params, problems = list(function.params), Problems()
    likes = [*(each or OPEN for each in given), *[OPEN] * len(params)]
    types = []
    for param, like in zip(params, likes, strict=False):
        try:
            types.append(read_type(param.ty, like))
        except Unsupported as error:
            problems.add(error.message, f"{param.name} in {name}", None)
    problems.raise_if_any()
    if not any(map(is_open, types)):
        yield tuple(types)
        return
    uses = _types_from_uses(function)
    seen = set()
    for rank, dtype, is_tensor in [*((r, d, True) for d in _DTYPES for r in _RANKS), (2, "float32", False)]:
        others = TensorType([ANY] * rank, dtype) if is_tensor else OPEN
        candidate = tuple(
            _guess(param, uses.get(param.id_), rank, dtype, others) if is_open(type_) else type_
            for param, type_ in zip(params, types, strict=True)
        )
        if candidate not in seen:
            seen.add(candidate)
            yield candidate


def _guess(param: Any, use: Any, rank: int, dtype: str, others: Type) -> Type:
    if isinstance(use, tvm.ir.Call):
        *parameters, result = (instance_of(each.ty, rank, dtype, others) for each in [*use.args, use])
        return FunctionType(parameters, result)
    if use is None:
        return instance_of(param.ty, rank, dtype, others)
    return read_type(param.ty, instance_of(use, rank, dtype, others))


def _types_from_uses(function: Any) -> dict[int, Any]:
    """By a variable's id, the type to which it is first cast, or the first call of it."""
    found: dict[int, Any] = {}
    aliases: dict[int, int] = {}
    for binding in (each for block in function.body.blocks for each in block.bindings):
        value = binding.value
        if (
            isinstance(value, tvm.ir.Call)
            and isinstance(value.op, tvm.ir.Var)
            and not _has_signature(value.op)
        ):
            found.setdefault(aliases.get(value.op.id_, value.op.id_), value)
        elif isinstance(value, tvm.ir.Var):
            origin = aliases[binding.var.id_] = aliases.get(value.id_, value.id_)
            if isinstance(binding, relax.MatchCast) and (origin not in found or not _says_all(found[origin])):
                found[origin] = binding.ty
    return found


def _has_signature(var: Any) -> bool:
    return isinstance(var.ty, relax.FuncType) and var.ty.params is not None


def _says_all(use: Any) -> bool:
    return isinstance(use, tvm.ir.Call) or not is_open(read_type(use))
