"""Find the code outside a module that it would call if it were compiled and run.

A module may come from a stranger's finding, so we compile only those that call nothing but TVM's runtime.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, Final

import tvm
import tvm_ffi
from tvm import relax

from ....frontends.relax.mappings import PACKED
from ....spec.errors import Unsupported
from .nodes import nodes_in

# None of these takes the name of another function.
_KNOWN: Final = re.compile(
    r"vm\.builtin\.(alloc_\w+|make_\w+|match_\w+|check_\w+|tuple_\w+|reshape|copy|shape_of|tensor_to_shape"
    r"|null_value|read_if_cond|invoke_closure|to_device)"
    r"|relax\.run\.(print|assert_op|unique|nonzero|shape_to_tensor)|tvm\.contrib\.sort\.\w+|"
    + "|".join(map(re.escape, PACKED.values()))
)
_CALLS_BY_NAME: Final = re.compile(r"call(?!_tir$|_tir_)|asm|extern|packed")
_TAKE_A_FUNCTION: Final = re.compile(r"relax\.call_(pure_packed|dps_packed|inplace_packed|builtin_with_ctx)")


def require_no_outside_calls(module: Any, *, only_in_kernels: bool = False) -> None:
    """Raises `Unsupported` if the module, or only one of its kernels, calls outside code."""
    if name := outside_call(module, only_in_kernels=only_in_kernels):
        raise Unsupported(f"it calls the outside function {name}, so it is not compiled and run")


def outside_call(module: Any, *, only_in_kernels: bool = False) -> str | None:
    names = [*_named_in_kernels(module), *(() if only_in_kernels else _named_in_functions(module))]
    return next((name for name in names if not _KNOWN.fullmatch(name)), None)


def _named_in_functions(module: Any) -> Iterator[str]:
    for node in (*module.functions.values(), *nodes_in(module)):
        if isinstance(node, relax.ExternFunc):
            yield str(node.global_symbol)
        elif isinstance(node, relax.Call) and isinstance(node.op, tvm.ir.Op):
            is_seen = _TAKE_A_FUNCTION.fullmatch(node.op.name) and isinstance(node.args[0], relax.ExternFunc)
            if _CALLS_BY_NAME.search(node.op.name) and not is_seen:
                yield _callee(node)


def _named_in_kernels(module: Any) -> Iterator[str]:
    for kernel in module.functions.values():
        if not isinstance(kernel, relax.Function | relax.ExternFunc):
            calls: list[Any] = []
            tvm_ffi.structural_walk(kernel, (tvm.ir.Call, calls.append))
            yield from (_callee(call) for call in calls if _leaves(call, module))
            yield from re.findall(r"pragma_import_\w+", str(tvm.ir.save_json(kernel)))


def _leaves(call: Any, module: Any) -> bool:
    """Whether a call in a kernel is neither arithmetic nor a call of another kernel."""
    if isinstance(call.op, tvm.ir.Op):
        return bool(_CALLS_BY_NAME.search(call.op.name))
    is_global = isinstance(call.op, tvm.ir.GlobalVar) and call.op.name_hint in module
    return not (is_global and isinstance(module[call.op.name_hint], tvm.tirx.PrimFunc))


def _callee(call: Any) -> str:
    if call.args and isinstance(call.args[0], tvm.ir.StringImm):
        return str(call.args[0].value)
    return str(getattr(call.op, "name", None) or getattr(call.op, "name_hint", "with no name"))
