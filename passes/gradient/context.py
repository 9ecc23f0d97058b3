"""What the parts of a gradient transformation share: the source, and the definitions being made."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Iterable
from functools import cache, lru_cache
from typing import Any

from ...interp.observation import is_plain
from ...spec.errors import Unsupported
from ...spec.module import MAIN, DataDefinition, Module
from ...spec.operators.terms import Builder
from ...spec.syntax import Call, Expr, Function, Global, Var
from ...spec.types import FLOATS, DataType, TensorType, TupleType, Type
from ..blocks import LetList, type_of
from ..static_shapes import StaticShapeBuilder

# Instances of a type that grow past this are assumed to grow without bound.
_MAX_INSTANCE_DEPTH = 30
_MAX_INSTANCES = 5000


class Context:
    """The source module, and the new globals and data types.

    A global is requested by a key and gets its name at once. Its body is built later, so it can be recursive.
    """

    def __init__(self, source: Module) -> None:
        self.source = source
        self.functions: dict[str, Function] = {}
        self.data_types = dict(source.data_types)
        self._names = {MAIN, *source.functions, *source.data_types, *source.constructors}
        self._last_numbers: dict[str, int] = {}
        self._requested: dict[Hashable, str] = {}
        self._unmade: deque[tuple[str, Callable[[], Function]]] = deque()
        self.has_floats = cache(self._has_floats)
        self.is_opaque = cache(self._is_opaque)
        self.is_regular = cache(self._is_regular)

    def fresh_name(self, hint: str) -> str:
        name, count = hint, self._last_numbers.get(hint, 1)
        while name in self._names:
            count += 1
            name = f"{hint}_{count}"
        self._names.add(name)
        self._last_numbers[hint] = count
        return name

    def request(self, key: Hashable, hint: str, make: Callable[[], Function]) -> Global:
        if key not in self._requested:
            self._requested[key] = self.fresh_name(hint)
            self._unmade.append((self._requested[key], make))
        return Global(self._requested[key])

    def define_data(self, definition: DataDefinition) -> None:
        self.data_types[definition.name] = definition

    def make_requested(self) -> None:
        while self._unmade:
            name, make = self._unmade.popleft()
            self.functions[name] = make()

    def module(self, main: Function) -> Module:
        """The source's globals, those that were requested, and a new @main."""
        self.make_requested()
        functions = {**self.source.functions, **self.functions, MAIN: main}
        return Module(functions, self.data_types, self.source.operators)

    def builder(self) -> Builder:
        return StaticShapeBuilder(self.source.operators)

    def operator(self, out: LetList, op: str, *args: Expr, **attrs: Any) -> Expr:
        builder = self.builder()
        return out.term(builder.call(op, *(builder.term(arg, type_of(arg)) for arg in args), **attrs))

    def _has_floats(self, given: Type) -> bool:
        within = self.source.types_within(given)
        return any(isinstance(each, TensorType) and each.dtype in FLOATS for each in within)

    def _is_regular(self, given: Type) -> bool:
        """Whether a value's parts have finitely many types, as they have not in `N[A] { S(N[(A, A)]) }`."""
        seen, pending = {given}, [given]
        while pending:
            current = pending.pop()
            if current.depth > given.depth + _MAX_INSTANCE_DEPTH or len(seen) > _MAX_INSTANCES:
                return False
            groups = (
                self.source.variants(current).values() if isinstance(current, DataType) else [current.parts]
            )
            pending += (new := {part for group in groups for part in group} - seen)
            seen |= new
        return True

    def check_regular(self, data: DataType) -> None:
        if not self.is_regular(data):
            raise Unsupported(f"cannot differentiate the data type {data.name}: it holds ever larger types")

    def _is_opaque(self, given: Type) -> bool:
        """Whether a value can hold a function or a reference."""
        return not is_plain(self.source, given)


@lru_cache(maxsize=4096)
def is_tensor_tree(given: Type) -> bool:
    """Whether the type is made of tensors and tuples only."""
    return isinstance(given, TensorType) or (
        isinstance(given, TupleType) and all(map(is_tensor_tree, given.parts))
    )


def check_instance_depth(instance: Type, name: str) -> None:
    if instance.depth > _MAX_INSTANCE_DEPTH:
        raise Unsupported(
            f"first_order cannot differentiate {name}, which is used at ever larger types, or at one nested "
            f"more than {_MAX_INSTANCE_DEPTH} deep"
        )


def call_global(out: LetList, callee: Global, args: Iterable[Expr], result: Type) -> Var:
    return out.bind(Call(callee, tuple(args)), result)


def global_as_closure(callee: Global, signature: Type, *leading: Expr) -> Function:
    """A function of type `signature` that calls the global on `leading` and its own arguments."""
    body, params = LetList(), tuple(Var("", each) for each in signature.parts[:-1])
    result = call_global(body, callee, (*leading, *params), signature.parts[-1])
    return Function(params, body.finish(result), type_of(result))
