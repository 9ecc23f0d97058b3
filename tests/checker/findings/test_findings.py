import json
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

from relayspec import Data, Ref, RelayError, parse
from relayspec.checker.campaign import Report
from relayspec.checker.findings import Cause, load_findings, save
from relayspec.checker.findings.encoding import decode, encode
from relayspec.checker.findings.finding import finding_from
from relayspec.checker.generate import example
from relayspec.checker.generate.options import Options
from relayspec.checker.properties.pipeline_check import check_pipeline
from relayspec.checker.reports import as_html, as_junit
from relayspec.checker.reports.dataflow import draw
from relayspec.checker.subjects.pipeline import PythonPass
from relayspec.interp.comparison import first_difference
from relayspec.interp.values import Responder
from relayspec.spec.operators.choices import SeededChoices
from tests.checker.wrong_passes import write_dropping_dce

HOSTILE = '</pre><script>alert("x")</script>]]>\x1b[2J\x00'


def stored(value):
    return decode(json.loads(json.dumps(encode(value), allow_nan=False)))


@pytest.fixture(scope="module")
def finding():
    program = parse("def @main() { let %r = ref(1); let %u = ref_write(%r, 7); ref_read(%r) }")
    stage = PythonPass(write_dropping_dce)
    return finding_from([stage], program, check_pipeline(stage, program, SeededChoices(0)), "")


def test_every_bit_of_a_value_is_stored():
    value = (
        np.array([-0.0, np.inf, np.nan, 0.1], "float32"),
        np.array(2**64 - 1, "uint64"),
        np.zeros((2, 0), "float16"),
        np.array(True),
    )
    for _ in range(3000):
        value = Data("Cons", (value,))
    assert first_difference(value, stored(value)) is None


def test_aliases_cycles_and_functions_are_stored():
    ref = Ref(None)
    ref.value = Data("Link", (ref,))
    first, second, function = stored((ref, ref, Responder([ref, ()])))
    assert first is second is first.value.fields[0] is function()
    assert function() == ()


def test_a_cause_is_part_of_those_that_need_more():
    writes = Cause("dce: differs", ("references",))
    assert writes.is_part_of(Cause("dce: differs", ("branches", "references")))
    assert not writes.is_part_of(Cause("dce: differs", ("branches",)))
    assert not writes.is_part_of(Cause("pe: differs", ("references",)))


def test_a_subjects_name_cannot_lead_out_of_the_directory(finding, tmp_path):
    assert save(replace(finding, pipeline=("../../sh -c 'x'",)), tmp_path).parent == tmp_path


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"version": 99}, "version 99"),
        ({"format": "other"}, "not in the format"),
        ({"kind": "odd"}, "damaged"),
        ({"pipeline": []}, "damaged"),
        ({"program": 3}, "damaged"),
        ({"values": {"inputs": {"root": 0, "parts": [{"tuple": [0]}]}}}, "damaged"),
        (
            {"values": {"inputs": {"root": 0, "parts": [{"dtype": "object", "shape": [], "data": [1]}]}}},
            "damaged",
        ),
    ],
)
def test_a_damaged_finding_is_refused(finding, tmp_path, change, words):
    (save(finding, tmp_path) / "finding.json").write_text(json.dumps(finding.to_json() | change))
    with pytest.raises(RelayError, match=words):
        load_findings(tmp_path)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


def test_the_page_shows_both_programs_the_store_and_the_graphs(finding):
    page = Page(as_html(Report(findings=[finding])))
    assert [tag for tag, _ in page.tags].count("svg") == 2
    assert ("tr", {"class": "first-difference"}) in page.tags
    assert "2write r0 := 7r0 = 7read r0 -> 1r0 = 1" in page.text
    assert all(attrs.get("href", "#").startswith("#") and "src" not in attrs for _, attrs in page.tags)


def test_text_stays_text_in_every_report(finding):
    report = Report(findings=[replace(finding, message=HOSTILE, pipeline=(HOSTILE,), reproducer=HOSTILE)])
    page = Page(as_html(report))
    assert "script" not in [tag for tag, _ in page.tags]
    assert '<script>alert("x")</script>' in page.text
    assert "<script>" in ElementTree.fromstring(as_junit(report).encode()).find(".//failure").text
    assert "\x1b" not in str(report)


def test_junit_counts_new_known_and_fixed(finding):
    suite = ElementTree.fromstring(
        as_junit(Report(findings=[finding], known=[finding], fixed=[finding])).encode()
    )[0]
    assert [suite.get(name) for name in ("tests", "failures", "skipped")] == ["3", "1", "1"]


def test_any_function_can_be_drawn():
    for seed in range(25):
        for name, function in example(seed, Options(size=30)).functions.items():
            labels = [each.text for each in ElementTree.fromstring(draw(name, function)).iter("text")]
            assert f"@{name}" in labels
