"""Builds the specification and the user's manual into one site. Any warning is an error."""

from __future__ import annotations

import shutil
import sys
import tempfile
from pathlib import Path

from sphinx.cmd.build import build_main

from relayspec import OPERATORS
from relayspec.operator_reference import operator_page

ROOT = Path(__file__).resolve().parents[1]
MANUAL = {
    "Guides": ("checking", "campaigns", "reducing", "equivalence", "gradients", "pytorch", "operators"),
    "TVM": ("tvm", "watching", "contracts", "relax", "relax-operators", "bugs"),
    "Reference": ("commands", "python", "generator", "search", "proofs", "architecture", "measurements"),
}


def toctree(entries: list[str], caption: str = "") -> str:
    options = [":hidden:", *([f":caption: {caption}"] if caption else [])]
    return "\n".join(["", "```{toctree}", *options, "", *entries, "```", ""])


def write_operators(folder: Path) -> None:
    folder.mkdir()
    rows = ["| Operator | Meaning |", "|---|---|"]
    for name in sorted(OPERATORS.documented):
        (folder / f"{name}.md").write_text(operator_page(name), encoding="utf-8")
        summary = OPERATORS[name].summary.split(". ")[0].rstrip(".").replace("|", "\\|")
        rows.append(f"| [`{name}`]({name}.md) | {summary}. |")
    pages = [f"{name}.md" for name in sorted(OPERATORS.documented)]
    (folder / "index.md").write_text(
        "# Operators\n\n" + "\n".join(rows) + "\n" + toctree(pages), encoding="utf-8"
    )


def gather(source: Path) -> None:
    """The pages keep their places in the repository, so that links between them work in both."""
    for folder in ("docs", "spec/manual", "examples", "benchmarks"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    write_operators(source / "spec/manual/operators")
    contents = "".join(toctree([f"docs/{x}" for x in pages], caption) for caption, pages in MANUAL.items())
    contents += toctree(["spec/manual/index"], "Specification")
    (source / "index.md").write_text(
        (ROOT / "README.md").read_text(encoding="utf-8") + contents, encoding="utf-8"
    )


def build(output: str) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch) / "source"
        gather(source)
        settings = ["-c", str(ROOT / "docs/site"), "-d", str(Path(scratch) / "doctrees")]
        return build_main(["-q", "-W", "--keep-going", *settings, str(source), output])


if __name__ == "__main__":
    sys.exit(build(sys.argv[1] if len(sys.argv) > 1 else "site"))
