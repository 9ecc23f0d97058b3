"""TVM's Relay passes: how each is called, what it promises, and what it says it does not take."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Final

from ....passes.pipeline_text import parse_calls
from ....spec.errors import InputError
from ....spec.text.lexer import did_you_mean
from ...generate.options import FEATURES
from ...subjects.subject import CotangentMode
from ..script_text import users_function

# At a lower level, a pass that is a sequence of others skips them without a word.
_APPLICATION: Final = "with tvm.transform.PassContext(opt_level=4):\n    mod = the_pass(mod)"
# These run FoldConstant inside.
_FOLDING: Final = ("FoldConstant", "FoldScaleAxis", "DynamicToStatic", "SimplifyExpr")


@dataclass(frozen=True)
class RelayPass:
    """`construction` and `application` are Python: the first makes `the_pass`, the second replaces `mod`.

    Programs with the features in `refuses` are not generated. `profiles` and `size` tune the generator.
    """

    name: str
    construction: str
    application: str = _APPLICATION
    exact: bool = True
    cotangent_mode: CotangentMode | None = None
    refuses: tuple[str, ...] = ()
    profiles: tuple[str, ...] = ()
    size: int | None = None
    weight: float = 1.0
    is_users: bool = False

    @property
    def evaluates(self) -> bool:
        """Whether it runs TVM's kernels on constants."""
        return self.folds or (not self.is_users and self.name.startswith("PartialEvaluate"))

    @property
    def folds(self) -> bool:
        """Whether it runs them only on calls whose operands are all constants."""
        return not self.is_users and self.name.startswith(_FOLDING)

    @property
    def requantises(self) -> bool:
        """Whether it rounds to quantised integers at other places than the program does."""
        return not self.is_users and self.name.startswith("FakeQuantizationToInteger")

    @property
    def code(self) -> str:
        return f"{self.construction}\n{self.application}"


def _plain(name: str, **settings: Any) -> RelayPass:
    return RelayPass(name, f"the_pass = relay.transform.{name if '(' in name else f'{name}()'}", **settings)


_STRAIGHT_LINE: Final = ("tuples", "sharing", "repeats", "constants", "identities", "networks")
# For passes to which one operator is much like another.
_STRUCTURE: Final = ("effects", "effects", "functions", "general", "data")
# A rewrite needs few calls, and each call on constants may cost a run of LLVM.
_REWRITING: Final[dict[str, Any]] = {"exact": False, "refuses": ("constants",), "size": 20}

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
    _plain("SimplifyExpr", **_REWRITING),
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


def find_pass(name: str, offered: Collection[str]) -> RelayPass:
    """One of the usual passes, any other of `relay.transform`, or a user's function of a module."""
    usual = {each.name: each for each in USUAL_PASSES}
    if name in usual:
        return usual[name]
    (call,) = parse_calls(name)
    call.literal_arguments()
    if call.is_users:
        statements, found = users_function(call.name)
        construction = ["import runpy, sys", *statements, f"the_pass = {found}{call.arguments}"]
        return RelayPass(name, "\n".join(construction), is_users=True)
    if call.name not in offered:
        hint = did_you_mean(name, [*usual, *offered]) or f"; the usual ones are {', '.join(usual)}"
        raise InputError(f"this TVM has no Relay pass `{name}`{hint}")
    like = usual.get(call.name) or _plain(name, **_REWRITING)
    return replace(like, name=name, construction=_plain(name).construction)
