"""Steer the generator towards programs that can be written as Relax, and that each stage takes."""

from __future__ import annotations

import inspect
import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from functools import cache
from itertools import product
from types import MappingProxyType
from typing import Any, Final

from tvm import relax

from ....frontends.relax import to_relax
from ....frontends.relax.mappings import DIFFERENTIATED
from ....frontends.relax.writer_rules import shared_operators
from ....spec.errors import InputError, Unsupported
from ....spec.module import MAIN, Module
from ....spec.operators import OPERATORS
from ....spec.operators.choices import Choices, SeededChoices
from ....spec.operators.drawing import draw_call
from ....spec.syntax import Function, OpCall, Var
from ...generate import Options
from ...subjects.compiler import GeneratorHints
from .features import KERNELS, MATCH_CAST, NAMED_SIZE, NUM_INPUT
from .names import BUILD, FOLD, GRADIENT, REARRANGING
from .program import calls_in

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
    BUILD: (*["operators"] * 6, "general", "effects", "functions", "algebra"),
    FOLD: ("constants",),
    GRADIENT: ("operators",),
}


class RelaxHints(GeneratorHints):
    """`name` is that of one of TVM's own passes, or None for a user's. `transform` is the pass."""

    def __init__(self, name: str | None, transform: Any = None) -> None:
        self.name = name
        self.weight = 12.0 if name == BUILD else 3.0 if name in (None, FOLD, GRADIENT) else 1.0
        self.implementation = None if name else getattr(transform, "_inst", transform)
        source = getattr(relax.transform, name, None) if name else self.implementation
        own_name = name or getattr(getattr(transform, "info", None), "name", "")
        # The first paragraph says what a pass does. The rest is about its parameters.
        summary = (inspect.getdoc(source) or "").partition("\n\n")[0]
        # Only code counts, since "all", "copy" and "reverse" are also plain English.
        self.description = " ".join([own_name, *re.findall(r"`[^`]*`|\w+_\w+", summary)])
        self._takes_weights = bool(re.search("param|weight|lazy", f"{own_name} {summary}", re.IGNORECASE))

    @property
    def operator_names(self) -> Mapping[str, str]:  # type: ignore[override]
        written = {theirs: ours[0] for theirs, ours in _written_as().items()}
        # An operator of ours with the same name is the closest.
        written |= {
            spelling: name for name in shared_operators() for spelling in (name, name.removeprefix("nn."))
        }
        return written | {f"relax.{theirs}": ours for theirs, ours in written.items()}

    def adapt(self, module: Module, choices: Choices) -> Module:
        main = module.main
        if self.name == GRADIENT or not main.params:
            return module
        attrs = dict(main.attrs)
        if choices.chance(80 if self._takes_weights else 25):
            attrs[NUM_INPUT] = choices.integer(min(1, len(main.params) - 1), len(main.params) - 1)
        shapes = [getattr(each.annotation, "shape", ()) for each in main.params]
        sizes = [size for shape in shapes for size in shape if isinstance(size, int) and size > 1]
        if sizes and choices.chance(15):
            attrs[NAMED_SIZE] = choices.pick(sizes)
        if choices.chance(10):
            attrs[MATCH_CAST] = choices.integer(0, 5)
        if self.name in (None, *REARRANGING) and choices.chance(5):
            attrs[KERNELS] = 1
        return module.with_main(replace(main, attrs=MappingProxyType(attrs))) if attrs else module

    def restrict(self, options: Options) -> Options:
        operators, options = shared_operators(), options.without(*_NOT_TRANSLATED)
        if self.name == GRADIENT:
            operators, options = operators & DIFFERENTIATED, options.without(*_NOT_DIFFERENTIATED)
        if self.name in _PROFILES:
            options = replace(options, size=min(options.size, _COMPILED_SIZE), profiles=_PROFILES[self.name])
        return options.within(operators=operators)


def our_operators(name: str) -> list[str]:
    """The operators to generate for a name of ours or of Relax's, such as `R.permute_dims`."""
    bare = re.sub(r"^(R|relax|relax\.op)\.", "", name)
    if name in shared_operators():
        return [name]
    if found := _written_as().get(bare):
        return found
    close = get_close_matches(bare, [*_written_as(), *shared_operators()], n=3)
    hint = f"did you mean {' or '.join(close)}? " if close else ""
    raise InputError(
        f"the generator writes no Relax operator `{name}`; {hint}`validate` takes a module with any"
    )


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
