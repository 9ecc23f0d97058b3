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
_FORMULA_NAME = rf"(?P<name>[^\W\d_](?:[\w.]*[^\W{_SUBSCRIPTS}])?)(?P<lower>[{_SUBSCRIPTS}]*)"
_FORMULA_TOKEN = re.compile(rf"{_FORMULA_NAME}|[\d.]+(?:e[-−+]\d+)?|.")
_FORMULA_WORD = re.compile(r"(?:⌊[^⌊⌋{]*⌋|[^\s{]|\{[^}]*\})+")
_BIG_OPERATORS = {"Σ": "∑", "Π": "∏"}
_KEYWORDS = ("if", "else", "and", "or", "none", "where", "requires", "provided", "mod", "nothing")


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


def _formula_token(token: re.Match[str]) -> str:
    name, lower = token["name"], token["lower"]
    if name is None:
        return _element(token[0]) if token[0].isspace() else f"<mtext>{escape(token[0])}</mtext>"
    base = f'<mtext class="keyword">{name}</mtext>' if name in _KEYWORDS else f"<mi>{name}</mi>"
    return f"<msub>{base}<mn>{lower.translate(_PLAIN)}</mn></msub>" if lower else base


def _formula_text(text: str) -> str:
    return "".join(map(_formula_token, _FORMULA_TOKEN.finditer(text)))


def _formula_word(word: str) -> str:
    """The bounds in `Σ{...}` go beneath it, three to a row."""
    reduction = re.fullmatch(r"(.*?)([ΣΠ]|[a-z]+)\{([^}]*)\}", word)
    if reduction is None:
        return _formula_text(word)
    before, name, bounds = reduction.groups()
    parts = re.split(r", (?![^\[(]*[\])])", bounds)
    rows = (", ".join(parts[at : at + 3]) for at in range(0, len(parts), 3))
    table = "".join(f"<mtr><mtd>{_formula_text(row)}</mtd></mtr>" for row in rows)
    operator = (
        f'<mtext class="big">{_BIG_OPERATORS[name]}</mtext>' if name in _BIG_OPERATORS else f"<mi>{name}</mi>"
    )
    return f"{_formula_text(before)}<munder>{operator}<mtable>{table}</mtable></munder>"


class FormulaDirective(SphinxDirective):
    """Lines in the notation of `spec/formulas`. Each word is its own `math` element, so that lines wrap."""

    has_content = True

    def run(self) -> list[nodes.Node]:
        words = (_FORMULA_WORD.findall(line) for line in self.content)
        lines = (" ".join(f"<math>{_formula_word(word)}</math>" for word in each) for each in words)
        html = "".join(f"<p>{line}</p>" for line in lines)
        return [nodes.raw("", f'<div class="formula">{html}</div>', format="html")]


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
