"""Every form of the gradient, held against the forward-mode oracle on generated programs."""

from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import relayspec as rs
from relayspec.checker.generate import Options, generate
from relayspec.checker.generate.inputs import draw_inputs
from relayspec.checker.gradcheck import check_gradient
from relayspec.checker.subjects.subject import CotangentMode
from relayspec.interp import run
from relayspec.interp.leaves import map_leaves
from relayspec.passes.gradient import MODES, gradient, split, vjp
from relayspec.spec.errors import Unsupported
from relayspec.spec.operators import OPERATORS
from relayspec.spec.operators.choices import SeededChoices
from relayspec.spec.syntax import ATOMS, OpCall, walk
from relayspec.spec.types import DTYPES, FLOATS, TensorType
from tests.checker.operator_calls import draw_program

PROGRAMS = 18
OPTIONS = Options(differentiable=True, size=50)


def verdict(source, derived, inputs, choices, **options):
    found = check_gradient(source, derived, inputs, choices, **options)
    assert found.status != "differs", f"{found.mismatch}\n{source}\ninputs: {inputs}"
    return found.status


def halves(like):
    return np.full_like(like, 1.5)


def hold(name, case, options=OPTIONS):
    """`case(module, choices)` gives a source, what is derived from it, and options for the oracle."""
    counts = Counter()
    for number in range(PROGRAMS):
        choices = SeededChoices(f"{name}/{number}")
        try:
            source, derived, how = case(generate(choices, options), choices)
        except Unsupported:
            assert "first_order" in name
            continue
        statuses = [verdict(source, derived, draw_inputs(source, choices), choices, **how) for _ in range(3)]
        counts["passed" in statuses] += 1
    assert counts.total() >= PROGRAMS / 3
    assert counts[True] >= 0.85 * counts.total()


def some_parameters(module, choices):
    positions = [index for index in range(len(module.main.params)) if choices.chance(60)]
    return positions[::-1] if choices.chance(50) else positions


@pytest.mark.parametrize("mode", MODES)
def test_gradient(mode):
    hold(f"gradient {mode}", lambda module, _: (module, gradient(module, mode), {}))


@pytest.mark.parametrize("mode", MODES)
def test_vjp(mode):
    hold(
        f"vjp {mode}",
        lambda module, _: (module, vjp(module, mode), {"cotangent_mode": CotangentMode.PARAMETER}),
    )


@pytest.mark.parametrize("mode", MODES)
def test_wrt(mode):
    def case(module, choices):
        wrt = some_parameters(module, choices)
        if choices.chance(50):
            return module, gradient(module, mode, wrt), {"wrt": wrt}
        return module, vjp(module, mode, wrt), {"wrt": wrt, "cotangent_mode": CotangentMode.PARAMETER}

    hold(f"wrt {mode}", case)


def test_split():
    def joined(halves, args):
        result, saved = rs.run(halves.forward, *args[:-1])
        # What is saved must serve more than one backward call.
        rs.run(halves.backward, saved, args[-1])
        return result, rs.run(halves.backward, saved, args[-1])

    def case(module, choices):
        wrt = some_parameters(module, choices) if choices.chance(30) else None
        options = {"wrt": wrt, "cotangent_mode": CotangentMode.PARAMETER, "exact": True}
        return module, partial(joined, split(module, wrt)), options

    hold("split", case)


@pytest.mark.parametrize("mode", MODES)
def test_checkpoints_change_no_gradient(mode):
    def case(module, choices):
        def mark(function):
            marked = {}
            for node in walk(function):
                new = node.with_children([marked[child] for child in node.children()])
                is_tensor = not isinstance(node, ATOMS) and isinstance(
                    module.typing.type_of(node), TensorType
                )
                marked[node] = (
                    OpCall("annotation.checkpoint", (new,)) if is_tensor and choices.chance(30) else new
                )
            return marked[function]

        marked = module.with_functions({name: mark(each) for name, each in module.functions.items()})
        return module, vjp(marked, mode), {"cotangent_mode": CotangentMode.PARAMETER}

    hold(f"checkpoints {mode}", case)


@pytest.mark.parametrize(
    ("inner", "outer"), [(MODES[0], MODES[0]), (MODES[1], MODES[0]), (MODES[1], MODES[1])]
)
def test_second_derivatives(inner, outer):
    def case(module, _):
        first = vjp(module, inner)
        return first, vjp(first, outer), {"cotangent_mode": CotangentMode.PARAMETER}

    hold(f"second {inner} {outer}", case, replace(OPTIONS, size=20))


@pytest.mark.parametrize("name", OPERATORS)
def test_a_rule_and_the_rules_of_what_it_emits(name):
    choices, statuses = SeededChoices(name), Counter()
    for number in range(8):
        dtypes = DTYPES if number % 4 == 3 else (FLOATS[number % 4], "int32", "bool")
        module, inputs = draw_program(OPERATORS[name], choices, dtypes, ties=choices.chance(50))
        first = vjp(module, "first_order")
        found = check_gradient(module, first, inputs, choices, cotangent_mode=CotangentMode.PARAMETER)
        assert found.status != "differs", f"{found.message}\n{module}\ninputs: {inputs}"
        if found.status == "passed":
            second = vjp(first, "first_order")
            statuses[
                verdict(
                    first,
                    second,
                    [*inputs, map_leaves(halves, run(module, *inputs))],
                    choices,
                    cotangent_mode=CotangentMode.PARAMETER,
                )
            ] += 1
    assert statuses["passed"] >= 2
