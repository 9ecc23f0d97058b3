"""Relax, the IR of today's TVM: reading it into our language, and writing ours as Relax.

This package is imported without TVM, which its functions load when they are called.
"""

from __future__ import annotations

import sys
from collections.abc import Collection, Sequence
from importlib.util import find_spec
from typing import Any

from ...spec.errors import InputError, Source
from ...spec.module import MAIN, Module
from ...spec.operators import OPERATORS, OperatorTable
from ...spec.types import Type
from .places import UnreadableRelax

__all__ = [
    "UnreadableRelax",
    "as_ir_module",
    "entry_names",
    "from_relax",
    "is_relax",
    "need_tvm",
    "pure_packed_functions",
    "to_relax",
]


def need_tvm(what: str) -> None:
    if find_spec("tvm") is None or find_spec("tvm_ffi") is None:
        raise InputError(f'{what} needs TVM: pip install "relayspec[tvm]"')


def is_relax(value: object) -> bool:
    """Whether it is a TVM module or a Relax function. This does not import TVM."""
    tvm = sys.modules.get("tvm")
    return tvm is not None and isinstance(value, tvm.IRModule | tvm.ir.BaseFunc)


def as_ir_module(value: Any) -> Any:
    """An IRModule as it is, or one that holds a lone function."""
    if not is_relax(value):
        raise InputError(f"a tvm.IRModule or a Relax function is needed, not {type(value).__name__}")
    tvm = sys.modules["tvm"]
    if isinstance(value, tvm.IRModule):
        return value
    return tvm.IRModule({str(value.attrs.get("global_symbol", MAIN)): value})


def entry_names(ir_module: Any) -> list[str]:
    """The names of the module's public Relax functions."""
    module = as_ir_module(ir_module)
    from .entry import function_names

    return function_names(module)


def pure_packed_functions(ir_module: Any) -> set[str]:
    """The packed functions that a module promises to be pure. `RemovePurityChecking` drops the promise."""
    module = as_ir_module(ir_module)
    from .externs import called_as_pure

    return called_as_pure(module)


def from_relax(
    ir_module: Any,
    entry: str | None = None,
    *,
    parameter_types: Sequence[Type | None] | None = None,
    pure_functions: Collection[str] = (),
    operators: OperatorTable = OPERATORS,
    source: Source | None = None,
) -> Module:
    """The module whose @main means what the Relax function `entry` does: by default `main`, or the only one.

    `parameter_types` settles the ranks and dtypes that its parameters leave open. `pure_functions` names
    packed functions that are pure, however they are called. `source` is the module's text, for messages.

    Raises `UnreadableRelax`, which names all that has no reading,
    or `TypeCheckError` if the module is ill-formed.
    """
    module = as_ir_module(ir_module)
    from .entry import read_module

    return read_module(module, entry, parameter_types, operators, source, pure_functions)


def to_relax(module: Module) -> Any:
    """The module as a `tvm.IRModule`. Raises `Unsupported` for what Relax cannot express."""
    need_tvm("to_relax")
    from .writer import write

    return write(module)
