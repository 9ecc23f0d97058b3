"""Types. Compound types are interned, so comparing or hashing one never walks it."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, ClassVar, Final, NoReturn, Self, TypeAlias
from weakref import WeakValueDictionary

import ml_dtypes
import numpy as np

from .errors import LimitError, Span
from .limits import MAX_RANK, MAX_SIZE_DIGITS, MAX_TYPE_DEPTH, MAX_TYPE_PARTS, MAX_TYPE_REPETITION

FLOATS: Final = ("float32", "float64", "float16", "bfloat16")
HALF_FLOATS: Final = ("float16", "bfloat16")
# Other names that TVM reads.
DTYPE_ALIASES: Final = {"uint1": "bool", "int": "int32", "uint": "uint32", "float": "float32"}
SIGNED: Final = ("int32", "int64", "int8", "int16")
UNSIGNED: Final = ("uint8", "uint16", "uint32", "uint64")
INTEGERS: Final = SIGNED + UNSIGNED
NUMBERS: Final = FLOATS + INTEGERS
DTYPES: Final = NUMBERS + ("bool",)
# bfloat16 comes from ml_dtypes. Many tools lack it, so random programs have it only on request.
NUMPY_DTYPES: Final = tuple(name for name in DTYPES if name != "bfloat16")

Tensor: TypeAlias = np.ndarray[Any, np.dtype[Any]]

# `dtype.name` is computed in Python on every access.
DTYPE_NAMES: Final[Mapping[np.dtype[Any], str]] = {np.dtype(name): name for name in DTYPES}


def is_float_dtype(dtype: np.dtype[Any]) -> bool:
    """To numpy, bfloat16 is of the kind "V"."""
    return dtype.kind in "fV"


@lru_cache
def float_limits(dtype: np.dtype[Any] | str) -> Any:
    """`np.finfo`, for bfloat16 too."""
    return ml_dtypes.finfo(np.dtype(dtype))  # type: ignore[no-untyped-call]


class AnySize(enum.Enum):
    """The size `?`."""

    ANY = "?"

    def __str__(self) -> str:
        return "?"


ANY: Final = AnySize.ANY

# An int or ANY. Inside a type relation or gradient rule: an int or an `AbstractSize`.
Size: TypeAlias = Any

# Bits of `Type.contains`.
HAS_ANY: Final = 1
HAS_PARAMETER: Final = 2
HAS_HOLE: Final = 4


class Type:
    """`parts` are the types directly inside; `contains` says what occurs at any depth.

    `written_size` counts the type and its parts at every depth, as often as its text would repeat them.
    """

    __slots__ = ("__weakref__", "contains", "depth", "parts", "written_size")
    parts: tuple[Type, ...]
    contains: int
    depth: int
    written_size: int

    def with_parts(self, parts: Iterable[Type]) -> Type:
        return self

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("types are immutable")

    def __repr__(self) -> str:
        return str(self)

    def _set(self, **fields: object) -> None:
        for name, value in fields.items():
            object.__setattr__(self, name, value)


class TensorType(Type):
    __slots__ = ("_hash", "dtype", "shape")
    __match_args__ = ("shape", "dtype")
    shape: tuple[Size, ...]
    dtype: str
    _hash: int
    parts = ()
    depth = 0
    written_size = 1

    def __init__(self, shape: Iterable[Size], dtype: str) -> None:
        sizes = tuple(shape)
        initialise = object.__setattr__
        initialise(self, "shape", sizes)
        initialise(self, "dtype", dtype)
        initialise(self, "_hash", hash((sizes, dtype)))
        initialise(self, "contains", HAS_ANY if any(size is ANY for size in sizes) else 0)

    @property
    def rank(self) -> int:
        return len(self.shape)

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, TensorType)
            and self._hash == other._hash
            and self.dtype == other.dtype
            and self.shape == other.shape
        )

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorType, (self.shape, self.dtype)

    def __str__(self) -> str:
        return f"Tensor[({_listed(self.shape)}), {self.dtype}]" if self.shape else self.dtype


class _Interned(Type):
    __slots__ = ("name",)
    name: str
    _own_bits: ClassVar[int] = 0
    _instances: ClassVar[WeakValueDictionary[tuple[type, str, tuple[Type, ...]], Any]] = WeakValueDictionary()

    @classmethod
    def _intern(cls, name: str, parts: tuple[Type, ...]) -> Self:
        instance: Self | None = cls._instances.get((cls, name, parts))
        if instance is None:
            contains, depth, written_size = cls._own_bits, 0, 1
            for part in parts:
                contains |= part.contains
                depth = max(depth, part.depth + 1)
                written_size += part.written_size
            if depth > MAX_TYPE_DEPTH:
                raise LimitError(f"a type is nested more than {MAX_TYPE_DEPTH} deep")
            instance = cls._instances[cls, name, parts] = object.__new__(cls)
            instance._set(name=name, parts=parts, contains=contains, depth=depth, written_size=written_size)
        return instance

    def with_parts(self, parts: Iterable[Type]) -> Type:
        return self._intern(self.name, tuple(parts))

    def __reduce__(self) -> tuple[Any, ...]:
        return self._intern, (self.name, self.parts)


class TupleType(_Interned):
    __slots__ = ()
    __match_args__ = ("fields",)

    def __new__(cls, fields: Iterable[Type]) -> Self:
        return cls._intern("", tuple(fields))

    @property
    def fields(self) -> tuple[Type, ...]:
        return self.parts

    def __str__(self) -> str:
        check_written_size(self)
        return f"({self.parts[0]},)" if len(self.parts) == 1 else f"({_listed(self.parts)})"


class FunctionType(_Interned):
    __slots__ = ()
    __match_args__ = ("parameters", "result")

    def __new__(cls, parameters: Iterable[Type], result: Type) -> Self:
        return cls._intern("", (*parameters, result))

    @property
    def parameters(self) -> tuple[Type, ...]:
        return self.parts[:-1]

    @property
    def result(self) -> Type:
        return self.parts[-1]

    def __str__(self) -> str:
        check_written_size(self)
        return f"fn ({_listed(self.parameters)}) -> {self.result}"


class RefType(_Interned):
    __slots__ = ()
    __match_args__ = ("contents",)

    def __new__(cls, contents: Type) -> Self:
        return cls._intern("", (contents,))

    @property
    def contents(self) -> Type:
        return self.parts[0]

    def __str__(self) -> str:
        return f"ref({self.contents})"


class DataType(_Interned):
    """An algebraic data type applied to its arguments: `List[int32]`."""

    __slots__ = ()
    __match_args__ = ("name", "arguments")

    def __new__(cls, name: str, arguments: Iterable[Type] = ()) -> Self:
        return cls._intern(name, tuple(arguments))

    @property
    def arguments(self) -> tuple[Type, ...]:
        return self.parts

    def __str__(self) -> str:
        check_written_size(self)
        return f"{self.name}[{_listed(self.parts)}]"


class TypeParameter(_Interned):
    """A type variable declared by the enclosing global or data type."""

    __slots__ = ()
    __match_args__ = ("name",)
    _own_bits = HAS_PARAMETER

    def __new__(cls, name: str) -> Self:
        return cls._intern(name, ())

    def __str__(self) -> str:
        return self.name


UNIT: Final = TupleType(())
BOOL: Final = TensorType((), "bool")


def _listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def type_of_tensor(tensor: Tensor) -> TensorType:
    return _tensor_type(tensor.shape, tensor.dtype)


@lru_cache(maxsize=1024)
def _tensor_type(shape: tuple[int, ...], dtype: np.dtype[Any]) -> TensorType:
    return TensorType(shape, DTYPE_NAMES[dtype])


def subtypes(root: Type) -> Iterator[Type]:
    """Each distinct type that occurs in `root`, itself included."""
    seen, pending = {root}, [root]
    while pending:
        current = pending.pop()
        yield current
        for part in current.parts:
            if part not in seen:
                seen.add(part)
                pending.append(part)


def check_limits(root: Type, span: Span | None = None) -> None:
    """Refuse a tensor type whose rank or sizes are past the limits."""
    for each in subtypes(root):
        if isinstance(each, TensorType):
            if each.rank > MAX_RANK:
                raise LimitError(f"a tensor type has rank {each.rank}; the limit is {MAX_RANK}", span)
            if any(isinstance(size, int) and size >= 10**MAX_SIZE_DIGITS for size in each.shape):
                raise LimitError(f"{each} has a size of more than {MAX_SIZE_DIGITS} digits", span)


def check_written_size(root: Type) -> None:
    """Refuse a type that is too large to print or to walk as a tree, because it repeats its parts."""
    if root.written_size <= MAX_TYPE_PARTS:
        return
    if root.written_size > MAX_TYPE_REPETITION * sum(len(each.parts) for each in subtypes(root)):
        raise LimitError(
            f"a type would have {root.written_size:,} parts if written out; the limit for one that "
            f"repeats its parts like this is {MAX_TYPE_PARTS:,}"
        )


def replace_leaves(root: Type, bit: int, replace: Callable[[Any], Type]) -> Type:
    """`root` with `replace(leaf)` for every leaf whose `contains` has `bit`."""
    done: dict[Type, Type] = {}

    def visit(current: Type) -> Type:
        if not current.contains & bit:
            return current
        if current not in done:
            parts = current.parts
            done[current] = current.with_parts(map(visit, parts)) if parts else replace(current)
        return done[current]

    return visit(root)


def substitute(root: Type, arguments: Mapping[str, Type]) -> Type:
    """`root` with its type parameters replaced, all at once."""
    if not arguments or not root.contains & HAS_PARAMETER:
        return root
    return replace_leaves(root, HAS_PARAMETER, lambda parameter: arguments.get(parameter.name, parameter))


@lru_cache(maxsize=4096)
def without_sizes(root: Type) -> Type:
    """`root` with `?` for every size."""
    if isinstance(root, TensorType):
        return TensorType([ANY] * root.rank, root.dtype)
    return root.with_parts(map(without_sizes, root.parts))
