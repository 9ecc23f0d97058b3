"""The rules of the written specification, read from the manual itself."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

_RULE = re.compile(r"^```\{rule\} (\S+)\n(.*?)\n```\n(.*?)(?=^```|^#|\Z)", re.M | re.S)
_LINK = re.compile(r"\[([^\]]*)\]\([^)]*\)")
_BAR = "---"


@dataclass(frozen=True)
class Figure:
    """One inference: lines of premises over lines of conclusion. Relay syntax is in backquotes."""

    premises: tuple[str, ...]
    conclusion: tuple[str, ...]

    def __str__(self) -> str:
        above, below = ([line.replace("`", "") for line in part] for part in (self.premises, self.conclusion))
        return "\n".join([*above, "─" * max(map(len, above + below)), *below])


@dataclass(frozen=True)
class Rule:
    name: str
    chapter: str
    figures: tuple[Figure, ...]
    remarks: str

    def __str__(self) -> str:
        remarks = re.sub(r"\*+(\S[^*]*)\*+", r"\1", _LINK.sub(r"\1", self.remarks))
        return "\n\n".join(filter(None, [f"{self.name} ({self.chapter})", *map(str, self.figures), remarks]))


def parse_figures(text: str) -> Iterator[Figure]:
    for figure in text.split("\n\n"):
        lines = figure.splitlines()
        bar = lines.index(_BAR)
        yield Figure(tuple(lines[:bar]), tuple(lines[bar + 1 :]))


@cache
def rules() -> Mapping[str, Rule]:
    found = {}
    for page in sorted(files(__package__).joinpath("manual").iterdir(), key=lambda each: each.name):
        if page.name.endswith(".md"):
            text = page.read_text(encoding="utf-8")
            chapter = text.partition("\n")[0].removeprefix("# ")
            for name, figures, remarks in _RULE.findall(text):
                found[name] = Rule(name, chapter, tuple(parse_figures(figures)), remarks.strip())
    return found
