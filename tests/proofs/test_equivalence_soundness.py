"""Over generated programs: a difference that a run shows is never proved away, and real passes are proved."""

import signal
from contextlib import contextmanager
from functools import cache

import pytest

from relayspec.checker.compare.interface import interface_change
from relayspec.checker.compare.mismatch import Mismatch
from relayspec.checker.compare.run_both import run_both
from relayspec.checker.compare.trial import Runs, draw_trial
from relayspec.checker.faults import FAULTS
from relayspec.checker.generate import Options, generate, mutate
from relayspec.passes import transform
from relayspec.proofs.equivalence import prove_equivalent
from relayspec.spec.errors import RelayError
from relayspec.spec.operators.choices import SeededChoices
from relayspec.spec.syntax import rewrite
from relayspec.spec.typecheck import typecheck

OPTIONS = Options()
PROGRAMS_PER_FAULT = 15
TRIALS = 3
FUEL = 500


@cache
def sample(seed):
    """A program with its observations so far, and inputs for it."""
    choices = SeededChoices(seed)
    module = generate(choices, OPTIONS)
    return Runs(module), [draw_trial(module, choices) for _ in range(TRIALS)]


def runs_differ(seed, after):
    (before, trials), target = sample(seed), Runs(after)
    outcomes = (run_both(before, target, trial, FUEL, exact=True) for trial in trials)
    return any(isinstance(each, Mismatch) and not each.unfinished for each in outcomes)


def assert_not_proved(before, after):
    proof = prove_equivalent(before, after, rounds=5, seconds=1)
    assert not proof.proved, f"{before}\nis not equivalent to\n{after}"


def copied(function):
    """Some faults change their input."""
    return rewrite(function, lambda node: node.with_children(node.children()))


class Hang(BaseException):
    """Some faults never end."""


@contextmanager
def stopped_if_it_hangs():
    def stop(*_):
        raise Hang

    previous = signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.5, 0.1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def miscompilations(subject, seeds):
    """Valid outputs that a run tells from their input. A crash or an invalid output never reaches a proof."""
    for seed in seeds:
        before = sample(seed)[0].module
        copy = before.with_functions({name: copied(each) for name, each in before.functions.items()})
        try:
            with stopped_if_it_hangs():
                after = subject.transform(copy)
                typecheck(after)
        except Hang:
            return
        except Exception:
            continue
        if after is not copy and not interface_change(before, after) and runs_differ(seed, after):
            yield before, after


def test_no_seeded_pass_fault_is_proved_where_a_run_differs():
    subjects = [fault.subject() for fault in FAULTS.values() if fault.place == "pass"]
    caught = 0
    for subject in (each for each in subjects if each.cotangent_mode is None):
        for pair in miscompilations(subject, range(PROGRAMS_PER_FAULT)):
            assert_not_proved(*pair)
            caught += 1
    assert caught >= 10


def test_no_mutant_is_proved_where_a_run_differs():
    caught = 0
    for seed in range(60):
        before = sample(seed)[0].module
        try:
            after = mutate(before, SeededChoices(seed), OPTIONS)
        except RelayError:
            continue
        if runs_differ(seed, after):
            assert_not_proved(before, after)
            caught += 1
    assert caught >= 10


@pytest.mark.parametrize("name", ["anf", "gnf", "pe", "dce"])
def test_nine_in_ten_changes_by_a_real_pass_are_proved(name):
    pairs = [(before, transform(before, name)) for before in (sample(seed)[0].module for seed in range(50))]
    proofs = [prove_equivalent(*pair, rounds=5) for pair in pairs if str(pair[0]) != str(pair[1])]
    assert len(proofs) >= 15
    assert sum(each.proved for each in proofs) >= 0.9 * len(proofs)
