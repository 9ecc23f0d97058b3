"""A Python function's bytecode as blocks, each with what it tests for."""

from __future__ import annotations

import dis
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from types import CodeType
from typing import Any, Final

from .mentions import IDENTITY_TEST, CodeReader, Mentions

# A loop of so few blocks goes over a call's operands, and not over a whole program.
_SHORT_LOOP: Final = 8
_RETURNS: Final = ("RETURN_VALUE", "RETURN_CONST")
_STORES: Final = ("STORE_FAST", "STORE_DEREF")
_LOADS: Final = ("LOAD_FAST", "LOAD_DEREF", "LOAD_CLOSURE")
_RAISES: Final = ("RAISE_VARARGS", "RERAISE")
_EXITS: Final = (*_RAISES, *_RETURNS)
_LAST_INSTRUCTIONS: Final = ("RESUME", *_EXITS)
_TESTS_OF_A_CALL: Final = frozenset({"OpCall", "op"})


@dataclass(frozen=True)
class Span:
    """A run of instructions without a branch.

    `successors` are the offsets that it chooses between, less those that only give up, and `lines_behind`
    has the lines that each of them leads to. `tested` is what it names itself. If it asks for a call,
    `next_operators` are the first that the code names from here on.
    """

    lines: frozenset[int]
    successors: tuple[int, ...]
    lines_behind: tuple[frozenset[int], ...]
    tested: Mentions
    asks_for_call: bool
    next_operators: frozenset[str]
    in_short_loop: bool
    is_join: bool


def spans_of(code: CodeType, namespace: Mapping[str, Any], reader: CodeReader) -> dict[int, Span]:
    """The code's blocks, by the offset of their first instruction."""
    instructions = list(dis.get_instructions(code))
    starts = sorted(_block_starts(instructions))
    loops = [
        range(each.argval, each.offset + 1)
        for each in instructions
        if each.opcode in dis.hasjrel and each.argval <= each.offset
    ]
    short_loops = [loop for loop in loops if sum(each in loop for each in starts) <= _SHORT_LOOP]
    assigned = _assignments(instructions)
    targets = {each.offset for each in instructions if each.is_jump_target}
    flow = _Flow(code, instructions, starts)
    spans: dict[int, Span] = {}
    operators: frozenset[str] = frozenset()
    for start, own in reversed(flow.blocks.items()):
        tested = _tested(own, namespace, reader)
        operators = tested.operators or operators
        successors = tuple(each for each in flow.choices(start) if each not in flow.giving_up)
        spans[start] = Span(
            _lines(own),
            successors,
            tuple(flow.lines_behind(start, each) for each in successors),
            replace(tested, words=_words_of_test(own, assigned, namespace, reader)),
            not _TESTS_OF_A_CALL.isdisjoint(tested.words),
            operators,
            any(start in loop for loop in short_loops),
            start in targets and bool(flow.choices(start)),
        )
    return spans


class _Flow:
    """A function's blocks by their offsets, and which lead to which. A jump back leads out of its loop."""

    def __init__(self, code: CodeType, instructions: Sequence[dis.Instruction], starts: list[int]) -> None:
        self._ends = dict(pairwise([*starts, len(code.co_code)]))
        self.blocks = {
            start: [each for each in instructions if start <= each.offset < end]
            for start, end in self._ends.items()
        }
        self.giving_up = {each for each in starts if _gives_up(code, instructions, each)}
        self._ahead: dict[int, frozenset[int]] = {}
        for start in reversed(starts):
            following = (self._ahead.get(each, frozenset()) for each in self._following(start))
            self._ahead[start] = frozenset({start}).union(*following)

    def _following(self, start: int) -> tuple[int, ...]:
        last = self.blocks[start][-1]
        if last.opcode in dis.hasjrel:
            targets = self.choices(start) or (last.argval,)
            return tuple(each if each > start else self._loop_exit(each) for each in targets)
        return () if last.opname in _EXITS else (self._ends[start],)

    def _loop_exit(self, header: int) -> int:
        return max(self.choices(header), default=header)

    def choices(self, start: int) -> tuple[int, ...]:
        last = self.blocks[start][-1]
        is_choice = "_IF_" in last.opname or last.opname == "FOR_ITER"
        return (self._ends[start], last.argval) if is_choice else ()

    def lines_behind(self, start: int, successor: int) -> frozenset[int]:
        """The lines from the successor on, up to where the block's two branches meet again."""
        behind = self._ahead.get(successor, frozenset())
        for other in self.choices(start):
            if successor not in (ahead := self._ahead.get(other, frozenset())):
                behind -= ahead
        blocks = (self.blocks[each] for each in behind - self.giving_up)
        return _lines(each for block in blocks if block[-1].opname not in _RAISES for each in block)


def _lines(instructions: Iterable[dis.Instruction]) -> frozenset[int]:
    return frozenset(each.positions.lineno or 0 for each in instructions if each.positions)


def _block_starts(instructions: Sequence[dis.Instruction]) -> set[int]:
    starts = {each.offset for each in instructions if each.is_jump_target and each.opname != "RESUME"}
    starts.update(
        after.offset
        for each, after in pairwise(instructions)
        if each.opcode in dis.hasjrel or each.opname in _LAST_INSTRUCTIONS
    )
    return starts


def _gives_up(code: CodeType, instructions: Sequence[dis.Instruction], offset: int) -> bool:
    """Whether the code from this offset just returns None, False or one of its arguments."""
    for each in instructions:
        if each.offset < offset or each.opname in ("POP_TOP", "NOP"):
            continue
        if each.opname == "JUMP_FORWARD":
            offset = each.argval
        elif each.opcode in dis.hasconst and each.argval:
            return False
        elif each.opname in _RETURNS:
            return True
        elif each.opcode not in dis.hasconst and each.argval not in code.co_varnames[: code.co_argcount]:
            return False
    return False


def _assignments(instructions: Sequence[dis.Instruction]) -> dict[str, list[dis.Instruction]]:
    """For each local variable, the instructions that compute the values which are stored in it."""
    assigned: dict[str, list[dis.Instruction]] = {}
    for statement in _statements(instructions):
        for each in statement:
            for name in _variables(each, _STORES):
                assigned.setdefault(name, []).extend(statement)
    return assigned


def _variables(instruction: dis.Instruction, kinds: tuple[str, ...]) -> set[str]:
    """Those that it loads or stores. Since Python 3.13, one instruction may name two."""
    if not instruction.opname.startswith(kinds):
        return set()
    return set(instruction.argval) if isinstance(instruction.argval, tuple) else {instruction.argval}


def _statements(instructions: Sequence[dis.Instruction]) -> Iterator[Sequence[dis.Instruction]]:
    """The instructions, cut after each run of stores and after each test that picks a statement."""
    start = 0
    for at, (each, after) in enumerate(pairwise(instructions), 1):
        is_stored = each.opname.startswith(_STORES) and not after.opname.startswith(("STORE", "UNPACK"))
        if is_stored or each.opname.startswith(("POP_JUMP", "RETURN")):
            yield instructions[start:at]
            start = at
    yield instructions[start:]


def _words_of_test(
    own: Sequence[dis.Instruction],
    assigned: Mapping[str, Sequence[dis.Instruction]],
    namespace: Mapping[str, Any],
    reader: CodeReader,
) -> frozenset[str | tuple[int, ...]]:
    """The words in a block's last statement, and in those that computed the variables which it reads."""
    *_, last = _statements(own)
    found, seen = list(last), set[str]()
    for each in found:
        for name in _variables(each, _LOADS) - seen:
            seen.add(name)
            found += assigned.get(name, ())
    return _tested(found, namespace, reader).words


def _tested(own: Sequence[dis.Instruction], namespace: Mapping[str, Any], reader: CodeReader) -> Mentions:
    """The values and names in some instructions, the names in the helpers that they call, and `is`."""
    loaded = list(_loaded(own, namespace))
    values = reader.read(*(each for each in loaded if not callable(each)))
    words = {each.argval for each in own if each.opcode in dis.hasname}
    words.update(IDENTITY_TEST for each in own if each.opname == "IS_OP")
    helpers = reader.read(*filter(callable, loaded))
    return replace(values, words=values.words | words | helpers.words)


def _loaded(own: Sequence[dis.Instruction], namespace: Mapping[str, Any]) -> Iterator[object]:
    """The constants and globals, less the positions of subscripts such as `args[0]`."""
    for each, after in pairwise(own):
        if each.opname == "LOAD_GLOBAL":
            yield namespace.get(each.argval)
        elif each.opname == "LOAD_CONST" and not (
            after.opname == "BINARY_SUBSCR" and type(each.argval) is int
        ):
            yield each.argval
