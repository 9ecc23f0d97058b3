"""The scalar expressions of a PrimFunc, and the variables and buffers that are in scope for them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Final, NamedTuple

from ....spec.errors import Unsupported
from ....spec.tir.primitives import SIGNATURES, apply, cast, reinterpret
from ....spec.tir.spelling import fresh_name
from ....spec.tir.syntax import (
    Body,
    Buffer,
    Literal,
    Load,
    Scalar,
    Statement,
    Variable,
)
from ....spec.types import DTYPES, FLOATS
from .headers import Header

_BINARY: Final = {
    "Add": "add",
    "Sub": "subtract",
    "Mul": "multiply",
    "Div": "divide",
    "Mod": "modulo",
    "FloorDiv": "floor_divide",
    "FloorMod": "floor_modulo",
    "Min": "min",
    "Max": "max",
    "EQ": "equal",
    "NE": "not_equal",
    "LT": "less",
    "LE": "less_equal",
    "GT": "greater",
    "GE": "greater_equal",
    "And": "and",
    "Or": "or",
    "BitwiseAnd": "bitwise_and",
    "BitwiseOr": "bitwise_or",
    "BitwiseXor": "bitwise_xor",
    "LShift": "shift_left",
    "RShift": "shift_right",
}
_UNARY: Final = {"Not": "not", "BitwiseNot": "bitwise_not"}
# Other intrinsics have the name of their primitive.
_RENAMED_INTRINSICS: Final = {"fabs": "abs", "fmod": "modulo", "nearbyint": "round"}
ZERO, ONE = Literal(0, "int64"), Literal(1, "int64")


class Region(NamedTuple):
    """What a TVM buffer stands for: the part of `buffer` that starts at `starts`, or all of it."""

    buffer: Buffer
    starts: tuple[Scalar, ...] = ()

    def element(self, indices: Sequence[Scalar]) -> Load:
        if self.starts:
            padded = [ZERO] * (len(self.starts) - len(indices)) + list(indices)
            indices = [_sum(*pair) for pair in zip(self.starts, padded, strict=True)]
        if len(indices) != len(self.buffer.shape):
            raise Unsupported(f"an access to `{self.buffer.name}` with {len(indices)} indices")
        return Load(self.buffer.name, tuple(indices), self.buffer.dtype)


class ScalarReader:
    """`callee` gives the PrimFunc that a global variable names."""

    def __init__(self, callee: Callable[[Any], Any]) -> None:
        self.callee = callee
        # By the identity of a TVM variable. The function keeps them all alive.
        self.scalars: dict[int, Scalar] = {}
        self.regions: dict[int, Region] = {}
        self.pointers: dict[int, Buffer] = {}
        self.headers: dict[int, Header] = {}
        self.names: dict[str, None] = {}

    def name(self, hint: str) -> str:
        self.names[name := fresh_name(str(hint), self.names)] = None
        return name

    def variable(self, var: Any) -> Variable:
        self.scalars[identity(var)] = variable = Variable(self.name(var.name), scalar_dtype(var.ty))
        return variable

    def scoped(self, read: Callable[[], Iterable[Statement]]) -> Body:
        """What `read` declares is out of scope afterwards, and its names are free again."""
        tables: list[dict[Any, Any]] = [self.scalars, self.regions, self.pointers, self.names]
        lengths = [len(table) for table in tables]
        body = tuple(read())
        for table, length in zip(tables, lengths, strict=True):
            while len(table) > length:
                table.popitem()
        return body

    def region(self, var: Any) -> Region:
        if identity(var) not in self.regions:
            raise Unsupported(f"the buffer `{var.name}` is not declared")
        return self.regions[identity(var)]

    def element(self, var: Any, indices: Iterable[Any]) -> Load:
        return self.region(var).element(self.each(indices))

    def each(self, nodes: Iterable[Any]) -> tuple[Scalar, ...]:
        return tuple([self.scalar(node) for node in nodes])

    def test(self, node: Any) -> Scalar:
        return cast(self.scalar(node), "bool")

    def scalar(self, node: Any) -> Scalar:
        kind = kind_of(node)
        if kind == "Var":
            if (known := self.scalars.get(identity(node))) is None:
                raise Unsupported(f"the variable `{node.name}` is not bound to a scalar")
            return known
        if kind in _BINARY:
            left, right = self.scalar(node.a), self.scalar(node.b)
            return apply(_BINARY[kind], left, converted_like(right, left) if "Shift" in kind else right)
        match kind:
            case "IntImm" | "FloatImm":
                dtype = scalar_dtype(node.ty)
                return Literal(
                    (float if dtype in FLOATS else bool if dtype == "bool" else int)(node.value), dtype
                )
            case "TensorLoad":
                return self.element(node.source, node.indices)
            case "Cast":
                return cast(self.scalar(node.value), scalar_dtype(node.ty))
            case "Not" | "BitwiseNot":
                return apply(_UNARY[kind], self.scalar(node.a))
            case "Select":
                return apply("select", *self.each((node.condition, node.true_value, node.false_value)))
            case "Let":
                self.scalars[identity(node.var)] = self.scalar(node.value)
                return self.scalar(node.body)
            case "Call" if name := intrinsic_name(node):
                return self.intrinsic(_RENAMED_INTRINSICS.get(name, name), node)
            case "Call":
                return self.inlined_value(self.callee(node.op), node.args)
        raise Unsupported(f"the expression {kind}")

    def inlined_value(self, function: Any, args: Sequence[Any]) -> Scalar:
        """A call of a function of scalars that only binds variables and returns."""
        *bindings, last = statements_of(function)
        if kind_of(last) != "Return" or any(kind_of(each) != "Bind" for each in bindings):
            raise Unsupported("a call, inside an expression, of a function that has statements")
        for param, value in zip(function.params, self.each(args), strict=True):
            self.scalars[identity(param)] = cast(value, scalar_dtype(param.ty))
        for binding in bindings:
            self.scalars[identity(binding.var)] = self.scalar(binding.value)
        return self.scalar(last.value)

    def intrinsic(self, name: str, node: Any) -> Scalar:
        if name in SIGNATURES or name == "if_then_else":
            return apply(name, *self.each(node.args))
        match name:
            case "likely" | "tvm_thread_invariant":
                return self.scalar(node.args[0])
            case "reinterpret":
                return reinterpret(self.scalar(node.args[0]), scalar_dtype(node.ty))
            case "tvm_struct_get" if header := self.headers.get(identity(node.args[0])):
                return cast(header.scalar(node.args[2].value), scalar_dtype(node.ty))
            case "isnullptr" if identity(node.args[0]) in self.pointers:
                return Literal(False, "bool")
            case "fma":
                left, right, added = self.each(node.args)
                return apply("add", apply("multiply", left, right), added)
        raise Unsupported(f"the intrinsic {node.op.name}")


def statements_of(function: Any) -> list[Any]:
    return list(function.body.seq) if kind_of(function.body) == "SeqStmt" else [function.body]


def kind_of(node: Any) -> str:
    return type(node).__name__


def identity(node: Any) -> int:
    return int(node.__chandle__())


def intrinsic_name(node: Any) -> str | None:
    """The name of the built-in that a node calls, without its namespace."""
    return (
        str(node.op.name).partition(".")[2] if kind_of(node) == "Call" and kind_of(node.op) == "Op" else None
    )


def scalar_dtype(declared: Any) -> str:
    name = str(declared.dtype if kind_of(declared) == "PrimType" else declared)
    if name not in DTYPES:
        raise Unsupported(f"the type {name}")
    return name


def converted_like(node: Scalar, other: Scalar) -> Scalar:
    """One integer in the dtype of another."""
    return Literal(node.value, other.dtype) if isinstance(node, Literal) else cast(node, other.dtype)


def as_index(node: Scalar) -> Scalar:
    return converted_like(node, ZERO)


def _sum(left: Scalar, right: Scalar) -> Scalar:
    left, right = as_index(left), as_index(right)
    return right if left == ZERO else left if right == ZERO else apply("add", left, right)
