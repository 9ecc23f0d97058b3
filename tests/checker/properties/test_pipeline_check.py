from dataclasses import replace

import numpy as np
import pytest

from relayspec import gradient, parse, run
from relayspec.checker.campaign.targets import resolve
from relayspec.checker.properties.pipeline_check import CheckSettings, check_pipeline
from relayspec.checker.subjects.pipeline import PythonPass
from relayspec.checker.subjects.subject import OperatorsUnderTest, Runner
from relayspec.spec.errors import TranslationError, Unsupported
from relayspec.spec.operators import OPERATORS
from relayspec.spec.operators.choices import SeededChoices
from relayspec.spec.syntax import OpCall, Var
from relayspec.spec.types import TensorType
from tests.checker.wrong_passes import swaps_subtract

PROGRAM = "def @main(%x: float32, %y: float32) { let %a = subtract(%x, %y); tanh(add(%a, 0.5f)) }"


def judged(target, text=PROGRAM, **settings):
    return check_pipeline(resolve(target), parse(text), SeededChoices(0), **settings)


def raising(error):
    def broken(module):
        raise error

    return broken


def with_body(body):
    return lambda module: module.with_main(replace(module.main, body=body(module.main)))


def doubled(main):
    node = main.body
    for _ in range(5000):
        node = OpCall("maximum", (node, node))
    return node


@pytest.mark.parametrize(
    ("target", "kind", "words"),
    [
        (swaps_subtract, "differs", "the results differ"),
        (raising(KeyError("boom")), "crash", "KeyError: 'boom'"),
        (raising(SystemExit(0)), "crash", "SystemExit"),
        (raising(MemoryError()), "memory", "memory"),
        (lambda module: None, "invalid", "returned NoneType"),
        (lambda module: "def @main(", "invalid", "does not parse"),
        (with_body(lambda main: Var("stray")), "invalid", "%stray"),
        (lambda module: module.with_functions({}), "invalid", "no @main"),
        (lambda module: PROGRAM.replace("%y: float32", "%y: float32, %z: bool"), "invalid", "changed from"),
        (with_body(doubled), "explosion", "nodes became"),
        (
            PythonPass(lambda module: module, postcondition=lambda _: "a let is left"),
            "postcondition",
            "a let",
        ),
        (lambda module: gradient(swaps_subtract(module)), "gradient", "gradient"),
    ],
)
def test_each_broken_promise_has_its_kind(target, kind, words):
    failure = judged(target).failure
    assert failure.kind == kind
    assert words in failure.message


def test_a_new_endless_loop_is_a_failure():
    endless = "def @main(%x: float32, %y: float32) -> float32 { @main(%x, %y) }"
    assert judged(lambda module: endless).failure.kind == "explosion"


def overwrite_body(module):
    object.__setattr__(module.main, "body", module.main.params[0])


def overwrite_constant(module):
    tensor = module.main.body.body.args[0].args[1].value
    tensor.flags.writeable = True
    tensor[...] = 9


@pytest.mark.parametrize("tamper", [overwrite_body, overwrite_constant])
def test_a_changed_input_is_reported_as_it_was(tamper):
    failure = judged(lambda module: tamper(module) or module).failure
    assert failure.kind == "mutation"
    assert str(failure.program) == str(parse(PROGRAM))


def test_the_first_guilty_stage_is_named_even_if_a_later_one_undoes_it():
    judgement = judged(["gnf", swaps_subtract, swaps_subtract, "anf"])
    assert judgement.guilty == 1
    assert "let" not in str(judgement.failure.program)


def test_names_and_annotations_are_no_change():
    renamed = PROGRAM.replace("%a =", "%b: float32 =").replace("%a", "%b").replace("%x", "%z")
    assert (judged(lambda module: renamed).status, judged(lambda module: renamed).changed) == (
        "passed",
        False,
    )
    assert judged("gnf").changed
    assert judged(lambda module: PROGRAM.replace("%x: float32, %y", "%y: float32, %x")).failure


def test_a_dropped_size_check_is_run_though_nothing_else_changed():
    text = (
        "def @main(%x: Tensor[(?), int32]) -> Tensor[(?), int32] {{ let %y: Tensor[({}), int32] = %x; %y }}"
    )
    assert judged(lambda module: text.format(7), text.format("?")).failure.kind == "differs"


def test_what_is_not_the_subjects_fault_is_no_failure_and_no_pass():
    assert judged(raising(Unsupported("no loops"))).status == "unsupported"
    assert judged(raising(TranslationError("our bug"))).status == "inconclusive"
    assert judged("anf", "def @main() { divide(1, 0) }").status == "inconclusive"


def test_gradients_are_judged_inside_a_pipeline():
    assert judged("anf,gradient,pe,dce").status == "passed"
    assert judged(gradient).status == "passed"


def test_proofs_raise_a_pass_and_find_a_needle():
    assert judged("gnf", settings=CheckSettings(prove=True)).status == "proved"
    needle = "def @main(%n: int32) { if (equal(%n, 48271)) { 1 } else { 0 } }"
    failure = judged(
        lambda module: needle, "def @main(%n: int32) { 0 }", settings=CheckSettings(prove=True)
    ).failure
    assert failure.inputs == (48271,)


class Scaling(Runner):
    name = "scaling"

    def __init__(self, factor, exact):
        self.factor, self.exact = np.float32(factor), exact

    def description(self):
        return {}

    def compile(self, program):
        return lambda args: run(program.module, *args) * self.factor


@pytest.mark.parametrize(
    ("factor", "exact", "status"),
    [(1, True, "passed"), (1.000001, True, "failed"), (1.000001, False, "passed"), (1.01, False, "failed")],
)
def test_a_runner_is_held_to_what_it_declares(factor, exact, status):
    assert judged(Scaling(factor, exact)).status == status


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        ({}, None),
        ({"gradient": lambda call, x: [x]}, "gradient"),
        ({"kernel": lambda attrs, x: np.sinh(x)}, "differs"),
        ({"kernel": lambda attrs, x: np.tanh(x).astype("float64")}, "relation"),
        ({"relation": lambda require, attrs, x: TensorType((1,), x.dtype)}, "relation"),
    ],
)
def test_an_operator_table_is_held_to_the_trusted_one(change, kind):
    table = OPERATORS.extend(replace(OPERATORS["tanh"], **change))
    failure = judged(OperatorsUnderTest("table", table, {})).failure
    assert (failure and failure.kind) == kind


def test_a_lenient_relation_is_caught_on_a_valid_program():
    real = OPERATORS["reshape"]
    lenient = replace(real, relation=lambda require, *rest: real.relation(lambda name, holds: None, *rest))
    subject = OperatorsUnderTest("table", OPERATORS.extend(lenient), {})
    failure = judged(subject, "def @main(%x: Tensor[(6), int32]) { reshape(%x, newshape=[2, 3]) }").failure
    assert "it accepts reshape(Tensor[(7), int32], newshape=(2, 3))" in failure.message


def test_the_form_that_a_pass_requires_is_not_a_change():
    given = []
    subject = PythonPass(lambda module: given.append(module) or module, requires="anf")
    outcome = check_pipeline(subject, parse("def @main(%x: float32) { exp(exp(%x)) }"), SeededChoices(0))
    assert (outcome.status, outcome.changed) == ("unchanged", False)
    assert "let " in str(given[0])
