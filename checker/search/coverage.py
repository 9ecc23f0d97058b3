"""Which branches of a Python pass run on a program.

A pattern is often one long condition, so branches are traced by instruction, not by line. A helper such as
`is_call(node, "exp")` is traced apart for each place that calls it, and for each operator that it is given.
"""

from __future__ import annotations

import dis
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from types import CodeType, FrameType
from typing import Any, Final

from .mentions import CodeReader, Mentions

# The operators named this many lines after a block are the likeliest to take a program further.
_LINES_AHEAD: Final = 2
_MAX_FIELDS: Final = 6


@dataclass(frozen=True)
class Block:
    """A run of instructions without a branch, with the operators that the code tests for next."""

    file: str
    lines: frozenset[int]
    operators: tuple[str, ...]


class _Code:
    """A function's blocks, by the offset of their first instruction."""

    def __init__(self, frame: FrameType, reader: CodeReader) -> None:
        self.code = code = frame.f_code
        self.key = zlib.crc32(f"{code.co_qualname}:{code.co_firstlineno}".encode())
        self.mentions = reader.read(code, *reader.globals_of(code, frame.f_globals))
        self.parameters = code.co_varnames[: code.co_argcount] if code.co_argcount > 1 else ()
        instructions = list(dis.get_instructions(code))
        lines = {each.offset: (each.positions and each.positions.lineno) or 0 for each in instructions}
        named = [
            (lines[each.offset], name)
            for each in instructions
            if each.opname == "LOAD_CONST" and isinstance(each.argval, str | tuple | frozenset)
            for name in reader.read(each.argval).operators
        ]
        starts = sorted(_block_starts(code, instructions))
        self.blocks: dict[int, Block] = {}
        for start, end in pairwise([*starts, len(code.co_code)]):
            own = frozenset(
                line for offset, line in lines.items() if start <= offset < end or start == starts[0] > offset
            )
            ahead = {name for line, name in named if lines[start] <= line <= max(own) + _LINES_AHEAD}
            self.blocks[start] = Block(code.co_filename, own, tuple(sorted(ahead)))


def _block_starts(code: CodeType, instructions: list[dis.Instruction]) -> set[int]:
    starts = {each.offset for each in instructions if each.is_jump_target and each.opname != "RESUME"}
    ends = ("RESUME", "RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE")
    starts.update(
        after.offset
        for each, after in pairwise(instructions)
        if each.opcode in dis.hasjrel or each.opname in ends
    )
    return starts


class BranchTracer:
    """Collects the blocks that run inside `tracing()`, under numbers that are the same in any process."""

    def __init__(self, reader: CodeReader) -> None:
        self.reader = reader
        self.blocks: dict[int, Block] = {}
        self.mentions: dict[int, Mentions] = {}
        self._codes: dict[int, _Code] = {}
        self._events_left = 0

    @contextmanager
    def tracing(self, events: int) -> Iterator[None]:
        """Stops after so many events, so that a long pass is not slowed. It never displaces a debugger."""
        if sys.gettrace() is not None:
            yield
            return
        self._events_left = events
        sys.settrace(self._on_call)
        try:
            yield
        finally:
            sys.settrace(None)

    def _on_call(self, frame: FrameType, event: str, arg: object) -> Callable[..., Any] | None:
        self._events_left -= 1
        if self._events_left < 0:
            sys.settrace(None)
        if not self.reader.is_own(frame.f_globals.get("__name__")):
            return None
        code = self._codes.get(id(frame.f_code))
        if code is None:
            code = self._codes[id(frame.f_code)] = _Code(frame, self.reader)
        self.mentions[id(code)] = code.mentions
        context, starts, reached = self._context(frame, code), code.blocks, self.blocks
        frame.f_trace_lines, frame.f_trace_opcodes = False, True

        def on_instruction(frame: FrameType, event: str, arg: object) -> Callable[..., Any]:
            self._events_left -= 1
            if self._events_left < 0:
                sys.settrace(None)
            elif frame.f_lasti in starts:
                reached[context + frame.f_lasti] = starts[frame.f_lasti]
            return on_instruction

        return on_instruction

    def _context(self, frame: FrameType, code: _Code) -> int:
        caller = frame.f_back and self._codes.get(id(frame.f_back.f_code))
        site = (caller.key, frame.f_back.f_lasti) if caller and frame.f_back else ()
        arguments = frame.f_locals if code.parameters else {}
        names = [
            name
            for each in code.parameters
            for name in _strings(arguments.get(each))
            if name in self.reader.names
        ]
        return hash((code.key, *site, zlib.crc32(" ".join(names).encode())))


def _strings(value: object) -> list[str]:
    """A string, or the strings at the top of a pattern that is a tuple or a small object."""
    kind = type(value)
    if kind is str or issubclass(kind, tuple | list):
        fields = [value] if kind is str else value[:1]  # type: ignore[index]
    else:
        fields = list(vars(value).values())[:_MAX_FIELDS] if kind.__dictoffset__ else []
    return [each for each in fields if type(each) is str]
