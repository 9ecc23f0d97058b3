"""From a model to concrete inputs.

The model settles scalars, sizes, constructors, aliasing and what passed-in functions return. It says nothing
useful about the elements of other tensors, so each candidate fills them in another way. A hint gives some of
those elements: values on which the formulas of two tensors were found to differ.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Final, TypeAlias

import numpy as np
import z3

from ...interp.sizes import shape_fits
from ...interp.values import Data, Ref, Responder, Value
from ...spec.module import Module
from ...spec.operators.numerics import convert
from ...spec.syntax import Constant, walk
from ...spec.trampoline import Step, run
from ...spec.types import (
    ANY,
    FLOATS,
    DataType,
    FunctionType,
    RefType,
    Tensor,
    TensorType,
    TupleType,
    Type,
    without_sizes,
)
from .boundary import OpenEvaluator
from .logic import Model, Term
from .scalars import from_literal
from .store import State
from .values import Symbolic, size_term

# Elements by their positions in row-major order, for the id of each tensor's term.
Hint: TypeAlias = Mapping[int, Mapping[int, Tensor]]

_FILLINGS: Final = 12
_LARGEST_SIZE: Final = 4096
_MOST_CONSTRUCTORS: Final = 300
_SPECIAL_FLOATS: Final = (0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan)


class _InfiniteValue(Exception):
    """The model describes data that is infinite or too large."""


class Witnesses:
    """Makes candidate inputs from models. `scalars` has the values that the last one took from its model."""

    def __init__(
        self, source: OpenEvaluator, start: State, modules: Sequence[Module], hints: Sequence[Hint]
    ) -> None:
        self.hints = [*hints]
        self.source = source
        self.start = start
        self.scalars: list[Term] = []
        nodes = (node for module in modules for each in module.functions.values() for node in walk(each))
        self.constants = [node.value for node in nodes if isinstance(node, Constant) and node.value.size]

    def candidates(self, model: Model, floats: bool, args: Value, types: Type) -> Iterator[tuple[Value, ...]]:
        hints, self.hints = self.hints, []
        for filling, hint in [*((0, each) for each in hints), *((each, {}) for each in range(_FILLINGS))]:
            reader = _ModelReader(self, model, floats, filling, hint)
            try:
                inputs: tuple[Value, ...] = run(reader.value(args, types))
            except _InfiniteValue:
                return
            self.scalars = reader.scalars
            yield inputs
            if not reader.guessed and not hint:
                return


class _ModelReader:
    def __init__(self, witnesses: Witnesses, model: Model, floats: bool, filling: int, hint: Hint) -> None:
        self.hint = hint
        self.witnesses = witnesses
        self.source = witnesses.source
        self.model = model
        self.floats = floats
        self.filling = filling
        self.random = np.random.default_rng(filling)
        self.refs: dict[tuple[int, Type], dict[Ref, Type]] = {}
        self.functions: dict[Type, Responder] = {}
        self.scalars: list[Term] = []
        self.constructors = 0
        self.guessed = False
        self.matched = {
            term.get_id(): term for term in map(self.evaluate, self.source.theory.matched.values())
        }

    def evaluate(self, term: Term) -> Term:
        return self.model.eval(
            self.source.theory.with_floats(term) if self.floats else term, model_completion=True
        )

    def holds(self, condition: Term) -> bool:
        return bool(z3.is_true(self.evaluate(condition)))

    def value(self, value: Value, type_: Type) -> Step[Value] | Value:
        match type_:
            case TensorType():
                return self.with_hint(value, self.tensor(value, type_))
            case TupleType(fields):
                return self.each(value, fields)
            case DataType():
                return self.data(value, type_)
            case RefType(contents):
                return self.ref(value.term, contents)
            case FunctionType():
                return self.function(value.term, type_)
        return self.filled((), "int32")

    def each(self, values: Sequence[Value], types: Sequence[Type]) -> Step[tuple[Value, ...]]:
        found = []
        for pair in zip(values, types, strict=True):
            found.append((yield self.value(*pair)))
        return tuple(found)

    def unknown(self, term: Term, type_: Type) -> Step[Value] | Value:
        return self.value(self.source.encoding.decode(term, type_, self.witnesses.start.origin), type_)

    def data(self, value: Value, type_: DataType) -> Step[Data]:
        """The model's data, cut short below the part that the programs match on, since it may be infinite."""
        self.constructors += 1
        variants = self.source.module.variants(type_)
        options = self.source.encoding.variants(value)
        if self.constructors > _MOST_CONSTRUCTORS or not options:
            raise _InfiniteValue
        if (
            self.evaluate(value.term).get_id() in self.matched
            and self.constructors <= _MOST_CONSTRUCTORS // 2
        ):
            data = next(option for guard, option in options if self.holds(guard))
        else:
            data = min(
                (option for _, option in options), key=lambda each: _nesting(variants[each.constructor])
            )
        return Data(data.constructor, (yield self.each(data.fields, variants[data.constructor])))

    def ref(self, address: Term, contents: Type) -> Step[Ref]:
        """References at one address are one reference, if its contents can have all of their types."""
        aliases = self.refs.setdefault((self.evaluate(address).as_long(), without_sizes(contents)), {})
        common = ((ref, _with_known_sizes(known, contents)) for ref, known in aliases.items())
        ref, narrowest = next(
            ((ref, each) for ref, each in common if each is not None), (Ref(None), contents)
        )
        if aliases.get(ref) != narrowest:
            aliases[ref] = narrowest
            heap = self.source.store.callers_heap(self.witnesses.start.world)
            ref.value = yield self.unknown(heap[address], narrowest)
        return ref

    def function(self, term: Term, type_: FunctionType) -> Step[Responder]:
        if type_ in self.functions:
            return self.functions[type_]
        responder = self.functions[type_] = Responder(())
        calls = (
            call
            for call in self.source.callbacks
            if without_sizes(call.function.type) is without_sizes(type_)
        )
        results = [call.result for call in calls if self.holds(z3.And(call.path, call.function.term == term))]
        responder.results = yield self.each(results, [type_.result] * len(results))
        if not results:
            responder.results = ((yield self.unknown(term, type_.result)),)
        return self.functions.pop(type_)

    def tensor(self, value: Symbolic, type_: TensorType) -> Tensor:
        if type_.rank:
            sizes = zip(value.shape, type_.shape, strict=True)
            return self.filled(
                [self.size(size) if stated is ANY else stated for size, stated in sizes], type_.dtype
            )
        # Without the definitions of float operations, the model's floats mean nothing.
        if type_.dtype in FLOATS and not self.floats:
            return self.filled((), type_.dtype)
        self.scalars.append(value.term == self.evaluate(value.term))
        self.guessed |= type_.dtype in FLOATS
        if type_.dtype in FLOATS and self.filling % 3 == 2:
            return self.filled((), type_.dtype)
        return from_literal(self.evaluate(value.term), type_.dtype)

    def with_hint(self, value: Symbolic, tensor: Tensor) -> Tensor:
        for position, element in self.hint.get(value.term.get_id(), {}).items():
            if position < tensor.size:
                tensor.flat[position] = element
        return tensor

    def size(self, size: Term) -> int:
        found: int = self.evaluate(size_term(size)).as_long()
        return found if 0 < found <= _LARGEST_SIZE or self.filling % 2 == found == 0 else 2

    def filled(self, shape: Sequence[int], dtype: str) -> Tensor:
        """Random at several scales, or made of the programs' own constants, or of special values."""
        self.guessed = True
        style, constants = self.filling % 6, self.witnesses.constants
        if style in (1, 4) and constants:
            elements = np.resize(constants[self.random.integers(len(constants))], shape)
        elif style == 5:
            elements = self.random.choice(_SPECIAL_FLOATS, shape)
        elif dtype == "bool":
            elements = self.random.integers(2, size=shape)
        else:
            elements = self.random.normal(scale=(3, 1, 0.5, 100, 1, 1)[style], size=shape)
        with np.errstate(all="ignore"):
            return np.asarray(convert(np.asarray(elements), dtype))


def _with_known_sizes(first: Type, second: Type) -> Type | None:
    """Of two types that differ only in sizes, the one with every size that either states. None on a clash."""
    if isinstance(first, TensorType) and isinstance(second, TensorType):
        shape = [n if m is ANY else m for m, n in zip(first.shape, second.shape, strict=True)]
        return TensorType(shape, first.dtype) if shape_fits(shape, second.shape) else None
    parts = [each for each in map(_with_known_sizes, first.parts, second.parts) if each is not None]
    return first.with_parts(parts) if len(parts) == len(first.parts) else None


def _nesting(fields: Sequence[Type]) -> int:
    return sum(1 + field.depth for field in fields if not isinstance(field, TensorType))
