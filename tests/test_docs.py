"""Every example in the documents gives the output that is shown.

- A `relay` block is a conformance test if it has expectations, and must type-check if not. With
  `// breaks: FAULT`, it shows that fault and passes the real pass.
- A `python` block is run, and a `text` block straight after it is its output.
- In a `console` block, each `$ ` line is run, and the lines after it are its output.
- A block that begins with a `file: NAME` comment is saved for the later ones instead.
- In an output, `...` stands for any text. `<!-- needs: PACKAGE -->` skips the rest of a page without it.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import relayspec as rs
from relayspec import suite
from relayspec.checker.campaign.targets import resolve
from relayspec.checker.compare.status import Status
from relayspec.checker.faults import select
from relayspec.checker.properties.pipeline_check import CheckSettings, check_pipeline
from relayspec.spec.operators.choices import SeededChoices

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    *sorted((ROOT / "docs").glob("*.md")),
    *sorted((ROOT / "spec/manual").glob("*.md")),
]
BLOCK = re.compile(
    r"(?:<!-- needs: (\w+) -->\s*)?^```(\S*).*\n((?s:.*?))^```\n(?:(?=\n```text\n((?s:.*?))^```))?", re.M
)
NOT_RUN = {"text", "sh", "json", "yaml", "xml", "{rule}", "{formula}", "{toctree}"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def assert_shows(output, shown):
    def tidy(text):
        return "\n".join(line.rstrip() for line in text.strip().splitlines())

    pattern = ".*".join(re.escape(part.strip("\n")) for part in tidy(shown).split("..."))
    assert re.fullmatch(pattern, tidy(output), re.S), f"shown:\n{shown}\nactual:\n{output}"


def run(command, folder):
    paths = [str(Path(sys.executable).parent), os.environ["PATH"]]
    environment = os.environ | {"PATH": os.pathsep.join(paths), "COLUMNS": "110"}
    return subprocess.run(
        command,
        shell=isinstance(command, str),
        cwd=folder,
        env=environment,
        text=True,
        capture_output=True,
        timeout=300,
    )


def check_relay(text):
    expected = suite.header(text)
    if "breaks" in expected:
        module, fault = rs.parse(text), expected["breaks"]
        for subject, statuses in [
            (select(fault), [Status.FAILED]),
            (resolve(fault.split("-")[0]), [Status.PASSED, Status.UNCHANGED]),
        ]:
            outcome = check_pipeline(subject, module, SeededChoices(0), settings=CheckSettings(inputs=20))
            assert outcome.status in statuses, fault
    elif expected.keys() & {"type", "value", "trap", "refused"}:
        assert suite.failure(text) is None
    else:
        rs.typecheck(rs.parse(text))


def check_console(text, folder):
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.M):
        done = run(command, folder)
        assert "Traceback" not in done.stderr
        assert_shows(done.stdout + done.stderr if done.returncode == 2 else done.stdout, shown)


@each_page
def test_examples(page, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for needed, language, text, output in BLOCK.findall(page.read_text("utf-8")):
        if needed:
            pytest.importorskip(needed)
        if name := re.match(r"(?://|#) file: (\S+)", text):
            (tmp_path / name[1]).write_text(text, "utf-8")
        elif language == "relay":
            check_relay(text)
        elif language == "console":
            check_console(text, tmp_path)
        elif language == "python":
            (tmp_path / "example.py").write_text(text, "utf-8")
            done = run([sys.executable, "example.py"], tmp_path)
            assert done.returncode == 0, done.stderr
            assert_shows(done.stdout, output or "...")
        else:
            assert language in NOT_RUN, text


@each_page
def test_the_files_that_a_page_names_exist(page):
    text = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)
    named = re.findall(
        r"`((?:tests|benchmarks|examples|docs|spec|interp|passes|checker|proofs)/[\w/.]*)", text
    )
    linked = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", re.sub(r"`[^`]*`", "", text))
    assert [path for path in named if not (ROOT / path).exists()] == []
    assert [path for path in linked if not (page.parent / path).exists()] == []


def test_output_that_differs_is_noticed():
    assert_shows("a 12\nb\nc", "a ...\nc")
    with pytest.raises(AssertionError):
        assert_shows("a 12\nb", "a 13...")
