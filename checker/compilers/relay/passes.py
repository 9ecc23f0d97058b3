"""TVM's Relay passes: how each is called, what it promises, and what it says it does not take."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Final

from ....spec.errors import InputError
from ....spec.text.lexer import did_you_mean
from ...generate.options import FEATURES
from ...subjects.subject import CotangentMode


@dataclass(frozen=True)
class RelayPass:
    """`construction` and `application` are Python: the first makes `the_pass`, the second replaces `mod`.

    Programs with the features in `refuses` are not generated. `profiles` and `size` tune the generator.
    """

    name: str
    construction: str
    application: str = "mod = the_pass(mod)"
    exact: bool = True
    cotangent_mode: CotangentMode | None = None
    refuses: tuple[str, ...] = ()
    profiles: tuple[str, ...] = ()
    size: int | None = None
    weight: float = 1.0

    @property
    def evaluates(self) -> bool:
        """Whether it runs TVM's kernels on constants."""
        return self.name.startswith(("FoldConstant", "PartialEvaluate"))

    @property
    def code(self) -> str:
        return f"{self.construction}\n{self.application}"


def _plain(name: str, **settings: Any) -> RelayPass:
    return RelayPass(name, f"the_pass = relay.transform.{name if '(' in name else f'{name}()'}", **settings)


_STRAIGHT_LINE: Final = ("tuples", "sharing", "repeats", "constants", "identities", "networks")
# For passes to which one operator is much like another.
_STRUCTURE: Final = ("effects", "effects", "functions", "general", "data")

# A pass that computes with TVM's kernels rounds as they do, and is not exact.
USUAL_PASSES: Final = (
    _plain("ToANormalForm", profiles=(*_STRUCTURE, "sharing")),
    _plain("ToGraphNormalForm", profiles=_STRUCTURE),
    _plain("ToBasicBlockNormalForm", profiles=(*_STRUCTURE, "sharing")),
    _plain("DeadCodeElimination", profiles=_STRUCTURE, weight=3),
    _plain("DeadCodeElimination(inline_once=True)", profiles=_STRUCTURE),
    # It compiles each call on constants by itself, so it gets few of those, in small programs.
    _plain(
        "PartialEvaluate",
        exact=False,
        refuses=("sharing", "constants"),
        profiles=_STRUCTURE,
        size=40,
        weight=4,
    ),
    _plain("FoldConstant", exact=False),
    _plain("EliminateCommonSubexpr"),
    _plain("SimplifyExpr", exact=False),
    _plain("FuseOps"),
    RelayPass(
        "gradient",
        "the_pass = relay.transform.gradient",
        'mod["main"] = the_pass(mod["main"], mod, mode="higher_order")',
        exact=False,
        cotangent_mode=CotangentMode.FIRST_FIELD,
        refuses=("sharing", "polymorphism"),
        size=30,
    ),
    RelayPass(
        "FirstOrderGradient",
        "the_pass = relay.transform.FirstOrderGradient()",
        exact=False,
        cotangent_mode=CotangentMode.ONES,
        refuses=tuple(name for name in FEATURES if name not in _STRAIGHT_LINE),
        size=20,
        weight=2,
    ),
)

# What TVM says when it declines a program on purpose.
DOCUMENTED_LIMITS: Final = re.compile(
    "unsupported feature|input parameters need to be tensor|no polymorphism supported|support polymorphism"
    "|operators with missing gradients|does not have a registered gradient|does not have reverse mode defined"
    "|first-order AD only supports|nsupported input/output type|NotImplementedError"
    r"|unhandled type|[Oo]nly supports? |Cannot set exclude when|tt->fields\.size\(\) > 0"
)

_CALL: Final = re.compile(r"(\w+)(\(.*\))?")
_ADDRESS: Final = re.compile(r"(.+\.py|[\w.]+):(\w+)")


def find_pass(name: str, offered: Collection[str]) -> RelayPass:
    """One of the usual passes, any other of `relay.transform`, or a user's function of a module."""
    usual = {each.name: each for each in USUAL_PASSES}
    if name in usual:
        return usual[name]
    if address := _ADDRESS.fullmatch(name):
        place, function = address.groups()
        if place.endswith(".py"):
            return RelayPass(name, f'import runpy\nthe_pass = runpy.run_path({place!r})["{function}"]')
        return RelayPass(name, f"import {place}\nthe_pass = {place}.{function}")
    call = _CALL.fullmatch(name)
    if call is None or call[1] not in offered:
        hint = did_you_mean(name, [*usual, *offered]) or f"; the usual ones are {', '.join(usual)}"
        raise InputError(f"this TVM has no Relay pass `{name}`{hint}")
    like = usual.get(call[1]) or _plain(name, exact=False)
    return replace(like, name=name, construction=_plain(name).construction)
