"""TVM's PrimFuncs as kernels.

A block becomes its predicate as an `if`, its axes as lets, and its `init` as an `if` that holds when every
reduction axis is at its start. A matched buffer becomes accesses to its source. Parallel, vectorised and
thread-bound loops run in order, and annotations are dropped.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, reduce
from typing import Any, Final, NamedTuple

from ...spec.errors import LimitError, TypeCheckError, Unsupported
from ...spec.tir.primitives import SIGNATURES, apply, cast, reinterpret
from ...spec.tir.spelling import fresh_name
from ...spec.tir.syntax import (
    Alias,
    Allocate,
    Assert,
    Body,
    Buffer,
    For,
    If,
    Kernel,
    Let,
    Literal,
    Load,
    Scalar,
    Sort,
    Statement,
    Store,
    Variable,
    While,
    walk,
)
from ...spec.types import DTYPES, FLOATS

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
_WITHOUT_EFFECT: Final = ("assume", "prefetch")
_REDUCTION_AXIS: Final = 2
_ZERO, _ONE = Literal(0, "int64"), Literal(1, "int64")


def read_prim_func(function: Any, name: str) -> Kernel:
    """Raises `Unsupported`, naming what our interpreter lacks.

    A function that returns a scalar gets one more parameter: a buffer of rank 0 for the result.
    """
    return _read(_Same(function), name)


class _Same:
    """A key for one TVM object. Passes keep the PrimFuncs that they do not change, so most are read once."""

    def __init__(self, node: Any) -> None:
        self.node = node

    def __hash__(self) -> int:
        return _identity(self.node)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and _identity(self.node) == _identity(other.node)


@lru_cache(maxsize=512)
def _read(function: _Same, name: str) -> Kernel:
    try:
        return _Reader().kernel(function.node, name)
    except (Unsupported, TypeCheckError, LimitError) as error:
        raise Unsupported(f"the kernel {name}: {error.message}") from None
    except RecursionError:
        raise Unsupported(f"the kernel {name} is nested too deep") from None


class _Region(NamedTuple):
    """What a TVM buffer stands for: the part of `buffer` that starts at `starts`, or all of it."""

    buffer: Buffer
    starts: tuple[Scalar, ...] = ()

    def element(self, indices: Sequence[Scalar]) -> Load:
        if self.starts:
            padded = [_ZERO] * (len(self.starts) - len(indices)) + list(indices)
            indices = [_sum(*pair) for pair in zip(self.starts, padded, strict=True)]
        if len(indices) != len(self.buffer.shape):
            raise Unsupported(f"an access to `{self.buffer.name}` with {len(indices)} indices")
        return Load(self.buffer.name, tuple(indices), self.buffer.dtype)


class _Reader:
    def __init__(self) -> None:
        # By the identity of a TVM variable. The function keeps them all alive.
        self.scalars: dict[int, Scalar] = {}
        self.regions: dict[int, _Region] = {}
        self.pointers: dict[int, Buffer] = {}
        self.names: dict[str, None] = {}

    def kernel(self, function: Any, name: str) -> Kernel:
        buffers = [param for param in function.params if _kind(param.ty) == "BufferType"]
        params: dict[int, Buffer | Variable] = {}
        for param in function.params:
            if _kind(param.ty) != "BufferType":
                params[_identity(param)] = self.variable(param)
        sizes = []
        for size in (size for buffer in buffers for size in buffer.ty.shape):
            if _kind(size) == "Var" and _identity(size) not in self.scalars:
                sizes.append(self.variable(size))
        for buffer in buffers:
            params[_identity(buffer)] = declared = self.buffer(buffer)
            self.bind_layout(buffer.ty, _ZERO, _strides(declared.shape), f"`{declared.name}`")
        ordered = [params[_identity(param)] for param in function.params]
        *statements, last = function.body.seq if _kind(function.body) == "SeqStmt" else [function.body]
        if _kind(last) != "Return":
            return Kernel(name, tuple(sizes), tuple(ordered), tuple(self.statement(function.body)))
        body = [each for statement in statements for each in self.statement(statement)]
        value = self.scalar(last.value)
        result = Buffer(self.name("result"), value.dtype, ())
        body.append(Store(Load(result.name, (), value.dtype), value))
        return Kernel(name, tuple(sizes), (*ordered, result), tuple(body))

    def name(self, hint: str) -> str:
        self.names[name := fresh_name(str(hint), self.names)] = None
        return name

    def variable(self, var: Any) -> Variable:
        self.scalars[_identity(var)] = variable = Variable(self.name(var.name), _dtype(var.ty))
        return variable

    def bind(self, var: Any, value: Scalar) -> list[Statement]:
        value = cast(value, _dtype(var.ty))
        if isinstance(value, Variable | Literal):
            self.scalars[_identity(var)] = value
            return []
        return [Let(self.variable(var), value)]

    def buffer(self, var: Any) -> Buffer:
        buffer = Buffer(self.name(var.name), _dtype(var.ty.dtype), self.each(var.ty.shape))
        self.regions[_identity(var)] = _Region(buffer)
        return buffer

    def bind_layout(self, declared: Any, offset: Scalar, strides: Sequence[Scalar], what: str) -> None:
        """Give the variables among a buffer's offset and strides their values."""
        given = [(declared.elem_offset, offset), *zip(declared.strides, strides, strict=False)]
        for node, value in given:
            if _kind(node) == "Var" and _identity(node) not in self.scalars:
                self.scalars[_identity(node)] = cast(value, _dtype(node.ty))
            elif node is not None and _index(self.scalar(node)) != _index(value):
                raise Unsupported(f"{what} is not a compact buffer")

    def scoped(self, read: Callable[[], Iterable[Statement]]) -> Body:
        """What `read` declares is out of scope afterwards, and its names are free again."""
        tables: list[dict[Any, Any]] = [self.scalars, self.regions, self.pointers, self.names]
        lengths = [len(table) for table in tables]
        body = tuple(read())
        for table, length in zip(tables, lengths, strict=True):
            while len(table) > length:
                table.popitem()
        return body

    def body(self, node: Any) -> Body:
        return () if node is None else self.scoped(lambda: self.statement(node))

    def statement(self, node: Any) -> Sequence[Statement]:
        match _kind(node):
            case "For":
                return self.scoped(lambda: self.loop(node))
            case "SBlockRealize":
                return self.realised_block(node)
            case "BufferStore":
                target = self.element(node.buffer, node.indices)
                return [Store(target, cast(self.scalar(node.value), target.dtype))]
            case "SeqStmt":
                return [each for part in node.seq for each in self.statement(part)]
            case "Bind" if _kind(node.var.ty) == "PointerType":
                self.pointers[_identity(node.var)] = self.pointee(node.value)
                return []
            case "Bind":
                return self.bind(node.var, self.scalar(node.value))
            case "IfThenElse":
                return [If(self.test(node.condition), self.body(node.then_case), self.body(node.else_case))]
            case "While":
                return [While(self.test(node.condition), self.body(node.body))]
            case "AllocBuffer":
                return [Allocate(self.buffer(node.buffer))]
            case "DeclBuffer":
                return [self.alias(node.buffer, self.pointee(node.data))]
            case "AssertStmt":
                return [Assert(self.test(node.condition))]
            case "AttrStmt" if node.attr_key in ("thread_extent", "virtual_thread"):
                raise Unsupported("a launch of threads")
            case "AttrStmt":
                return self.statement(node.body)
            case "Evaluate":
                return self.effect(node.value)
        raise Unsupported(f"the statement {_kind(node)}")

    def loop(self, node: Any) -> list[Statement]:
        dtype = _dtype(node.loop_var.ty)
        start, extent = (cast(self.scalar(each), dtype) for each in (node.min, node.extent))
        one = Literal(1, dtype)
        step = one if node.step is None else cast(self.scalar(node.step), dtype)
        if _index(start) == _ZERO and _index(step) == _ONE:
            return [For(self.variable(node.loop_var), extent, self.body(node.body))]
        if any(isinstance(each, Load) for each in walk([start, step])):
            # The body may write what these read, so they are evaluated once, in a scope of their own.
            fixed = [Let(Variable(self.name("bound"), dtype), each) for each in (start, step)]
            inner = self.shifted_loop(node, fixed[0].variable, extent, fixed[1].variable)
            return [If(Literal(True, "bool"), (*fixed, inner))]
        return [self.shifted_loop(node, start, extent, step)]

    def shifted_loop(self, node: Any, start: Scalar, extent: Scalar, step: Scalar) -> For:
        counter = Variable(self.name("count"), extent.dtype)
        distance: Scalar = counter
        if _index(step) != _ONE:
            padded = apply("add", extent, apply("subtract", step, Literal(1, step.dtype)))
            extent, distance = apply("floor_divide", padded, step), apply("multiply", counter, step)
        lets = self.bind(node.loop_var, apply("add", start, distance))
        return For(counter, extent, (*lets, *self.body(node.body)))

    def realised_block(self, node: Any) -> Sequence[Statement]:
        predicate = self.test(node.predicate)
        if predicate == Literal(True, "bool"):
            return self.block(node.block, node.iter_values)
        return [If(predicate, self.scoped(lambda: self.block(node.block, node.iter_values)))]

    def block(self, block: Any, values: Sequence[Any]) -> list[Statement]:
        statements: list[Statement] = []
        at_start: list[Scalar] = []
        for axis, value in zip(block.iter_vars, values, strict=True):
            var = axis.var
            statements += self.bind(var, self.scalar(value))
            if axis.iter_type == _REDUCTION_AXIS:
                current = self.scalar(var)
                at_start.append(apply("equal", current, _like(self.scalar(axis.dom.min), current)))
        statements += [Allocate(self.buffer(each)) for each in block.alloc_buffers]
        for match in block.match_buffers:
            statements += self.match_buffer(match.buffer, match.source)
        if init := self.body(block.init):
            is_first = (
                reduce(lambda a, b: apply("and", a, b), at_start) if at_start else Literal(True, "bool")
            )
            statements.append(If(is_first, init))
        return [*statements, *self.statement(block.body)]

    def match_buffer(self, var: Any, source: Any) -> list[Statement]:
        region, declared = self.region(source.source), var.ty
        if _dtype(declared.dtype) != region.buffer.dtype:
            raise Unsupported(f"`{var.name}` matches a buffer of another dtype")
        statements: list[Statement] = []
        starts: list[Scalar] = []
        for start in region.element([self.scalar(span.min) for span in source.region]).indices:
            if any(isinstance(each, Load) for each in walk([start])):
                statements.append(let := Let(Variable(self.name("start"), start.dtype), start))
                start = let.variable
            starts.append(start)
        for size, span in zip(list(declared.shape)[::-1], list(source.region)[::-1], strict=False):
            if _kind(size) == "Var" and _identity(size) not in self.scalars:
                statements += self.bind(size, self.scalar(span.extent))
        self.regions[_identity(var)] = _Region(region.buffer, tuple(starts))
        return statements

    def alias(self, var: Any, source: Buffer) -> Alias:
        offset = self.scalar(var.ty.elem_offset)
        buffer = self.buffer(var)
        if buffer.dtype != source.dtype:
            raise Unsupported(f"`{buffer.name}` is an alias of a buffer of another dtype")
        self.bind_layout(var.ty, offset, _strides(buffer.shape), f"`{buffer.name}`")
        # The offset counts from the data pointer, which an alias shares with its source.
        self.pointers[_identity(var)] = source
        return Alias(buffer, source.name, offset)

    def pointee(self, pointer: Any) -> Buffer:
        """The buffer that starts where a data pointer points."""
        if _kind(pointer) == "Var" and _identity(pointer) in self.pointers:
            return self.pointers[_identity(pointer)]
        if _intrinsic(pointer) != "buffer_data":
            raise Unsupported("a pointer that is not the data of a buffer")
        (var,) = pointer.args
        return self.pointers.get(_identity(var)) or self.region(var).buffer

    def region(self, var: Any) -> _Region:
        if _identity(var) not in self.regions:
            raise Unsupported(f"the buffer `{var.name}` is not declared")
        return self.regions[_identity(var)]

    def element(self, var: Any, indices: Iterable[Any]) -> Load:
        return self.region(var).element(self.each(indices))

    def effect(self, node: Any) -> list[Statement]:
        if _kind(node) == "IntImm" or _intrinsic(node) in _WITHOUT_EFFECT:
            return []
        if _intrinsic(node) == "tvm_call_packed":
            return [self.packed_call(str(node.args[0].value), list(node.args)[1:])]
        return [Let(Variable(self.name("unused"), (value := self.scalar(node)).dtype), value)]

    def packed_call(self, callee: str, args: Sequence[Any]) -> Sort:
        if callee not in ("tvm.contrib.sort.sort", "tvm.contrib.sort.argsort", "tvm.contrib.sort.topk"):
            raise Unsupported(f"a call of the packed function {callee}")
        source, *outputs = (self.packed_array(arg) for arg in args if _kind(arg) == "Call")
        options = args[1 + len(outputs) :]
        if any(_kind(each) not in ("IntImm", "StringImm") for each in options[-3:]):
            raise Unsupported(f"a call of {callee} with options that are not constants")
        if callee.endswith("topk"):
            axis, returned, ascending = (each.value for each in options[-3:])
        else:
            (axis, ascending), returned = (
                (e.value for e in options),
                "indices" if "arg" in callee else "values",
            )
        values = outputs[0].name if returned != "indices" else None
        indices = outputs[-1].name if returned != "values" else None
        if not -len(source.shape) <= axis < len(source.shape):
            raise Unsupported(f"a call of {callee} along the axis {axis}")
        return Sort(source.name, axis % len(source.shape), not ascending, values, indices)

    def packed_array(self, node: Any) -> Buffer:
        if _intrinsic(node) != "tvm_stack_make_array":
            raise Unsupported("a packed argument that is not a buffer")
        buffer, shape = self.pointee(node.args[0]), self.each(node.args[1].args)
        if list(map(_index, shape)) != list(map(_index, buffer.shape)):
            raise Unsupported(f"`{buffer.name}` is packed with a shape other than its own")
        return buffer

    def each(self, nodes: Iterable[Any]) -> tuple[Scalar, ...]:
        return tuple([self.scalar(node) for node in nodes])

    def test(self, node: Any) -> Scalar:
        return cast(self.scalar(node), "bool")

    def scalar(self, node: Any) -> Scalar:
        kind = _kind(node)
        if kind == "Var":
            if (known := self.scalars.get(_identity(node))) is None:
                raise Unsupported(f"the variable `{node.name}` is not bound to a scalar")
            return known
        if kind in _BINARY:
            left, right = self.scalar(node.a), self.scalar(node.b)
            return apply(_BINARY[kind], left, _like(right, left) if "Shift" in kind else right)
        match kind:
            case "IntImm" | "FloatImm":
                dtype = _dtype(node.ty)
                return Literal(
                    (float if dtype in FLOATS else bool if dtype == "bool" else int)(node.value), dtype
                )
            case "TensorLoad":
                return self.element(node.source, node.indices)
            case "Cast":
                return cast(self.scalar(node.value), _dtype(node.ty))
            case "Not" | "BitwiseNot":
                return apply(_UNARY[kind], self.scalar(node.a))
            case "Select":
                return apply("select", *self.each((node.condition, node.true_value, node.false_value)))
            case "Let":
                self.scalars[_identity(node.var)] = self.scalar(node.value)
                return self.scalar(node.body)
            case "Call" if name := _intrinsic(node):
                return self.intrinsic(_RENAMED_INTRINSICS.get(name, name), node)
        raise Unsupported("a call of another function" if kind == "Call" else f"the expression {kind}")

    def intrinsic(self, name: str, node: Any) -> Scalar:
        if name in SIGNATURES or name == "if_then_else":
            return apply(name, *self.each(node.args))
        match name:
            case "likely":
                return self.scalar(node.args[0])
            case "reinterpret":
                return reinterpret(self.scalar(node.args[0]), _dtype(node.ty))
            case "fma":
                left, right, added = self.each(node.args)
                return apply("add", apply("multiply", left, right), added)
        raise Unsupported(f"the intrinsic {node.op.name}")


def _kind(node: Any) -> str:
    return type(node).__name__


def _identity(node: Any) -> int:
    return int(node.__chandle__())


def _intrinsic(node: Any) -> str | None:
    """The name of the built-in that a node calls, without its namespace."""
    return str(node.op.name).partition(".")[2] if _kind(node) == "Call" and _kind(node.op) == "Op" else None


def _dtype(declared: Any) -> str:
    name = str(declared.dtype if _kind(declared) == "PrimType" else declared)
    if name not in DTYPES:
        raise Unsupported(f"the type {name}")
    return name


def _like(node: Scalar, other: Scalar) -> Scalar:
    return Literal(node.value, other.dtype) if isinstance(node, Literal) else cast(node, other.dtype)


def _index(node: Scalar) -> Scalar:
    return _like(node, _ZERO)


def _sum(left: Scalar, right: Scalar) -> Scalar:
    left, right = _index(left), _index(right)
    return right if left == _ZERO else left if right == _ZERO else apply("add", left, right)


def _strides(shape: Sequence[Scalar]) -> list[Scalar]:
    """The strides of a compact buffer."""
    strides: list[Scalar] = [_ONE]
    for size in map(_index, shape[:0:-1]):
        last = strides[-1]
        if isinstance(size, Literal) and isinstance(last, Literal):
            strides.append(Literal(size.value * last.value, "int64"))
        else:
            strides.append(size if last == _ONE else apply("multiply", size, last))
    return strides[::-1]
