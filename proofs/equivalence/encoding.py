"""Converting between values and z3 terms of the single sort `VALUE`.

Equal terms mean equal values. Reading a term at a type is total, and gives any value of that type.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cache, partial

import z3

from ...interp.observation import is_plain
from ...interp.values import Data, Value
from ...spec.module import Module
from ...spec.trampoline import Step, run
from ...spec.types import (
    ANY,
    FLOATS,
    DataType,
    FunctionType,
    RefType,
    TensorType,
    TupleType,
    Type,
    without_sizes,
)
from .logic import BOOL, INT, TRUE, Term, Theory, both, choose, equal, implies, negation
from .scalars import Scalar, as_float, float_bits
from .values import (
    Choice,
    Origin,
    Symbolic,
    Unknown,
    UnknownData,
    UnknownFunction,
    UnknownRef,
    size_term,
    symbolic,
    tensor_sort,
)


def first_that_holds(options: Sequence[tuple[Term, Term]]) -> Term:
    term = options[-1][1]
    for guard, each in reversed(options[:-1]):
        term = choose(guard, each, term)
    return term


class Encoding:
    def __init__(self, module: Module, theory: Theory) -> None:
        self.module = module
        self.theory = theory
        self.is_plain = cache(partial(is_plain, module))
        # Each entry keeps its value, so that no other can get its id.
        self._encoded: dict[int, tuple[Value, Term]] = {}
        self._fitting: dict[tuple[int, Type], tuple[Value, Term]] = {}
        self._opened: dict[UnknownData, list[tuple[Term, Data]]] = {}

    def compound(self, constructor: str, fields: Sequence[Term]) -> Term:
        """The term for data with these fields. For a tuple, the constructor is the empty string."""
        return self.theory.apply(("construct", constructor), fields)

    def encode(self, value: Value) -> Term:
        """The term for a value that holds no function and no reference."""
        return run(self._encode(value))

    def _encode(self, value: Value) -> Step[Term]:
        if id(value) in self._encoded:
            return self._encoded[id(value)][1]
        terms = []
        if isinstance(value, tuple | Data):
            for field in value.fields if isinstance(value, Data) else value:
                terms.append((yield self._encode(field)))
            term = self.compound(value.constructor if isinstance(value, Data) else "", terms)
        elif isinstance(value, Choice):
            for guard, option in value.options:
                terms.append((guard, (yield self._encode(option))))
            term = first_that_holds(terms)
        elif isinstance(value, Unknown):
            term = value.term
        else:
            tensor = symbolic(value)
            term = self.theory.apply(("box", tensor.dtype), [tensor.term])
        self._encoded[id(value)] = value, term
        return term

    def decode(self, term: Term, type_: Type, origin: Origin) -> Value:
        match type_:
            case TensorType():
                return self._tensor(term, type_, origin.sized)
            case TupleType(fields):
                return self._fields(term, "", fields, origin)
            case DataType():
                return UnknownData(self.theory.apply(("as", self._identity(type_)), [term]), type_, origin)
            case FunctionType():
                return UnknownFunction(term, type_)
            case RefType(contents):
                address = self.theory.apply("address", [term], INT)
                return UnknownRef(z3.If(address < origin.bound, address, -1), contents)
        return Unknown(term)

    def _tensor(self, term: Term, type_: TensorType, sized: bool) -> Symbolic:
        dtype, sort = type_.dtype, tensor_sort(type_.dtype, type_.rank)
        tensor = self.theory.apply(("unbox", dtype), [term], sort)
        if dtype in FLOATS and not type_.rank:
            tensor = self.theory.apply(
                "one NaN", [tensor], sort, lambda bits: float_bits(as_float(Scalar(bits, dtype)), dtype)
            )
        shape = (
            size if sized and size is not ANY else self.theory.apply(("size", axis), [tensor], INT)
            for axis, size in enumerate(type_.shape)
        )
        return Symbolic(tensor, dtype, tuple(shape))

    def _fields(
        self, term: Term, constructor: str, types: Sequence[Type], origin: Origin
    ) -> tuple[Value, ...]:
        return tuple(
            self.decode(self.theory.apply(("field", constructor, index), [term]), type_, origin)
            for index, type_ in enumerate(types)
        )

    def _identity(self, type_: DataType) -> Hashable:
        """A key for the type with its definition, since the two programs may define one name differently."""
        names = sorted({each.name for each in self.module.types_within(type_) if isinstance(each, DataType)})
        return without_sizes(type_), *(repr(self.module.data_types[name]) for name in names)

    def variants(self, data: UnknownData) -> list[tuple[Term, Data]]:
        """What the value is with each constructor, under guards of which exactly one holds."""
        declared = self.module.variants(data.type)
        options, earlier = [], TRUE
        for number, (name, types) in enumerate(declared.items(), 1):
            test = TRUE if number == len(declared) else self.theory.apply(("is", name), [data.term], BOOL)
            options.append(
                (both(earlier, test), Data(name, self._fields(data.term, name, types, data.origin)))
            )
            earlier = both(earlier, negation(test))
        return options

    def open(self, data: UnknownData) -> list[tuple[Term, Data]]:
        """`variants`, for a match. It also asserts that rebuilding the data from its fields gives it back."""
        if data not in self._opened:
            self._opened[data] = self.variants(data)
            self.theory.matched[data.term.get_id()] = data.term
            if self.is_plain(data.type):
                for guard, option in self._opened[data]:
                    self.theory.know(implies(guard, data.term == self.encode(option)))
        return self._opened[data]

    def fits(self, value: Value, type_: Type) -> Step[Term]:
        """The condition under which `E-Size` accepts the value."""
        key = id(value), type_
        if key not in self._fitting:
            self._fitting[key] = value, (yield self._fits(value, type_))
        return self._fitting[key][1]

    def _fits(self, value: Value, type_: Type) -> Step[Term]:
        conditions = []
        if isinstance(type_, TensorType):
            for size, wanted in zip(value.shape, type_.shape, strict=True):
                if wanted is not ANY and not (isinstance(size, int) and size == wanted):
                    conditions.append(equal(size_term(size), size_term(wanted)))
        elif isinstance(type_, TupleType):
            for pair in zip(value, type_.fields, strict=True):
                conditions.append((yield self.fits(*pair)))
        elif isinstance(type_, DataType) and isinstance(value, Choice):
            for guard, option in value.options:
                conditions.append(implies(guard, (yield self.fits(option, type_))))
        elif isinstance(type_, DataType) and isinstance(value, Data):
            for pair in zip(value.fields, self.module.variants(type_)[value.constructor], strict=True):
                conditions.append((yield self.fits(*pair)))
        elif isinstance(type_, DataType) and not self._surely_fits(value, type_):
            conditions.append(self.theory.apply(("fits", type_, self._identity(type_)), [value.term], BOOL))
        return both(*conditions)

    def _surely_fits(self, data: UnknownData, type_: DataType) -> bool:
        if data.origin.sized and data.type is type_:
            return True
        tensors = (each for each in self.module.types_within(type_) if isinstance(each, TensorType))
        return all(size is ANY for tensor in tensors for size in tensor.shape)
