from hypothesis import given, settings
from hypothesis import strategies as st

import relayspec as rs
from relayspec.checker.reports import as_html
from relayspec.checker.reports.differences import changed_parts
from tests.checker.wrong_passes import replacing


def marked(before, after):
    return [[part.text for part in parts if part.changed] for parts in changed_parts(before, after)]


def test_only_the_words_that_changed_are_marked():
    assert marked("f {\n  add(%x, 1f)\n}", "f {\n  subtract(%x, 1f)\n}") == [["add"], ["subtract"]]
    assert marked("a;\nwrite(%r);\nb", "a;\nb") == [["write(%r);"], []]
    assert marked("same", "same") == [[], []]


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(st.text("ab% (\n\r"), st.text("ab% (\n\r"))
def test_the_parts_spell_the_texts(before, after):
    assert ["".join(part.text for part in parts) for parts in changed_parts(before, after)] == [before, after]


def test_the_page_marks_what_the_pass_changed():
    module = rs.parse("def @main(%x: int32, %y: int32) { %x + %y }")
    page = as_html(rs.check(replacing(add="subtract"), corpus=[module], programs=1, jobs=1))
    assert "<del>add</del>(" in page
    assert "<ins>subtract</ins>(" in page
