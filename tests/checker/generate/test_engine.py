"""Hypothesis makes the choices: in a user's test, and in a campaign."""

import subprocess
import sys
from collections import Counter

import pytest
from hypothesis import Phase, find, given, settings

import relayspec as rs
from relayspec.checker.generate import Options, example, generate, new_test_case
from relayspec.checker.generate.pruning import pruned
from relayspec.spec.operators.choices import SeededChoices

QUIET = settings(derandomize=True, database=None, deadline=None, phases=[Phase.generate, Phase.shrink])


def test_a_failing_test_shows_a_small_program_as_text():
    @QUIET
    @given(rs.programs())
    def never_writes(module):
        assert "ref_write" not in str(module)

    with pytest.raises(AssertionError) as failure:
        never_writes()
    shown = "\n".join(failure.value.__notes__).split('"""')[1]
    assert "ref_write" in shown
    assert rs.size(rs.parse(shown)) <= 10


def test_most_programs_of_a_test_are_distinct_and_not_trivial():
    seen = []
    settings(QUIET, max_examples=60)(given(rs.programs())(lambda module: seen.append(module)))()
    assert len({str(each) for each in seen if rs.size(each) > 10}) >= 42


def test_the_simplest_program_is_tiny():
    assert rs.size(find(rs.programs(), lambda module: True, settings=QUIET)) <= 3


def test_a_pruned_program_is_well_typed_and_ends():
    smaller = 0
    for seed in range(60):
        module, choices = example(seed, Options(profiles=["functions"])), SeededChoices(seed)
        cut = pruned(module, Options(), lambda choices=choices: choices.chance(96))
        if cut is not None:
            assert "fuel" not in rs.equivalent(cut, cut, runs=2).message, str(cut)
            smaller += rs.size(cut) < rs.size(module)
    assert smaller >= 30


def test_a_wide_range_is_drawn_evenly():
    choices = new_test_case(0)
    quarters = Counter(choices.integer(0, 999) // 250 for _ in range(2000))
    assert all(420 < quarters[each] < 580 for each in range(4))


def test_hypothesis_records_every_choice_of_a_campaigns_program():
    choices = new_test_case(3)
    module = generate(choices)
    replayed = type(choices)(type(choices._data).for_choices(choices._data.choices))
    assert str(generate(replayed)) == str(module)


def test_a_campaign_ignores_the_users_profile_and_leaves_nothing_behind(tmp_path):
    script = """
import random, hypothesis, relayspec as rs
hypothesis.settings.register_profile("mine", max_examples=1, phases=[], backend="hypothesis-urandom")
hypothesis.settings.load_profile("mine")
state, seen = random.getstate(), []
rs.check(lambda module: seen.append(str(module)) or module, programs=20, jobs=0)
assert random.getstate() == state
print(*seen)
"""
    ran = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    seen = []
    rs.check(lambda module: seen.append(str(module)) or module, programs=20, jobs=0)
    assert ran.stdout == " ".join(seen) + "\n", ran.stderr
    assert not list(tmp_path.iterdir())
