"""The optional attributes of a call, and the calls in which one of them has its default."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import suppress
from operator import attrgetter
from typing import Any

import tvm
import tvm_ffi
from tvm import relax

from ....frontends.relax.attributes import field_names


def with_defaults(call: Any) -> Iterator[tuple[str, Any]]:
    """Each attribute that can be reset to its default without changing the call's type, and the new call."""
    if (defaults := _default_attributes(call)) is None:
        return
    fields = {name: getattr(call.attrs, name) for name in field_names(call.attrs.__class__)}
    for name in fields:
        with suppress(Exception):  # The other attributes may not fit the default.
            attrs = tvm.ir.make_node(
                call.attrs.__tvm_ffi_type_info__.type_key, **fields | {name: getattr(defaults, name)}
            )
            if not tvm_ffi.structural_equal(attrs, call.attrs):
                plainer = relax.BlockBuilder().normalize(relax.Call(call.op, call.args, attrs, call.ty_args))
                if tvm_ffi.structural_equal(plainer.ty, call.ty):
                    yield name, plainer


def _default_attributes(call: Any) -> Any:
    """What TVM's Python function for the operator sets when it is given only what it requires."""
    if call.attrs is None or not isinstance(call.op, tvm.ir.Op):
        return None
    with suppress(Exception):  # Not every operator has a function that takes its attributes by name.
        function = attrgetter(call.op.name.removeprefix("relax."))(relax.op)
        names, parameters = field_names(call.attrs.__class__), inspect.signature(function).parameters
        operands = zip((each for each in parameters if each not in names), call.args, strict=False)
        required = (each for each in names if each in parameters and _has_no_default(parameters[each]))
        return function(**dict(operands), **{each: getattr(call.attrs, each) for each in required}).attrs
    return None


def _has_no_default(parameter: inspect.Parameter) -> bool:
    return parameter.default is parameter.empty
