"""Draw Relax programs for a pipeline, favouring what its passes speak of and what they have rewritten."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any, Final

import tvm
import tvm_ffi
from tvm import relax

from ....passes.pipeline_text import parse_calls
from ....spec.operators.choices import Choices
from ....spec.types import FLOATS
from ...generate import Options
from ...subjects.native import Drawn, NativeGenerator, Sources
from ...subjects.program import Program
from .generate import RULES, Focus, draw_module
from .hints import RelaxHints, relax_operators
from .names import BUILD, CONVERT_LAYOUT, FOLD, GRADIENT, LEGALIZE, REARRANGING
from .nodes import calls_in, operator_name, relax_functions
from .passes import run_pipeline
from .program import RelaxProgram, restore

# The attribute under which an operator has a rule of its own for a pass.
_RULE_ATTRIBUTES: Final = {
    GRADIENT: "FPrimalGradient",
    LEGALIZE: "FLegalize",
    FOLD: "FLegalize",
    CONVERT_LAYOUT: "FRelaxInferLayout",
}
# The percentage of programs that are one call.
_ALONE: Final = {GRADIENT: 60, LEGALIZE: 90, FOLD: 25, BUILD: 35}
_NOT_DIFFERENTIATED: Final = frozenset(
    {
        "branches",
        "local functions",
        "global functions",
        "several blocks",
        "plain blocks",
        "kernels",
        "match_cast",
        "unknown sizes",
        "constants",
    }
)
# `LegalizeOps` leaves such calls alone, by design.
_NOT_BUILT: Final = frozenset({"unknown sizes"})

# Percentages of all programs. The others are drawn in our own language, which has recursion and effects.
_FOR_CONTROL_FLOW: Final = 50
_FOR_OPERATORS: Final = 95
_FROM_THE_CORPUS: Final = 40
_VARIANTS: Final = 40
# A pass that rewrites more of the programs needs no help to fire.
_SELDOM: Final = 0.4


class RelaxGenerator(NativeGenerator):
    """`stages` are the hints of a pipeline's stages."""

    def __init__(self, stages: Sequence[RelaxHints]) -> None:
        names = [each.name for each in stages]
        self.focus = _focus(stages)
        self.preparation = _missing_passes(stages)
        self.is_users = None in names
        self.reads_every_program = BUILD in names or GRADIENT in names
        is_about_control = self.is_users or names[-1] in REARRANGING
        self.share = _FOR_CONTROL_FLOW if is_about_control else 75 if BUILD in names else _FOR_OPERATORS

    def draw(self, choices: Choices, options: Options, sources: Sources) -> Drawn | None:
        is_from_corpus = bool(sources.corpus) and choices.chance(_FROM_THE_CORPUS)
        has_no_other = options.operators is not None and not options.operators
        if not (is_from_corpus or has_no_other or choices.chance(self.share)):
            return None
        focus = _narrowed(self.focus, sources.operators, sources.mentioned if self.is_users else ())
        parent = choices.pick(sources.corpus).ir if is_from_corpus else None
        if parent is None and sources.learnt.share_rewritten < _SELDOM and choices.chance(_VARIANTS):
            stored = sources.learnt.parent(choices)
            parent = _restored(stored) if stored else None
        drawn = draw_module(choices, options, focus, sources.learnt, parent) if focus.operators else None
        if drawn is None:
            return None
        module = run_pipeline(self.preparation, drawn[0]) if self.preparation else drawn[0]
        program = RelaxProgram(module, operators=options.table)
        program.drawn = program
        return None if self.reads_every_program and program.why_unreadable else Drawn(program, drawn[1])

    def rewrite(self, before: Program, after: Program) -> str:
        # A pass that looks for operators may also clean up around them, which says little about its rules.
        is_pattern = any(each in RULES for each in self.focus.favoured)
        old, new = (_calls(_cleaned(each.ir) if is_pattern else each.ir) for each in (before, after))
        removed, added = (sorted({str(name) for name, *_ in each}) for each in (old - new, new - old))
        more_functions = len(relax_functions(after.ir)) - len(relax_functions(before.ir))
        if old == new and not more_functions:
            return ""
        return f"{removed} to {added}, {more_functions:+} functions, {after.size - before.size:+} nodes"


def _focus(stages: Sequence[RelaxHints]) -> Focus:
    # `LegalizeOps` before another pass only prepares the module for it.
    names = [each.name or "" for each in stages if each.name != LEGALIZE or each is stages[-1]]
    attribute = _RULE_ATTRIBUTES.get(names[0])
    return Focus(
        operators=tuple(name for name in RULES if attribute is None or _has_rule(name, attribute)),
        favoured=tuple(dict.fromkeys(each for stage in stages for each in stage.spoken_of)),
        ruled_out=_NOT_DIFFERENTIATED if GRADIENT in names else _NOT_BUILT if BUILD in names else frozenset(),
        dtypes=FLOATS if GRADIENT in names else Focus.dtypes,
        alone=_ALONE.get(names[0], 0),
        has_rules=attribute is not None or names[0] == BUILD,
    )


def _missing_passes(stages: Sequence[RelaxHints]) -> str:
    """The passes that some stage requires, and that the pipeline does not run before it."""
    missing = [
        str(call)
        for at, stage in enumerate(stages)
        for call in (parse_calls(stage.requires) if stage.requires else ())
        if call.name not in [each.name for each in stages[:at]]
    ]
    return ",".join(dict.fromkeys(missing))


def _has_rule(name: str, attribute: str) -> bool:
    return tvm.ir.Op.get(f"relax.{name}").get_attr(attribute) is not None


@lru_cache(maxsize=256)
def _narrowed(focus: Focus, allowed: Collection[str] | None, mentioned: Collection[str]) -> Focus:
    """The focus within the operators that the user allows, and with those that a user's pass mentions."""
    favoured = sorted({each for name in mentioned for each in relax_operators(name)})
    kept = RULES if allowed is None else {each for name in allowed for each in relax_operators(name)}
    operators = tuple(each for each in focus.operators if each in kept)
    return replace(focus, operators=operators, favoured=(*focus.favoured, *favoured))


@lru_cache(maxsize=512)
def _restored(stored: str) -> Any:
    return restore(stored).ir


def _cleaned(module: Any) -> Any:
    with suppress(Exception):
        return run_pipeline("CanonicalizeBindings,EliminateCommonSubexpr,DeadCodeElimination", module)
    return module


def _calls(module: Any) -> Counter[tuple[object, ...]]:
    """Each call's operator, with its attributes and with the type and the origin of each operand."""
    definitions = {}
    for function in relax_functions(module).values():
        definitions.update(relax.analysis.get_var2val(function))

    def origin(operand: Any) -> str | None:
        while isinstance(operand, relax.Var) and operand in definitions:
            operand = definitions[operand]
        return str(operand.name) if isinstance(operand, relax.Var) else operator_name(operand)

    def described(call: Any) -> tuple[object, ...]:
        types = tvm_ffi.structural_hash([call.attrs, *(each.ty for each in call.args)], map_free_vars=True)
        return operator_name(call) or "a function", types, *map(origin, call.args)

    return Counter(map(described, calls_in(module)))
