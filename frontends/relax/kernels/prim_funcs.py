"""TVM's PrimFuncs as kernels.

A block becomes its predicate as an `if`, its axes as lets, and its `init` as an `if` that holds when every
reduction axis is at its start. A matched buffer becomes accesses to its source. Parallel, vectorised and
thread-bound loops run in order, and annotations are dropped.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial, reduce
from typing import Any, Final, NoReturn

from ....spec.errors import LimitError, TypeCheckError, Unsupported
from ....spec.tir.primitives import apply, cast
from ....spec.tir.syntax import (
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
from .headers import SCALAR_FIELDS, Header, is_handle
from .scalars import (
    ONE,
    ZERO,
    Region,
    ScalarReader,
    as_index,
    converted_like,
    identity,
    intrinsic_name,
    kind_of,
    scalar_dtype,
    statements_of,
)

_WITHOUT_EFFECT: Final = ("assume", "prefetch")
_REDUCTION_AXIS: Final = 2
_SORT_PREFIXES: Final = "tvm.contrib.sort.argsort_nms"


def read_prim_func(module: Any, name: str) -> Kernel:
    """Raises `Unsupported`, naming what our interpreter lacks.

    A function that returns a scalar gets one more parameter: a buffer of rank 0 for the result.
    """
    try:
        return _read_alone(_Same(module[name]), name)
    except _CallsAnother:
        return _read(module[name], name, lambda callee: _prim_func(module, callee))


def _prim_func(module: Any, callee: Any) -> Any:
    if kind_of(callee) != "GlobalVar" or callee not in module or kind_of(module[callee]) != "PrimFunc":
        raise Unsupported("a call of something that is not a PrimFunc of the module")
    return module[callee]


class _CallsAnother(Exception):
    """The kernel depends on the rest of its module."""


def _no_callee(callee: Any) -> NoReturn:
    raise _CallsAnother


class _Same:
    """A key for one TVM object. Passes keep the PrimFuncs that they do not change, so most are read once."""

    def __init__(self, node: Any) -> None:
        self.node = node

    def __hash__(self) -> int:
        return identity(self.node)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and identity(self.node) == identity(other.node)


@lru_cache(maxsize=512)
def _read_alone(function: _Same, name: str) -> Kernel:
    return _read(function.node, name, _no_callee)


def _read(function: Any, name: str, callee: Callable[[Any], Any]) -> Kernel:
    try:
        return _Reader(callee).kernel(function, name)
    except (Unsupported, TypeCheckError, LimitError) as error:
        raise Unsupported(f"the kernel {name}: {error.message}") from None
    except RecursionError:
        raise Unsupported(f"the kernel {name} is nested too deep") from None


class _Reader(ScalarReader):
    def kernel(self, function: Any, name: str) -> Kernel:
        buffers = [param for param in function.params if kind_of(param.ty) == "BufferType"]
        params: dict[int, Sequence[Buffer | Variable]] = {}
        sizes: list[Variable] = []
        for param in function.params:
            if is_handle(param):
                sizes.append(Variable(self.name("rank"), "int64"))
                params[identity(param)] = self.header(param, sizes[-1])
            elif kind_of(param.ty) != "BufferType":
                params[identity(param)] = [self.variable(param)]
        for size in (size for buffer in buffers for size in buffer.ty.shape):
            if kind_of(size) == "Var" and identity(size) not in self.scalars:
                sizes.append(self.variable(size))
        for buffer in buffers:
            params[identity(buffer)] = [declared := self.buffer(buffer)]
            self.bind_layout(buffer.ty, ZERO, _strides(declared.shape), f"`{declared.name}`")
        ordered = [each for param in function.params for each in params[identity(param)]]
        *statements, last = statements_of(function)
        if not _returns(last):
            return Kernel(name, tuple(sizes), tuple(ordered), tuple(self.statement(function.body)))
        body = [each for statement in statements for each in self.statement(statement)]
        result = Buffer(self.name("result"), scalar_dtype(function.ret_type), ())
        body += self.returned(last, result)
        return Kernel(name, tuple(sizes), (*ordered, result), tuple(body))

    def returned(self, node: Any, result: Buffer) -> list[Statement]:
        """A statement that ends in a return on every path, with stores to `result` in place of those."""
        if kind_of(node) == "Return":
            return [Store(Load(result.name, (), result.dtype), cast(self.scalar(node.value), result.dtype))]
        if kind_of(node) == "SeqStmt":
            *earlier, last = node.seq
            return [
                *(each for part in earlier for each in self.statement(part)),
                *self.returned(last, result),
            ]
        branches = (
            self.scoped(partial(self.returned, each, result)) for each in (node.then_case, node.else_case)
        )
        return [If(self.test(node.condition), *branches)]

    def header(self, handle: Any, rank: Variable) -> Header:
        lengths: dict[str, Scalar] = {
            "fields": Literal(SCALAR_FIELDS, "int64"),
            "shape": rank,
            "strides": rank,
        }
        header = Header(*(Buffer(self.name(name), "int64", (length,)) for name, length in lengths.items()))
        self.headers[identity(handle)] = header
        return header

    def bind(self, var: Any, value: Scalar) -> list[Statement]:
        value = cast(value, scalar_dtype(var.ty))
        if isinstance(value, Variable | Literal):
            self.scalars[identity(var)] = value
            return []
        return [Let(self.variable(var), value)]

    def buffer(self, var: Any) -> Buffer:
        buffer = Buffer(self.name(var.name), scalar_dtype(var.ty.dtype), self.each(var.ty.shape))
        self.regions[identity(var)] = Region(buffer)
        return buffer

    def bind_layout(self, declared: Any, offset: Scalar, strides: Sequence[Scalar], what: str) -> None:
        """Give the variables among a buffer's offset and strides their values."""
        given = [(declared.elem_offset, offset), *zip(declared.strides, strides, strict=False)]
        for node, value in given:
            if kind_of(node) == "Var" and identity(node) not in self.scalars:
                self.scalars[identity(node)] = cast(value, scalar_dtype(node.ty))
            elif node is not None and as_index(self.scalar(node)) != as_index(value):
                raise Unsupported(f"{what} is not a compact buffer")

    def body(self, node: Any) -> Body:
        return () if node is None else self.scoped(lambda: self.statement(node))

    def statement(self, node: Any) -> Sequence[Statement]:
        match kind_of(node):
            case "For":
                return self.scoped(lambda: self.loop(node))
            case "SBlockRealize":
                return self.realised_block(node)
            case "BufferStore":
                target = self.element(node.buffer, node.indices)
                return [Store(target, cast(self.scalar(node.value), target.dtype))]
            case "SeqStmt":
                return [each for part in node.seq for each in self.statement(part)]
            case "Bind" if kind_of(node.var.ty) == "PointerType":
                self.pointers[identity(node.var)] = self.pointee(node.value)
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
        raise Unsupported(f"the statement {kind_of(node)}")

    def loop(self, node: Any) -> list[Statement]:
        dtype = scalar_dtype(node.loop_var.ty)
        start, extent = (cast(self.scalar(each), dtype) for each in (node.min, node.extent))
        one = Literal(1, dtype)
        step = one if node.step is None else cast(self.scalar(node.step), dtype)
        if as_index(start) == ZERO and as_index(step) == ONE:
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
        if as_index(step) != ONE:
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
                at_start.append(apply("equal", current, converted_like(self.scalar(axis.dom.min), current)))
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
        if scalar_dtype(declared.dtype) != region.buffer.dtype:
            raise Unsupported(f"`{var.name}` matches a buffer of another dtype")
        statements: list[Statement] = []
        starts: list[Scalar] = []
        for start in region.element([self.scalar(span.min) for span in source.region]).indices:
            if any(isinstance(each, Load) for each in walk([start])):
                statements.append(let := Let(Variable(self.name("start"), start.dtype), start))
                start = let.variable
            starts.append(start)
        for size, span in zip(list(declared.shape)[::-1], list(source.region)[::-1], strict=False):
            if kind_of(size) == "Var" and identity(size) not in self.scalars:
                statements += self.bind(size, self.scalar(span.extent))
        self.regions[identity(var)] = Region(region.buffer, tuple(starts))
        return statements

    def alias(self, var: Any, source: Buffer) -> Alias:
        offset = self.scalar(var.ty.elem_offset)
        buffer = self.buffer(var)
        if buffer.dtype != source.dtype:
            raise Unsupported(f"`{buffer.name}` is an alias of a buffer of another dtype")
        self.bind_layout(var.ty, offset, _strides(buffer.shape), f"`{buffer.name}`")
        # The offset counts from the data pointer, which an alias shares with its source.
        self.pointers[identity(var)] = source
        return Alias(buffer, source.name, offset)

    def pointee(self, pointer: Any) -> Buffer:
        """The buffer that starts where a data pointer points."""
        if kind_of(pointer) == "Var" and identity(pointer) in self.pointers:
            return self.pointers[identity(pointer)]
        if intrinsic_name(pointer) == "tvm_struct_get" and identity(pointer.args[0]) in self.headers:
            return self.headers[identity(pointer.args[0])].array(pointer.args[2].value)
        if intrinsic_name(pointer) != "buffer_data":
            raise Unsupported("a pointer that is not the data of a buffer")
        (var,) = pointer.args
        if self.region(var).starts:
            raise Unsupported("the data pointer of a matched buffer")
        return self.pointers.get(identity(var)) or self.region(var).buffer

    def effect(self, node: Any) -> list[Statement]:
        if kind_of(node) == "IntImm" or intrinsic_name(node) in _WITHOUT_EFFECT:
            return []
        if intrinsic_name(node) == "tvm_call_packed":
            callee, args = str(node.args[0].value), list(node.args)[1:]
            return (
                self.sorted_prefixes(*args) if callee == _SORT_PREFIXES else [self.packed_call(callee, args)]
            )
        if kind_of(node) == "Call" and intrinsic_name(node) is None:
            body = self.scoped(lambda: self.inlined_call(self.callee(node.op), node.args))
            return [If(Literal(True, "bool"), body)]
        return [Let(Variable(self.name("unused"), (value := self.scalar(node)).dtype), value)]

    def inlined_call(self, function: Any, args: Sequence[Any]) -> list[Statement]:
        statements: list[Statement] = []
        buffers = []
        for param, arg in zip(function.params, args, strict=True):
            if kind_of(param.ty) == "BufferType":
                buffers.append((param, arg))
            elif kind_of(param.ty) == "PointerType":
                self.pointers[identity(param)] = self.pointee(arg)
            else:
                statements += self.bind(param, self.scalar(arg))
        for param, arg in buffers:
            is_whole = kind_of(arg.ty) == "BufferType" and not self.region(arg).starts
            source = self.region(arg).buffer if is_whole else self.pointee(arg)
            for size, given in zip(param.ty.shape, source.shape, strict=False):
                if kind_of(size) == "Var" and identity(size) not in self.scalars:
                    statements += self.bind(size, given)
            statements.append(self.alias(param, source))
        return [*statements, *self.statement(function.body)]

    def packed_call(self, callee: str, args: Sequence[Any]) -> Sort:
        if callee not in ("tvm.contrib.sort.sort", "tvm.contrib.sort.argsort", "tvm.contrib.sort.topk"):
            raise Unsupported(f"a call of the packed function {callee}")
        source, *outputs = (self.packed_array(arg) for arg in args if kind_of(arg) == "Call")
        options = args[1 + len(outputs) :]
        if any(kind_of(each) not in ("IntImm", "StringImm") for each in options[-3:]):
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

    def sorted_prefixes(self, *args: Any) -> list[Statement]:
        """Sorts the first `counts[i]` scores of row `i`, greatest first. The rest count as -inf."""
        (scores, counts, order), options = map(self.packed_array, args[:3]), args[3:]
        if len(scores.shape) != 2 or [getattr(each, "value", None) for each in options] != [1, False]:
            raise Unsupported(f"a call of {_SORT_PREFIXES} that does not sort rows in descending order")
        masked = Buffer(self.name("masked"), scores.dtype, scores.shape)
        at = row, column = tuple(Variable(self.name("at"), size.dtype) for size in scores.shape)
        counted = apply("less", as_index(column), as_index(Load(counts.name, (row,), counts.dtype)))
        value = apply(
            "if_then_else", counted, Load(scores.name, at, scores.dtype), Literal(-math.inf, scores.dtype)
        )
        copy = For(
            row,
            scores.shape[0],
            (For(column, scores.shape[1], (Store(Load(masked.name, at, masked.dtype), value),)),),
        )
        return [Allocate(masked), copy, Sort(masked.name, 1, True, None, order.name)]

    def packed_array(self, node: Any) -> Buffer:
        if intrinsic_name(node) != "tvm_stack_make_array":
            raise Unsupported("a packed argument that is not a buffer")
        buffer, shape = self.pointee(node.args[0]), self.each(node.args[1].args)
        if list(map(as_index, shape)) != list(map(as_index, buffer.shape)):
            raise Unsupported(f"`{buffer.name}` is packed with a shape other than its own")
        return buffer


def _returns(node: Any) -> bool:
    """Whether every path through a statement ends in a return."""
    if kind_of(node) == "IfThenElse":
        return _returns(node.then_case) and _returns(node.else_case)
    return _returns(node.seq[-1]) if kind_of(node) == "SeqStmt" else kind_of(node) == "Return"


def _strides(shape: Sequence[Scalar]) -> list[Scalar]:
    """The strides of a compact buffer."""
    strides: list[Scalar] = [ONE]
    for size in map(as_index, shape[:0:-1]):
        last = strides[-1]
        if isinstance(size, Literal) and isinstance(last, Literal):
            strides.append(Literal(size.value * last.value, "int64"))
        else:
            strides.append(size if last == ONE else apply("multiply", size, last))
    return strides[::-1]
