"""`--command`: any program from Relay text to Relay text."""

import pytest

from relayspec.checker.campaign import check
from relayspec.checker.compare.status import Status
from relayspec.checker.compilers.command import rebuild, select
from relayspec.checker.properties.pipeline_check import check_pipeline
from relayspec.checker.subjects.failure import Kind
from relayspec.spec.errors import InputError
from relayspec.spec.module import size
from relayspec.spec.operators.choices import SeededChoices
from relayspec.spec.text import parse

PROGRAM = parse("def @main(%x: int32) { subtract(%x, 1) }")


def judged(command):
    (subject,) = select(None, command=command)
    return check_pipeline(rebuild(subject.description()), PROGRAM, SeededChoices(0))


@pytest.mark.parametrize("command", ["cat", "cat {}", "sed 's/subtract(%x, 1)/add(%x, -1)/'"])
def test_a_sound_command_passes(command):
    assert judged(command).status is Status.PASSED


@pytest.mark.parametrize(
    ("command", "kind", "says"),
    [
        ("sed s/subtract/add/", Kind.DIFFERS, "differ"),
        ("sed 's/1)/1f)/'", Kind.INVALID, "not a valid program"),
        ("head -c 50", Kind.INVALID, "cut off"),
        ("true", Kind.INVALID, "holds no program"),
        ("echo first >&2; echo broken >&2; exit 3", Kind.CRASH, "exited with status 3: broken"),
        ("kill -SEGV $$", Kind.CRASH, "died of SIGSEGV"),
    ],
)
def test_failures(command, kind, says):
    failure = judged(command).failure
    assert failure.kind is kind
    assert says in failure.message


def test_a_command_may_decline():
    outcome = judged("echo no integers >&2; exit 77")
    assert (outcome.status, outcome.reason) == (Status.UNSUPPORTED, "no integers")


@pytest.mark.parametrize(("passes", "command"), [(None, " "), (None, "no-such-program-here"), ("anf", "cat")])
def test_bad_usage_is_no_finding(passes, command):
    with pytest.raises(InputError):
        select(passes, command=command)


def test_a_campaign_minimises_what_a_command_breaks():
    (subject,) = select(None, command="sed 's/multiply(/add(/'")
    (finding,) = check(subject, programs=100, max_findings=1, jobs=1).findings
    assert "multiply(" in str(finding.program)
    assert size(finding.program) <= 6


def test_a_command_that_never_ends_can_be_selected(monkeypatch):
    monkeypatch.setattr("relayspec.checker.compilers.command._SECONDS_TO_START", 0.05)
    assert [each.name for each in select(None, command="sleep 600; cat")] == ["sleep 600; cat"]
