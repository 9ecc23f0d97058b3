"""What a Relax pass is about, and which programs of our own language can be written for it."""

from __future__ import annotations

import inspect
import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from functools import cache
from itertools import pairwise, product
from typing import Any, Final

from tvm import relax

from ....frontends.relax import to_relax
from ....frontends.relax.mappings import DIFFERENTIATED
from ....frontends.relax.writer_rules import shared_operators
from ....spec.errors import InputError, Unsupported
from ....spec.module import MAIN, Module
from ....spec.operators import OPERATORS
from ....spec.operators.choices import SeededChoices
from ....spec.operators.drawing import draw_call
from ....spec.syntax import Function, OpCall, Var
from ...generate import Options
from ...subjects.compiler import GeneratorHints
from .generate import RULES
from .names import BUILD, CONVERT_LAYOUT, FOLD, GRADIENT, LEGALIZE
from .nodes import calls_in

_NOT_TRANSLATED: Final = (
    "data",
    "polymorphism",
    "dynamic",
    "checkpoint",
    "ladders",
    "main_references",
    "main_functions",
)
_NOT_DIFFERENTIATED: Final = ("if", "references", "closures", "globals", "recursion")

# A compiler spends its time on kernels, so programs for it are small and mostly straight.
_COMPILED_SIZE: Final = 16
_CALLS_WRITTEN: Final = 4
_PROFILES: Final = {
    BUILD: ("operators", "general", "effects", "functions"),
    FOLD: ("constants",),
    GRADIENT: ("operators",),
}


# The share of a campaign's time, against 1 for any other of TVM's passes. None stands
# for a user's pass. The others here have a rule for each operator.
_WEIGHTS: Final = {LEGALIZE: 7.0, GRADIENT: 3.0, BUILD: 2.0, CONVERT_LAYOUT: 3.0, None: 3.0}

# The constructs that a pass may be about, by the words of its name or summary.
_CONSTRUCT_WORDS: Final = {
    "weights": r"weight|lazy|model ?param|transform ?param",
    "constants": r"const|fold",
    "global functions": r"private|inline|unused|argument",
    "local functions": r"lambda|closure",
    "tuples": r"tuple|in-?place",
    "tuple parameters": r"tuple",
    "parallel calls": r"parallel",
    "repeated calls": r"common",
    "dead code": r"dead|unused",
    "branches": r"memory|alloc|kill",
}


class RelaxHints(GeneratorHints):
    """`name` is that of one of TVM's own passes, or None for a user's.

    `transform` is the pass, and `arguments` the text of those that it was made with. `requires` is from its
    contract.
    """

    def __init__(
        self, name: str | None, transform: Any = None, arguments: str = "", requires: str = ""
    ) -> None:
        self.name = name
        self.requires = requires
        self.weight = _WEIGHTS.get(name, 1.0)
        self.implementation = None if name else getattr(transform, "_inst", transform)
        source = getattr(relax.transform, name, None) if name else self.implementation
        own_name = name or str(getattr(getattr(transform, "info", None), "name", ""))
        # The first paragraph says what a pass does. The rest is about its parameters.
        summary = (inspect.getdoc(source) or "").partition("\n\n")[0]
        # Only code counts, since "all", "copy" and "reverse" are also plain English.
        self.description = " ".join([own_name, *re.findall(r"`[^`]*`|\w+_\w+", summary), arguments])
        self._summary = f"{own_name} {summary}"

    @property
    def spoken_of(self) -> list[str]:
        """The Relax operators and the constructs that the pass's name, summary and arguments speak of."""
        words = [each.lower() for each in re.findall(r"[A-Z]?[a-z]+(?:\d[dD])?", self.description)]
        spelt = {*words, *map("".join, pairwise(words))}
        operators = [name for name in RULES if name.rpartition(".")[2].replace("_", "") in spelt]
        operators += ["permute_dims"] * ("transpose" in spelt)
        patterns = _CONSTRUCT_WORDS.items()
        return operators + [name for name, pattern in patterns if re.search(pattern, self._summary, re.I)]

    @property
    def operator_names(self) -> Mapping[str, str]:  # type: ignore[override]
        written = {theirs: ours[0] for theirs, ours in _written_as().items()}
        # An operator of ours with the same name is the closest.
        written |= {
            spelling: name for name in shared_operators() for spelling in (name, name.removeprefix("nn."))
        }
        return written | {f"relax.{theirs}": ours for theirs, ours in written.items()}

    def restrict(self, options: Options) -> Options:
        operators, options = shared_operators(), options.without(*_NOT_TRANSLATED)
        if self.name == GRADIENT:
            operators, options = operators & DIFFERENTIATED, options.without(*_NOT_DIFFERENTIATED)
        if self.name in _PROFILES:
            options = replace(options, size=min(options.size, _COMPILED_SIZE), profiles=_PROFILES[self.name])
        return options.within(operators=operators)


def our_operators(name: str) -> list[str]:
    """Our operators for a name of ours or of Relax's, such as `R.permute_dims`. Some of Relax's have none."""
    bare = _bare(name)
    if name in shared_operators():
        return [name]
    if bare in RULES or bare in _written_as():
        return _written_as().get(bare, [])
    close = get_close_matches(bare, [*RULES, *shared_operators()], n=3)
    hint = f"did you mean {' or '.join(close)}? " if close else ""
    raise InputError(
        f"the generator writes no Relax operator `{name}`; {hint}`validate` takes a module with any"
    )


def relax_operators(name: str) -> list[str]:
    """Relax's operators for a name of Relax's, or for one of ours that is written as a single call."""
    if _bare(name) in RULES:
        return [_bare(name)]
    written = [theirs for theirs, ours in _written_as().items() if name in ours]
    return written if len(written) == 1 else []


def _bare(name: str) -> str:
    return re.sub(r"^(R|relax\.op|relax)\.", "", name)


@cache
def _written_as() -> dict[str, list[str]]:
    """For each operator of Relax, those of ours that are written with it and the fewest other calls."""
    uses: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for name, seed in product(sorted(shared_operators()), range(_CALLS_WRITTEN)):
        types, attrs = draw_call(OPERATORS[name], SeededChoices(seed))
        params = tuple(Var("x", each) for each in types)
        with suppress(Unsupported):
            calls = calls_in(to_relax(Module({MAIN: Function(params, OpCall(name, params, attrs))})))
            for call in calls:
                counts = uses[str(call.op.name).removeprefix("relax.")]
                counts[name] = min(len(calls), counts.get(name, len(calls)))
    return {
        theirs: [name for name, count in counts.items() if count == min(counts.values())]
        for theirs, counts in uses.items()
    }
