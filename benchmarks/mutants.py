"""How soon `check` finds faults that a rule makes from the operator table, rather than ones that we chose.

Each mutant is a pass that forgets one attribute of one operator, or takes an operator for a near neighbour.
It does so only where the call keeps its type, so that nothing but a value can betray it, and either in every
call or, as a constant folder would, only in calls on constants. A mutant counts if a direct search, which
does not use the program generator, finds a call that it changes.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from statistics import median

import relayspec as rs
from relayspec.checker.generate.tensors import draw_constant
from relayspec.spec.operators.attributes import REQUIRED
from relayspec.spec.operators.choices import Choices, SeededChoices
from relayspec.spec.operators.drawing import draw_call
from relayspec.syntax import Constant, Expr, OpCall, TensorType, Tuple, Type, map_nodes, walk

# They agree except on ties, or on negative numbers.
NEIGHBOURS = (
    ("floor_divide", "divide"),
    ("mod", "floor_mod"),
    ("floor", "trunc"),
    ("less", "less_equal"),
    ("greater", "greater_equal"),
    ("abs", "copy"),
    ("nn.relu", "copy"),
)
CALLS_SEARCHED = 300


@dataclass(frozen=True)
class Mutant:
    op: str
    becomes: str
    forgets: str = ""
    folds: bool = False

    @property
    def name(self) -> str:
        change = f"without-{self.forgets}" if self.forgets else f"as-{self.becomes}"
        return f"{'fold' if self.folds else 'rewrite'}/{self.op}/{change}"

    def __call__(self, module: rs.Module) -> rs.Module:
        type_of = module.typing.type_of
        calls = [node for each in module.functions.values() for node in walk(each) if self.meets(node)]
        wrong = [self.changed(call, tuple(map(type_of, call.args))) for call in calls]
        if not any(wrong):
            return module
        # `map_nodes` comes to the calls in the order of `walk`.
        pending = iter(wrong)

        def rule(node: Expr) -> Expr:
            change = next(pending) if self.meets(node) else None
            return change.with_children(node.children()) if change else node

        return map_nodes(module, rule)

    def meets(self, node: Expr) -> bool:
        is_mine = isinstance(node, OpCall) and node.op == self.op
        return is_mine and (not self.folds or all(map(is_constant, node.children())))

    def changed(self, call: OpCall, operands: tuple[Type, ...]) -> OpCall | None:
        wrong = OpCall(self.becomes, call.args, {k: v for k, v in call.attrs.items() if k != self.forgets})
        with suppress(rs.TypeCheckError):
            return wrong if result_type(wrong, operands) == result_type(call, operands) else None
        return None

    def can_be_seen(self) -> bool:
        choices = SeededChoices(self.name)
        for _ in range(CALLS_SEARCHED):
            operands, attrs = draw_call(rs.OPERATORS[self.op], choices)
            call = OpCall(self.op, tuple(constant(each, choices) for each in operands), attrs)
            wrong = self.changed(call, tuple(operands))
            if wrong and rs.equivalent(program(call), program(wrong), runs=1).status == "differs":
                return True
        return False


def is_constant(node: Expr) -> bool:
    return all(map(is_constant, node.fields)) if isinstance(node, Tuple) else isinstance(node, Constant)


def result_type(call: OpCall, operands: tuple[Type, ...]) -> Type:
    operator = rs.OPERATORS[call.op]
    return operator.result_type(operator.settings(call.attrs), operands)


def constant(of: Type, choices: Choices) -> Expr:
    if isinstance(of, TensorType):
        return Constant(draw_constant(of, choices, choices.pick(("small", "bits", "halves"))))
    return Tuple(tuple(constant(each, choices) for each in of.parts))


def program(body: Expr) -> rs.Module:
    empty = rs.parse("def @main() { () }")
    return empty.with_main(replace(empty.main, body=body))


def mutants(patterns: Sequence[str]) -> Iterator[Mutant]:
    forgetful = [
        Mutant(name, name, attribute.name)
        for name, operator in rs.OPERATORS.items()
        for attribute in operator.attributes
        if attribute.default is not REQUIRED
    ]
    for mutant in (*(Mutant(*pair) for pair in NEIGHBOURS), *forgetful):
        variants = (mutant, replace(mutant, folds=True))
        wanted = [each for each in variants if any(fnmatch(each.name, pattern) for pattern in patterns)]
        if wanted and mutant.can_be_seen():
            yield from wanted


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="of the mutants' names, as in a shell")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_args()
    times, missed = [], 0
    for mutant in mutants(options.patterns):
        report = rs.check(mutant, seconds=options.seconds, max_findings=1, seed=options.seed, jobs=1)
        if report.findings:
            found = report.findings[0]
            times.append(found.seconds_to_find)
            print(f"{mutant.name:56} {times[-1]:5.1f} s {found.nodes:3} nodes  {found.kind}", flush=True)
        else:
            missed += 1
            print(f"{mutant.name:56} missed", flush=True)
    spread = f"; seconds to find: median {median(times):.1f}, max {max(times):.1f}" if times else ""
    print(f"found {len(times)} of {len(times) + missed}{spread}")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
