"""Draw a whole module: its style, a small vocabulary of operators and constructs, and then its statements."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Final

import tvm
from tvm import relax

from .....spec.module import MAIN
from .....spec.operators.choices import Choices
from ....generate import Options
from ....subjects.native import NativeFeedback
from .body import Body, Draft, Size, Style, Value
from .constructs import STATEMENTS, name_unknown_sizes, results_of
from .rule import ANY
from .rules import COMMON, RULES, add_call
from .splicing import splice

# Each construct, with the percentage of modules that may have it and the feature of `Options` that allows it.
CONSTRUCTS: Final = {
    "parallel calls": (25, "repeats"),
    "repeated calls": (8, "repeats"),
    "aliases": (10, "let"),
    "tuples": (15, "tuples"),
    "tuple parameters": (6, "tuples"),
    "extra results": (25, "tuples"),
    "dead code": (10, "dead_code"),
    "constants": (35, "constants"),
    "named sizes": (20, "dynamic"),
    "match_cast": (15, "dynamic"),
    "unknown sizes": (6, "dynamic"),
    "shape values": (12, "dynamic"),
    "several blocks": (8, "let"),
    "plain blocks": (6, "let"),
    "branches": (10, "if"),
    "local functions": (8, "closures"),
    "global functions": (10, "globals"),
    "kernels": (6, "let"),
    "weights": (25, "let"),
}

_SIZES: Final = ((2,), (3,), (4,), (2, 3), (2, 3, 4), (2, 3, 4), (1, 2, 3), (1, 2, 3, 4, 5))
_DTYPES: Final = (
    *["float32"] * 12,
    "float16",
    "float16",
    "float64",
    "int32",
    "int32",
    "int8",
    "uint8",
    "int64",
    "bool",
)
_DEEPEST: Final = 2


@dataclass(frozen=True)
class Focus:
    """What is known of a pass before it runs.

    `operators` are those to draw from, and `favoured` the operators and constructs that it speaks of.
    `dtypes` are those that most values of a module may have.
    `alone` is the percentage of modules that are one call. A pass that `has_rules` has one for each operator,
    so rare operators matter as much as common ones.
    """

    operators: tuple[str, ...] = tuple(RULES)
    favoured: tuple[str, ...] = ()
    ruled_out: frozenset[str] = frozenset()
    dtypes: tuple[str, ...] = ANY
    alone: int = 0
    has_rules: bool = False


def draw_module(
    choices: Choices, options: Options, focus: Focus, learnt: NativeFeedback, parent: Any = None
) -> tuple[Any, frozenset[str]] | None:
    """A well-formed module and its operators and constructs, or None if the draw came to nothing.

    It is one call, a favoured operator beside any other, or several statements. With a `parent` module, some
    calls of that one are copied among those.
    """
    favoured = [each for each in (*focus.favoured, *learnt.favoured) if each in focus.operators]
    is_alone = parent is None and choices.chance(focus.alone)
    pairs = 0 if not favoured or is_alone else 60 if focus.has_rules else 15
    is_pair = parent is None and choices.chance(pairs)
    draft = Draft(choices, _style(choices, options, focus, learnt, is_small=is_alone or is_pair))
    body = Body(draft)
    if is_alone or is_pair:
        named = [each for each in favoured if each in focus.favoured]
        names = [choices.pick(named if named and choices.chance(75) else favoured)] if is_pair else []
        names.append(_any_operator(choices, focus, learnt))
        for name in names[:: choices.pick((1, 1, -1))]:
            _Writer(names).call(body, name)
    elif parent is not None:
        writer = _Writer(_vocabulary(choices, focus, learnt, favoured))
        writer.statements(body, choices.pick((0, 0, 1)))
        splice(body, parent, focus.operators, lambda: writer.statements(body, choices.chance(12)))
        writer.statements(body, choices.pick((0, 0, 1, 2)))
    else:
        writer = _Writer(_vocabulary(choices, focus, learnt, favoured))
        writer.call(body, writer.vocabulary[0])
        writer.statements(body, choices.pick((1, 1, 2, 2, 3, 3, 4, 5)))
    with suppress(Exception):  # TVM refuses a module with errors of many kinds.
        return (_finished(body), frozenset(draft.traits)) if body.bound else None
    return None


def _style(
    choices: Choices, options: Options, focus: Focus, learnt: NativeFeedback, *, is_small: bool
) -> Style:
    constructs = set()
    for name, (percent, feature) in CONSTRUCTS.items():
        if feature in options.features and name not in focus.ruled_out:
            wanted = 75 if name in focus.favoured else 50 if name in learnt.favoured else percent
            if choices.chance(round(wanted * learnt.weight(name))):
                constructs.add(name)
    if is_small:
        constructs &= {"named sizes", "shape values", *focus.favoured}
    sizes: tuple[Size, ...] = choices.pick(_SIZES)
    if "named sizes" in constructs:
        sizes = (*sizes, *(tvm.tirx.Var(name, "int64") for name in choices.pick(("n", "n", "nk"))))
    dtypes = tuple(each for each in ANY if each in options.dtypes)
    return Style(
        sizes=sizes,
        dtype=choices.pick([each for each in _DTYPES if each in dtypes and each in focus.dtypes] or dtypes),
        dtypes=dtypes,
        constructs=frozenset(constructs),
        unusual=choices.pick((25, 50, 50) if is_small else (0, 10, 25, 50)),
        constants=choices.pick((30, 100, 100, 200)) if "constants" in constructs else 0,
        shared=0 if is_small else choices.pick((0, 20, 60)),
    )


def _vocabulary(choices: Choices, focus: Focus, learnt: NativeFeedback, favoured: Sequence[str]) -> list[str]:
    """A few operators, so that they often meet each other."""
    common = [each for each in COMMON if each in focus.operators]
    names: list[str] = []
    for _ in range(choices.pick((1, 2, 2, 3, 3, 4))):
        if favoured and choices.chance(30 if names else 70):
            names.append(_avoiding_failures(choices, favoured, learnt))
        elif common and choices.chance(25 if focus.has_rules else 70):
            names.append(_avoiding_failures(choices, common, learnt))
        else:
            names.append(_any_operator(choices, focus, learnt))
    named = [each for each in focus.favoured if each in focus.operators]
    # Biases and residual connections put an `add` between almost any two calls of a network.
    names += ["add"] * ("add" in focus.operators and choices.chance(25))
    return [*names, *named] if choices.chance(50) else names


def _any_operator(choices: Choices, focus: Focus, learnt: NativeFeedback) -> str:
    """Operators that share a rule are alike, so together they are drawn about as often as two others."""
    while True:
        name = _avoiding_failures(choices, focus.operators, learnt)
        if choices.chance(200 // (1 + len(RULES[name].names.split()))):
            return name


def _avoiding_failures(choices: Choices, names: Sequence[str], learnt: NativeFeedback) -> str:
    name = choices.pick(names)
    for _ in range(4):
        if choices.chance(round(100 * learnt.weight(name))):
            break
        name = choices.pick(names)
    return name


class _Writer:
    """Adds statements to bodies: calls from one vocabulary, and the constructs of the style."""

    def __init__(self, vocabulary: Sequence[str]) -> None:
        self.vocabulary = vocabulary
        self.depth = 0

    def call(self, body: Body, name: str) -> None:
        with body.attempt():
            add_call(body, name)
            if "match_cast" in body.style.constructs:
                name_unknown_sizes(body)

    def statements(self, body: Body, count: int) -> None:
        """So many calls, with a construct after some of them."""
        constructs = [each for each in STATEMENTS if each in body.style.constructs]
        for _ in range(count):
            self._construct(body, constructs, 35)
            name, ends = body.choices.pick(self.vocabulary), body.unused()
            if len(ends) > 1 and body.choices.chance(30):
                self._call_on_each(body, name, ends)
            else:
                self.call(body, name)
        self._construct(body, _unused(constructs, body.draft.traits), 70 if count and not self.depth else 0)

    def _call_on_each(self, body: Body, name: str, values: Sequence[Value]) -> None:
        """The paths of a network that run side by side mostly go on alike."""
        for value in filter(RULES[name].accepts, values):
            with body.attempt():
                add_call(body, name, value)

    def _construct(self, body: Body, constructs: Sequence[str], percent: int) -> None:
        if constructs and self.depth < _DEEPEST and body.choices.chance(percent // (1 + 2 * self.depth)):
            name = body.choices.pick(constructs)
            self.depth += 1
            with body.attempt():
                STATEMENTS[name](body, lambda inner: self.statements(inner, inner.pick(1, 1, 2)))
                body.draft.traits.add(name)
            self.depth -= 1


def _unused(constructs: Sequence[str], traits: Collection[str]) -> list[str]:
    return [each for each in constructs if each not in traits]


def _finished(body: Body) -> Any:
    draft, result = body.draft, results_of(body)
    attrs: dict[str, Any] = {"global_symbol": MAIN}
    if "weights" in body.style.constructs:
        attrs["num_input"] = len(body.inputs)
    names = {str(size) for param in body.params for size in param.sizes if not isinstance(size, int)}
    if names and body.choices.chance(30):
        attrs["tir_var_upper_bound"] = dict.fromkeys(sorted(names), 8)
    draft.traits |= body.style.constructs & {"weights", "constants", "plain blocks"}
    draft.traits |= {"named sizes"} if names else set()
    draft.builder.add_func(body.function(result, **attrs), MAIN)
    module = draft.builder.get()
    relax.analysis.well_formed(module)
    return module
