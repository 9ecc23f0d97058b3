"""A Sphinx extension: the `rule` and `formula` directives, as static MathML, and highlighting for Relay."""

from __future__ import annotations

import re
from html import escape
from typing import Any, ClassVar

from docutils import nodes
from pygments.lexer import RegexLexer, words
from pygments.token import Comment, Keyword, Name, Number, String, Text
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

from relayspec.spec.reference import Figure, parse_figures

_SUBSCRIPTS = "₀₁₂₃₄₅₆₇₈₉ᵢₖₙ₋"
_PLAIN = str.maketrans(_SUBSCRIPTS, "0123456789ikn−")
_TOKEN = re.compile(rf"`[^`]*`| {{3,}}| |[A-Za-z]{{2,}}|[^\s{_SUBSCRIPTS}]′?[{_SUBSCRIPTS}]*")
_FORMULA_PART = re.compile(r"(?P<name>[\w.]+)(?:\{(?P<bounds>[^}]*)\}|\[(?P<index>[^]]*)\])?|.")


def _element(token: str) -> str:
    if token.startswith("`"):
        return f'<mtext class="syntax">{escape(token.strip("`")).replace(" ", "&#160;")}</mtext>'
    if token.isspace():
        return f'<mspace width="{0.28 if token == " " else 2}em"/>'
    base = token.rstrip(_SUBSCRIPTS)
    if base != token:
        return f"<msub><mrow>{_element(base)}</mrow><mi>{token[len(base) :].translate(_PLAIN)}</mi></msub>"
    if len(token) > 1 and token.endswith("′"):
        return f"{_element(token[0])}<mtext>′</mtext>"
    if token.isalpha():
        return f"<mi>{token}</mi>" if len(token) == 1 else f"<mtext>{token}</mtext>"
    return f'<mo lspace="0" rspace="0" stretchy="false">{escape(token)}</mo>'


def _line(text: str) -> str:
    """The word "a" is told from the variable by the word that follows it."""
    articles = {match.start() for match in re.finditer(r"\ba (?=[a-z`]{2})", text)}
    tokens = _TOKEN.finditer(text)
    return "".join("<mtext>a</mtext>" if each.start() in articles else _element(each[0]) for each in tokens)


def _lines(lines: tuple[str, ...]) -> str:
    return "<mtable>" + "".join(f"<mtr><mtd>{_line(line)}</mtd></mtr>" for line in lines) + "</mtable>"


def as_mathml(figure: Figure) -> str:
    return f'<math display="block"><mfrac>{_lines(figure.premises)}{_lines(figure.conclusion)}</mfrac></math>'


class RuleDirective(SphinxDirective):
    required_arguments = 1
    has_content = True

    def run(self) -> list[nodes.Node]:
        name = self.arguments[0]
        box = nodes.container(classes=["rule"], ids=[name.lower()], names=[name.lower()])
        self.state.document.note_explicit_target(box)
        box += nodes.paragraph(text=name, classes=["rule-name"])
        box += nodes.raw("", "".join(map(as_mathml, parse_figures("\n".join(self.content)))), format="html")
        return [box]


def _formula_part(part: re.Match[str]) -> str:
    name, bounds, index = part["name"], part["bounds"], part["index"]
    if bounds:
        return f"<munder><mtext>{escape(name)}</mtext><mrow>{_line(bounds)}</mrow></munder>"
    if index:
        return f"<msub><mtext>{escape(name)}</mtext><mrow>{_line(index)}</mrow></msub>"
    return _line(part[0])


class FormulaDirective(SphinxDirective):
    """Lines in the notation of `spec/formulas`. Each word is its own `math` element, so that lines wrap."""

    has_content = True

    def run(self) -> list[nodes.Node]:
        lines = (
            "".join(
                " " if part[0] == " " else f'<math displaystyle="true">{_formula_part(part)}</math>'
                for part in _FORMULA_PART.finditer(line)
            )
            for line in self.content
        )
        return [nodes.raw("", f'<p class="formula">{line}</p>', format="html") for line in lines]


class RelayLexer(RegexLexer):
    _KEYWORDS = ("def", "type", "let", "fn", "if", "else", "match", "ref", "ref_read", "ref_write")
    tokens: ClassVar[dict[str, Any]] = {
        "root": [
            (r"//.*|/\*.*?\*/|#\[.*", Comment),
            (r'"[^"]*"', String),
            (r"%\w+", Name.Variable),
            (r"@\w+", Name.Function),
            (words(_KEYWORDS, suffix=r"\b"), Keyword),
            (r"\d[\w.]*", Number),
            (r"[\w.]+|\s|.", Text),
        ]
    }


def setup(app: Sphinx) -> dict[str, Any]:
    app.add_directive("rule", RuleDirective)
    app.add_directive("formula", FormulaDirective)
    app.add_lexer("relay", RelayLexer)
    return {"parallel_read_safe": True}
