"""Which branches of a Python pass run on a program.

A pattern is often one long condition, so branches are traced by instruction, not by line. A helper such as
`is_call(node, "exp")` is traced apart for each place that calls it and each pattern that it is given. The
first turns of a loop count apart too, since each may match one more operand.
"""

from __future__ import annotations

import inspect
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from operator import or_
from types import FrameType
from typing import Any, Final, NamedTuple

import numpy as np

from .blocks import Span, spans_of
from .mentions import CodeReader, Mentions, Pattern

_COUNTED_TURNS: Final = 3
# More than the length of any function's bytecode.
_TURN: Final = 1 << 24


@dataclass(frozen=True)
class Block:
    """A run of instructions without a branch, as one caller reaches it.

    `successors` are the numbers of the blocks that it chooses between, and `lines_behind` has the lines that
    each leads to. `mentions` are what it may test for. `caller` is the block that waits for its result.
    """

    file: str
    lines: frozenset[int]
    successors: tuple[int, ...]
    lines_behind: tuple[frozenset[int], ...]
    mentions: Mentions
    caller: int | None


class _Code:
    """What is known of a function for every caller."""

    def __init__(self, frame: FrameType, reader: CodeReader) -> None:
        self.code = code = frame.f_code
        self.key = zlib.crc32(f"{code.co_qualname}:{code.co_firstlineno}".encode())
        self.mentions = reader.read(code, *reader.globals_of(code, frame.f_globals))
        count = code.co_argcount + code.co_kwonlyargcount + bool(code.co_flags & inspect.CO_VARARGS)
        self.parameters = (*code.co_varnames[:count], *code.co_freevars)
        self.spans = spans_of(code, frame.f_globals, reader)


class _Visit(NamedTuple):
    """One run of a block. `passed` are the patterns that it has given to other functions.

    If the function then returned a truth value, `results` takes the place of the block's successors.
    """

    call: _Call
    span: Span
    turn: int
    passed: list[Pattern]
    results: tuple[int, ...] = ()

    def block(self) -> Block:
        """A block that names nothing itself tests for what it passes on, or for what it was given."""
        call, tested = self.call, self.span.tested
        given = [each.head for each in self.passed or call.patterns]
        mentions = reduce(or_, given, Mentions(numbers=tested.numbers, words=tested.words))
        operators = tested.operators
        if not operators and self.span.asks_for_call:
            operators = mentions.operators or self.span.next_operators
            operators = operators or (call.origin.span.next_operators if call.origin else operators)
        successors = tuple(
            call.context + each + self.turn * _TURN * call.code.spans[each].in_short_loop
            for each in self.span.successors
        )
        mentions = Mentions(operators, mentions.numbers, mentions.words)
        return Block(
            call.code.code.co_filename,
            self.span.lines,
            self.results or successors,
            (self.span.lines,) * len(self.results) or self.span.lines_behind,
            mentions,
            call.caller_block,
        )


class _Call:
    """A running function. Its blocks are numbered from `context`, which is the same in any process."""

    def __init__(self, tracer: BranchTracer, frame: FrameType, code: _Code, patterns: list[Pattern]) -> None:
        self.tracer, self.code = tracer, code
        back = frame.f_back
        caller = _call_in(back) if back else None
        self.site = (caller.code.key, back.f_lasti) if caller and back else (0, 0)
        self.origin: _Visit | None = caller.visit if caller else None
        self.caller_block: int | None = caller.current if caller else None
        if self.origin:
            self.origin.passed.extend(patterns)
        self.patterns: list[Pattern] = patterns or (caller.patterns if caller else [])
        self.key: int = sum(each.key for each in patterns) or (caller.key if caller else 0)
        outer = (*caller.site, caller.key) if caller else ()
        self.context = hash((code.key, self.key, *self.site, *outer))
        # The latest block that named anything, and its number.
        self.visit: _Visit | None = None
        self.number = 0
        # The running block's number, and its offset.
        self.current: int = 0
        self.previous = 0
        self.turns: dict[int, int] = {}

    def on_instruction(self, frame: FrameType, event: str, arg: object) -> None:
        offset = frame.f_lasti
        if offset in self.code.spans and event == "opcode":
            span, turn = self.code.spans[offset], 0
            if span.in_short_loop:
                turn = self.turns[offset] = min(self.turns.get(offset, -1) + 1, _COUNTED_TURNS - 1)
            number = self.context + offset + turn * _TURN
            visit = self.tracer.reached[number] = _Visit(self, span, turn, [])
            if span.is_join:
                # After `ok = a and b`, a program that got as far as `b` is nearer to passing `if ok`.
                self.tracer.reached[hash((number, self.previous))] = visit
            self.current, self.previous = number, offset
            if span.tested.words or not self.visit:
                self.visit, self.number = visit, number
            self.tracer.spend()
        elif event == "return" and type(arg) in (bool, np.bool_) and self.visit:
            # The last test in a predicate has no branch of its own, so its result counts as one.
            false, true = (hash((self.context, self.visit.turn, each)) for each in (False, True))
            own = true if arg else false
            self.tracer.reached[own] = self.visit._replace(results=(own,))
            results = (true, false) if arg else (true,)
            self.tracer.reached[hash((self.number, own))] = self.visit._replace(results=results)


def _call_in(frame: FrameType) -> _Call | None:
    call = getattr(frame.f_trace, "__self__", None)
    return call if isinstance(call, _Call) else None


class BranchTracer:
    """Collects in `reached` the numbers of the blocks that run inside `tracing()`."""

    def __init__(self, reader: CodeReader) -> None:
        self.reader = reader
        self.reached: dict[int, _Visit] = {}
        self.mentions: dict[int, Mentions] = {}
        self._codes: dict[int, _Code] = {}
        # What each argument holds, by its id. The argument is kept, so that its id is not used again.
        self._arguments: dict[int, tuple[object, Pattern | None]] = {}
        self._steps_left = 0

    @contextmanager
    def tracing(self, steps: int) -> Iterator[None]:
        """Stops after so many calls and blocks, so as not to slow a long pass. It yields to a debugger."""
        if sys.gettrace() is not None:
            yield
            return
        self._steps_left = steps
        # Python 3.12 reports instructions only if some frame asked for them before tracing began.
        sys._getframe().f_trace_opcodes = True
        sys.settrace(self._on_call)
        try:
            yield
        finally:
            sys.settrace(None)
            self._arguments.clear()

    def spend(self) -> None:
        self._steps_left -= 1
        if self._steps_left < 0:
            sys.settrace(None)

    def _on_call(self, frame: FrameType, event: str, arg: object) -> Callable[..., Any] | None:
        self.spend()
        if not self.reader.is_own(frame.f_globals.get("__name__")):
            return None
        if resumed := _call_in(frame):
            return resumed.on_instruction
        code = self._codes.get(id(frame.f_code))
        if code is None:
            code = self._codes[id(frame.f_code)] = _Code(frame, self.reader)
        self.mentions[id(code)] = code.mentions
        # Python 3.13 reports the instructions of a function's first call only if this is set first.
        frame.f_trace = _Call(self, frame, code, self._patterns(frame, code)).on_instruction
        frame.f_trace_lines, frame.f_trace_opcodes = False, True
        return frame.f_trace

    def _patterns(self, frame: FrameType, code: _Code) -> list[Pattern]:
        """The patterns among a call's arguments and the variables that it closes over."""
        found = []
        for argument in map(frame.f_locals.get, code.parameters):
            if id(argument) not in self._arguments:
                self._arguments[id(argument)] = argument, self.reader.read_pattern(argument)
            if pattern := self._arguments[id(argument)][1]:
                found.append(pattern)
        return found
