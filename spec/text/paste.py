"""Finding the program in a paste: without prose, log lines, colours and TVM's own error messages.

What is dropped becomes blanks, so that messages keep their lines and columns.
"""

from __future__ import annotations

import html
import re
from collections.abc import Iterator

from ..errors import ParseError, Source, Span

# A web page shows the escape character in one of several ways, or loses it.
_COLOUR = re.compile(r"(?:\x1b|\^\[|\u241b|\ufffd|\\x1b|\\033)(?:\[[0-9;]*[mK]|\(B)|\[[0-9][0-9;]*+m")
_PLAIN_CHARACTERS = str.maketrans("\u201c\u201d", '""', "\u200b\u2060\ufeff")
# A quotation in Markdown or in mail, and the margin of pytest's report.
_MARGIN = re.compile(r"^(?:>(?: ?>)*+|E(?= {3}|$))", re.MULTILINE)
_FENCE = re.compile(r"\s*+(?:```|~~~)")

_HEADER = r'\#\[version\ *=\ *"|v0\.0\.[0-9]\s*$'
_HEADER_LINE = re.compile(r"\s*+(?:#\[version[^\]]*+\]|v0\.0\.[0-9])\s*")
_FUNCTION = r"def\ +@\w|fn\ *(?:\[[\w,\ ]*+\]\ *)?\(\s*(?:%\w[^\s,]*+(?<!\))|\)\ *(?:\{|->.*\{)|$)"
_FIRST_LINE = re.compile(
    rf"""\s*+(?: {_HEADER} | {_FUNCTION} | (?:extern\ +)?type\ +\w+(?:\[[\w,\ ]*+\])?\s*(?:\{{|$)
    | kernel\ +@ | free_var\ +% | let\ +% | %[0-9]++\ *= )""",
    re.VERBOSE,
)
# A logger writes its prefix on the first line of the program.
_AFTER_PREFIX = re.compile(
    rf"(?<=[:=\]\ `>])(?:{_HEADER}|def\ +@\w.*\{{|fn\ \(%.*\{{\s*$)", re.VERBOSE | re.MULTILINE
)
_EXPRESSION = re.compile(
    r"\s*+(?:[%@({]|-?[0-9][\w.]*+\s*$|meta\[|[\w.]++\(|(?:if|match\??|fn) *[(\[%]|True|False)"
)
# Outside any definition this is more likely a broken program than a log, so it is left for the parser.
_STRAY_CODE = re.compile(r"\s*+(?:%\w|[)}]|[-+*/] *%|def\s*(?:@|$)|else\b|\w*+ *@\w+\(|[\w.]++\(.*%\w)")
_STRAY_HEAD = re.compile(r"[%@]\w.*\{\s*$")
_NOT_CODE = re.compile(r'"(?:[^"\\]|\\.)*+"|/\*.*?(?:\*/|$)|//.*')
_BRACKET = re.compile(r"[(){}]")
_CALL = re.compile(r"\s*+(?:%[0-9]++ = |let %[^=]*+= )?(?!(?:fn|if|match)\b)[%@]?[\w.]++\(")
_LONGEST_PREFIX = 200
_END_OF_ERROR = re.compile(r";(?= ;|\s*\n\s*\}|\s*\Z)")


def program_in(source: Source) -> Source:
    """The source with only its program left. Raises `ParseError` if it holds several."""
    text = html.unescape(_COLOUR.sub("", source.text)).translate(_PLAIN_CHARACTERS)
    text = _MARGIN.sub(lambda margin: _blank(margin[0]), re.sub(r"\r\n?", "\n", text))
    lines = _without_errors(_without_line_prefixes(text)).split("\n")
    if any(map(_FENCE.match, lines)) and any(map(_starts_program, fenced := [*_fenced(lines)])):
        lines = fenced
    if any(map(_starts_program, lines)):
        lines = [*_program_lines(lines)]
    found = Source(source.name, "\n".join(lines))
    _require_one_program(found)
    return found


def _blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def _without_line_prefixes(text: str) -> str:
    """A log or an editor may put a time or a number before every line, and not only before the first."""
    if not (start := _AFTER_PREFIX.search(text)):
        return text
    prefix = text[text.rfind("\n", 0, start.start()) + 1 : start.start()].strip()
    pieces = [r"\ *+".join(map(re.escape, each.split())) for each in re.split("[0-9]+", prefix)]
    if len(pieces) == 1 or len(prefix) > _LONGEST_PREFIX or re.search("[%@]", prefix):
        return text
    pattern = re.compile(r"^\ *+" + r"\ *+[0-9]++\ *+".join(pieces), re.MULTILINE)
    following = text.find("\n", start.start()) + 1
    return (
        pattern.sub(lambda found: _blank(found[0]), text)
        if following and pattern.match(text, following)
        else text
    )


def _starts_program(line: str) -> bool:
    return bool(_FIRST_LINE.match(line) or _AFTER_PREFIX.search(line))


def _fenced(lines: list[str]) -> Iterator[str]:
    inside = False
    for line in lines:
        is_fence = _FENCE.match(line) is not None
        inside ^= is_fence
        yield line if inside and not is_fence else ""


def _continues(last: str, line: str) -> bool:
    """Whether the line goes on with code whose last character is `last`, outside all brackets."""
    if last in (";", "="):
        return _EXPRESSION.match(line) is not None
    return last not in ("", "}") and line.lstrip().startswith(("->", "{"))


def _program_lines(lines: list[str]) -> Iterator[str]:
    """The lines, with an empty one for each that is outside the program."""
    depth, last, in_metadata, is_excerpt = 0, "", False, False
    for line in lines:
        if line.strip() in ("...", "\u2026") and not (depth and not is_excerpt):
            line = ""
        elif line.lstrip().startswith("#[metadata]") or (in_metadata and (depth or last == "]")):
            in_metadata = True
        elif depth or _FIRST_LINE.match(line) or _continues(last, line):
            pass
        elif start := _AFTER_PREFIX.search(line):
            line = _blank(line[: start.start()]) + line[start.start() :]
        elif is_excerpt and line.lstrip().startswith("}"):
            line, last = "", "}"
        elif not (_STRAY_HEAD.search(line) or (last and _STRAY_CODE.match(line))):
            line = ""
        if code := _NOT_CODE.sub("", line).strip():
            is_excerpt = is_excerpt or (not depth and code.startswith(("%", "let ", "free_var ")))
            depth = max(0, depth + sum(1 if each in "({" else -1 for each in _BRACKET.findall(code)))
            last = ";" if _HEADER_LINE.fullmatch(line) else code[-1]
        yield line


def _without_errors(text: str) -> str:
    """Up to version 0.7, TVM wrote each type error into the dump, after the call and ended by `; `."""
    pieces: list[str] = []
    copied = 0
    for line in re.finditer(r"^.*\) +[^\W\d].*", text, re.MULTILINE):
        if line.start() < copied or not (call := _CALL.match(line[0])):
            continue
        code, depth = _NOT_CODE.sub(lambda found: _blank(found[0]), line[0]), 0
        for bracket in _BRACKET.finditer(code, call.end() - 1):
            if not (depth := depth + (1 if bracket[0] in "({" else -1)):
                start = line.start() + bracket.end()
                if "%" in code[: bracket.end()] and re.match(r" +[^\W\d]", code[bracket.end() :]):
                    if not (end := _END_OF_ERROR.search(text, start)):
                        return "".join([*pieces, text[copied:]])
                    pieces += text[copied:start], _blank(text[start : end.end()])
                    copied = end.end()
                break
    return "".join([*pieces, text[copied:]])


def _require_one_program(source: Source) -> None:
    for pattern in (r"#\[version", r"def +@main\b(?![.:])"):
        starts = [Span(source, each.start()) for each in re.finditer(pattern, source.text)]
        if len(starts) > 1:
            lines = ", ".join(str(each.line) for each in starts[:10])
            message = (
                f"the text holds {len(starts)} programs, at lines {lines}; put each in a file of its own"
            )
            raise ParseError(message, starts[1])
