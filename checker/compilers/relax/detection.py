"""Tell a pass on TVM's modules from a pass on ours, without running it."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType


def is_relax_pass(target: object) -> bool:
    """True for a `tvm.transform.Pass`, and for a function whose code names TVM but not relayspec."""
    if "tvm" not in sys.modules or not callable(target):
        return False
    packages: set[str] = set()
    seen: set[int] = set()
    pending = [target]
    while pending:
        value = pending.pop()
        if id(value) not in seen:
            seen.add(id(value))
            homes = {home.partition(".")[0] for home in _homes(value)}
            packages |= homes
            if isinstance(value, FunctionType) and not homes & {"tvm", "relayspec", *sys.stdlib_module_names}:
                pending += _named_by(value)
    return "tvm" in packages and "relayspec" not in packages


def _homes(value: object) -> list[str]:
    """The modules in which a value, or its class and that class's bases, are defined."""
    if isinstance(value, ModuleType):
        return [value.__name__]
    owners = (
        [value]
        if isinstance(value, FunctionType)
        else (value if inspect.isclass(value) else type(value)).__mro__
    )
    return [str(each.__module__) for each in owners]


def _named_by(function: FunctionType) -> Iterator[object]:
    """The globals, closed-over variables and annotations that a function refers to."""
    yield from function.__annotations__.values()
    yield from inspect.getclosurevars(function).nonlocals.values()
    codes = [function.__code__]
    while codes:
        code = codes.pop()
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
        yield from (function.__globals__[name] for name in code.co_names if name in function.__globals__)
