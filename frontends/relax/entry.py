"""Choosing the function of a Relax module that becomes @main, and reading the module from there."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from tvm import relax

from ...spec.errors import InputError, LimitError, RelayError, Source, TypeCheckError, Unsupported
from ...spec.module import MAIN, Module
from ...spec.operators import OperatorTable
from ...spec.types import Type
from .memory.lowering import lower_memory
from .memory.placeholders import PLACEHOLDERS, NeedsMemory
from .parameters import candidate_types, leaves_a_choice
from .places import Problems
from .reader import ModuleReader

_KERNEL_ATTRIBUTES = ("Primitive", "Codegen")


def function_names(module: Any) -> list[str]:
    """The Relax functions that can be called from outside; if none is public, those that nothing calls."""
    functions = {
        str(name.name_hint): each
        for name, each in module.functions.items()
        if isinstance(each, relax.Function)
    }
    public = [name for name, each in functions.items() if "global_symbol" in each.attrs]
    # A function that is to become a kernel may have a symbol too, but passes are free to replace it.
    entries = [name for name in public if not any(key in functions[name].attrs for key in _KERNEL_ATTRIBUTES)]
    return sorted(entries or public or _uncalled(functions))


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
    pure: Collection[str],
) -> Module:
    """The first reading that succeeds, among those for the types that the entry's parameters may have."""
    name = choose_entry(module, entry)
    first: RelayError | None = None
    for types in dict.fromkeys(candidate_types(module[name], given or (), name)):
        try:
            result = _read(module, name, types, operators, source, pure)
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
    module: Any,
    name: str,
    types: Sequence[Type],
    operators: OperatorTable,
    source: Source | None,
    pure: Collection[str],
) -> Module:
    try:
        return ModuleReader(module, operators, Problems(source), pure).read(name, types)
    except NeedsMemory:
        reader = ModuleReader(module, operators.extend(*PLACEHOLDERS), Problems(source), pure)
        return lower_memory(reader.read(name, types), operators)


def has_open_parameters(module: Any, entry: str | None) -> bool:
    return any(leaves_a_choice(each) for each in module[choose_entry(module, entry)].params)
