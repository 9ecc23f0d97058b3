"""The site that `make docs` built, in a real browser."""

import re
from pathlib import Path

import pytest

from relayspec.spec.reference import rules
from tests.browser import rendered

SITE = Path(__file__).parents[1] / "site"

pytestmark = pytest.mark.skipif(
    not (SITE / "index.html").exists(), reason="`make docs` has not built the site"
)

# Counts the figures whose premises the browser has set above their conclusion.
PROBE = """<script>addEventListener("load", () => {
  const boxes = [...document.querySelectorAll("mfrac")].map(f => [...f.children].map(c => c.getBoundingClientRect()));
  document.title = "stacked " + boxes.filter(([above, below]) => below.height > 0 && above.bottom <= below.top).length;
})</script>"""


def test_the_rules_are_typeset(tmp_path):
    page = SITE / "spec/manual/semantics.html"
    probed = page.read_text("utf-8").replace("<head>", f'<head><base href="{page.as_uri()}">{PROBE}', 1)
    (tmp_path / "page.html").write_text(probed, "utf-8")
    figures = sum(len(rule.figures) for rule in rules().values() if rule.chapter == "Evaluation")
    assert f"<title>stacked {figures}</title>" in rendered((tmp_path / "page.html").as_uri())


def test_search_works_from_files():
    results = rendered(f"{(SITE / 'search.html').as_uri()}?q=backpropagator").partition('class="search"')[2]
    assert 'href="spec/manual/gradient.html' in results


def test_no_page_loads_anything_from_the_network():
    loaded = re.compile(r"<(?:script|link|img)\b[^>]*(?:src|href)=\"(?:https?:)?//")
    assert [page.name for page in SITE.rglob("*.html") if loaded.search(page.read_text("utf-8"))] == []


def test_every_operator_has_a_result_type_a_meaning_and_an_example():
    pages = {page.stem: page.read_text("utf-8") for page in (SITE / "spec/manual/operators").glob("*.html")}
    del pages["index"]
    sections = ('id="result-type"', 'id="formula"|id="decomposition"', 'id="example"')
    assert "nn.conv2d" in pages
    assert [(name, x) for name, text in pages.items() for x in sections if not re.search(x, text)] == []
