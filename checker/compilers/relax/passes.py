"""Make a Relax pass from the way a pipeline names it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import cache
from typing import Any, TypeAlias

import tvm
import tvm.relax.op.vm  # `LazyTransformParams` uses it without importing it.
from tvm import relax

from ....passes.pipeline_text import PassCall, parse_calls
from ....spec.errors import InputError
from ...subjects.loading import load_function
from .contracts import TVM_CONTRACTS
from .names import BUILD

# A `tvm.transform.Pass`, or any function from an IRModule to an IRModule.
Transform: TypeAlias = Callable[[Any], Any]


@cache
def builtin_names() -> list[str]:
    return [name for name in dir(relax.transform) if name[0].isupper()]


def make_pass(call: PassCall) -> Transform:
    """A user's name is of a pass, of something that makes one, or of a function from a module to a module."""
    if call.is_users:
        found = load_function(call.name)
        if not call.arguments and not makes_a_pass(found):
            return found
    elif call.name in builtin_names():
        found = getattr(relax.transform, call.name)
    else:
        close = get_close_matches(call.name, [*builtin_names(), BUILD], n=3)
        hint = f"did you mean {' or '.join(close)}?" if close else "name your own as FILE.py:NAME"
        raise InputError(f"tvm.relax.transform has no pass `{call.name}`; {hint}")
    args, named = call.literal_arguments()
    try:
        made: Transform = found(*args, **named)
    except Exception as error:
        raise InputError(f"cannot make the pass {call}: {error}") from None
    if not callable(made):
        raise InputError(f"{call} gives {made!r}, which is not a pass")
    return made


def builtin_name(transform: Transform) -> str | None:
    """The name of one of TVM's own passes, or None for a user's."""
    return known_name(str(transform.info.name)) if isinstance(transform, tvm.transform.Pass) else None


def known_name(name: str) -> str | None:
    return name if name in builtin_names() or any(name in listed for listed in TVM_CONTRACTS) else None


def arguments_by_name(builtin: str | None, args: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments with which a pass was made."""
    with suppress(AttributeError, TypeError):
        return dict(inspect.signature(getattr(relax.transform, builtin or "")).bind(*args, **named).arguments)
    return dict(named)


def call_with(builtin: str, args: Sequence[Any], named: Mapping[str, Any]) -> PassCall | None:
    """How a pipeline names one of TVM's passes, or None if an argument is no Python literal."""
    if not _is_literal([*args, *named.values()]):
        return None
    listed = ", ".join([*map(repr, args), *(f"{key}={value!r}" for key, value in named.items())])
    call = PassCall(builtin, f"({listed})" if listed else "")
    with suppress(InputError):
        make_pass(call)
        return call
    return None


def _is_literal(value: object) -> bool:
    if type(value) is dict:
        return _is_literal(list(value.items()))
    if isinstance(value, list | tuple):
        return all(map(_is_literal, value))
    return value is None or type(value) in (bool, int, float, str)


def run_pipeline(pipeline: str, module: Any) -> Any:
    for call in parse_calls(pipeline):
        module = make_pass(call)(module)
    return module


def makes_a_pass(function: Callable[..., Any]) -> bool:
    """Whether it is to be called with nothing, and not with a module."""
    try:
        inspect.signature(function).bind()
    except (TypeError, ValueError):
        return False
    return not isinstance(function, tvm.transform.Pass)
