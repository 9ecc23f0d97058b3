"""The text of a pipeline, for any compiler: `anf,my.py:f` or `FuseOps(2),FuseTIR`."""

from __future__ import annotations

import ast
import re
from typing import Any, Final, NamedTuple

from ..spec.errors import InputError

# A string, a bracket or a comma. Strings are skipped, since they may hold the others.
_TOKEN: Final = re.compile(r""""(?:\\.|[^"\\])*"|(?<!\w)'(?:\\.|[^'\\])*'|[][(){},]""")
_CALL: Final = re.compile(r"(?P<name>(?:[^(].*?:)??[\w.-]+)\s*(?P<arguments>\(.*\))?", re.DOTALL)


class PassCall(NamedTuple):
    """One pass as written: a name or a user's `place:name`, and the text of its arguments if it has any."""

    name: str
    arguments: str = ""

    @property
    def is_users(self) -> bool:
        return ":" in self.name

    def literal_arguments(self) -> tuple[list[Any], dict[str, Any]]:
        """The positional and the named arguments. Nothing is evaluated but Python literals."""
        try:
            call = ast.parse(f"f{self.arguments or '()'}", mode="eval").body
            if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
                raise ValueError
            named = {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
            return [ast.literal_eval(each) for each in call.args], named
        except (SyntaxError, ValueError, TypeError):
            raise InputError(f"the arguments of {self} must be Python literals") from None

    def __str__(self) -> str:
        return self.name + self.arguments


def parse_calls(pipeline: str) -> list[PassCall]:
    """The passes of a pipeline. A comma between brackets belongs to a pass's arguments."""
    if not isinstance(pipeline, str):
        raise InputError(f'a pipeline is text like "anf,dce", not a {type(pipeline).__name__}')
    parts, start, depth = [], 0, 0
    for token in _TOKEN.finditer(pipeline):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if token[0] == "," and depth == 0:
            parts.append(pipeline[start : token.start()])
            start = token.end()
    return [_call(part.strip()) for part in (*parts, pipeline[start:])]


def _call(text: str) -> PassCall:
    if found := _CALL.fullmatch(text):
        return PassCall(found["name"], found["arguments"] or "")
    if text.endswith((".py", ".relay")):
        return PassCall(text)
    raise InputError(f"there is no pass {text!r}; write NAME, NAME(arguments), FILE.py:NAME or MODULE:NAME")
