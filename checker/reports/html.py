"""A report as one page that needs no network and runs no script."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape
from itertools import zip_longest
from typing import Final

from ...spec.module import Module
from ..findings import Finding
from ..subjects.failure import Kind
from .dataflow import draw
from .differences import Part, changed_parts
from .report import Report
from .store_steps import MAX_STEPS, StoreStep, first_different_step, store_steps
from .text import printable, reach_lines, replay_hint

_STYLE: Final = """
:root { color-scheme: light dark; --ink: #1c2128; --faint: #59636e; --page: #fff; --panel: #f5f7f9;
  --line: #cfd6dd; --bad: #b42318; --good: #16703a; --mark: #ffe9e6; --effect: #ffe3b3; --control: #dbe8ff;
  --removed: #ffcecb; --added: #b4f0c0; }
@media (prefers-color-scheme: dark) { :root { --ink: #e4e9ef; --faint: #9aa5b1; --page: #11151a;
  --panel: #1b2129; --line: #3a444f; --bad: #ff8a80; --good: #6fd391; --mark: #46211e; --effect: #5c4212;
  --control: #1f3a63; --removed: #6e2a27; --added: #1d5a30; } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--page);
  max-width: 76rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }
h1 { font-size: 1.5rem; } h2 { font-size: 1.2rem; } h3 { font-size: 0.95rem; margin: 1.2rem 0 0.4rem; }
section { border-top: 2px solid var(--line); margin-top: 2rem; }
.bad { color: var(--bad); } .good { color: var(--good); } small, summary { color: var(--faint); }
pre, .values td, svg text { font: 12px/1.5 ui-monospace, "DejaVu Sans Mono", monospace; }
pre { background: var(--panel); padding: 0.7rem; border-radius: 6px; margin: 0; white-space: pre-wrap; }
table { border-collapse: collapse; margin: 0.6rem 0; }
th, td { padding: 0.2rem 0.7rem; border-bottom: 1px solid var(--line); text-align: left; }
th, td:first-child { overflow-wrap: normal; }
.counts :is(td, th):not(:first-child) { text-align: right; font-variant-numeric: tabular-nums; }
del, ins { text-decoration: none; border-radius: 3px; }
del { background: var(--removed); } ins { background: var(--added); }
.first-difference { background: var(--mark); }
.columns { display: grid; gap: 1rem; grid-template-columns: repeat(auto-fit, minmax(20rem, 1fr)); }
.columns > div { min-width: 0; } figure { margin: 0.8rem 0; overflow-x: auto; text-align: center; }
svg text { fill: var(--ink); text-anchor: middle; } rect { fill: var(--panel); stroke: var(--faint); }
rect.source { fill: var(--page); stroke: var(--line); } rect.effect { fill: var(--effect); }
rect.control { fill: var(--control); } rect.result { stroke: var(--ink); stroke-width: 2; }
.edge { fill: none; stroke: var(--faint); } .tip { fill: var(--faint); }
"""

_HEAD: Final = f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>relayspec check</title><style>{_STYLE}</style></head>
"""


class _Markup(str):
    """Text that is HTML already. Any other text is escaped on its way into an element."""


def _tag(name: str, *content: str, **attributes: str) -> _Markup:
    listed = "".join(f' {key.rstrip("_")}="{escape(value)}"' for key, value in attributes.items() if value)
    inside = "".join(each if isinstance(each, _Markup) else escape(printable(each)) for each in content)
    return _Markup(f"<{name}{listed}>{inside}</{name}>")


def _row(cells: Iterable[str], cell: str = "td", style: str = "") -> _Markup:
    return _tag("tr", *(_tag(cell, each) for each in cells), class_=style)


def as_html(report: Report) -> str:
    header, *rows = report.table()
    labelled = [(finding.title, finding) for finding in report.findings]
    labelled += [(f"known: {finding.title}", finding) for finding in report.known]
    links = (_tag("li", _tag("a", title, href=f"#finding-{n}")) for n, (title, _) in enumerate(labelled, 1))
    body = _tag(
        "body",
        _tag(
            "h1",
            "relayspec check: ",
            _tag("span", report.summary, class_="bad" if report.exit_status else "good"),
        ),
        _tag("table", _row(header, "th"), *map(_row, rows), class_="counts"),
        _tag("ul", *(_tag("li", line) for line in (*report.remarks(), *reach_lines(report.reach)))),
        _tag("ol", *links),
        *(_finding(number, title, finding) for number, (title, finding) in enumerate(labelled, 1)),
    )
    return f"{_HEAD}{body}</html>\n"


def _finding(number: int, title: str, finding: Finding) -> _Markup:
    modules = [finding.program, *[finding.before] * (finding.before_text is not None), finding.output]
    headings = [heading for heading, _ in finding.listings()]
    texts = [text for _, text in finding.listings()]
    listings = [_tag("pre", text) for text in texts]
    if finding.output_text is not None or "after" in finding.native:
        removed, added = changed_parts(*texts[-2:])
        listings[-2:] = _marked(removed, "del"), _marked(added, "ins")
    columns = (
        _tag("div", _tag("h3", heading), listing, *_graphs(module))
        for heading, listing, module in zip(headings, listings, modules, strict=False)
    )
    versions = ", ".join(f"{package} {version}" for package, version in finding.versions.items())
    script = [_tag("details", _tag("summary", "standalone script"), _tag("pre", finding.reproducer or ""))]
    return _tag(
        "section",
        _tag("h2", f"{number}. {title}"),
        _tag("pre", finding.message),
        _tag("table", *map(_row, finding.facts()), class_="values"),
        _tag("ul", *(_tag("li", line) for line in finding.remarks())),
        _tag("div", *columns, class_="columns"),
        *_store(finding),
        *script * (finding.reproducer is not None),
        _tag("p", _tag("small", f"cause: {finding.cause}. {versions}. {replay_hint(finding).strip()}")),
        id=f"finding-{number}",
    )


def _marked(parts: Sequence[Part], tag: str) -> _Markup:
    return _tag("pre", *(_tag(tag, part.text) if part.changed else part.text for part in parts))


def _graphs(module: Module | None) -> list[_Markup]:
    functions = module.functions.items() if module else ()
    drawn = ((name, draw(name, function)) for name, function in functions)
    return [
        _tag("figure", _Markup(svg) if svg else _tag("small", f"@{name} is too large to draw"))
        for name, svg in drawn
    ]


def _store(finding: Finding) -> list[_Markup]:
    if finding.kind not in (Kind.DIFFERS, Kind.EXPLOSION) or finding.output is None or not finding.trials:
        return []
    before, after = (store_steps(module, finding.trials[0]) for module in (finding.before, finding.output))
    if not before and not after:
        return []
    first = first_different_step(before, after)
    steps = zip_longest(before, after, fillvalue=StoreStep("(no more steps)", ""))
    rows = [
        _row((str(index + 1), *one, *other), style="first-difference" if index == first else "")
        for index, (one, other) in enumerate(steps)
    ]
    shown = len(rows) if first is None else first + 1
    ending = "with no difference" if first is None else "up to the first difference"
    parts = [_tag("h3", f"the store, step by step, {ending}"), _steps_table(rows[:shown], finding.guilty)]
    if rows[shown:]:
        summary = "the steps after it" + f", up to step {MAX_STEPS}" * (len(rows) == MAX_STEPS)
        parts.append(_tag("details", _tag("summary", summary), _steps_table(rows[shown:], finding.guilty)))
    return parts


def _steps_table(rows: Sequence[_Markup], guilty: str) -> _Markup:
    header = ("step", f"before {guilty}", "its store", f"after {guilty}", "its store")
    return _tag("table", _row(header, "th"), *rows, class_="values")
