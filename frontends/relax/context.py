"""What is in scope while one global function is read, and the reading of leaves."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import tvm
from tvm import relax

from ...passes.blocks import Binding
from ...spec.errors import TypeCheckError, Unsupported
from ...spec.operators import OperatorTable, Term
from ...spec.syntax import Expr
from ...spec.types import Type
from .builder import BlockBuilder, Size
from .scalars import read_scalar
from .types import read_dtype, read_type


class DependsOnUnread(Exception):
    """A value comes from something that could not be read, and that has been reported."""


class Context:
    """`values` has, by its id, the term of each variable and named size in scope.

    In place of a term it may hold a Relax function that is read where it is used, or None for a variable
    that could not be read. `function_value` gives the term for a function that is used as a value.
    """

    def __init__(self, module: Any, operators: OperatorTable, function_value: Callable[[Any], Term]) -> None:
        self.module = module
        self.builder = BlockBuilder(operators)
        self.values: dict[int, Any] = {}
        self.function_value = function_value
        # The origins of the tensors that were allocated and have not yet been passed to a call.
        self.unwritten: set[Expr] = set()
        # The ids of the variables that `vm.builtin.check_shape_info` found to be shapes.
        self.checked_shapes: set[int] = set()

    @contextmanager
    def scope(self) -> Iterator[list[Binding]]:
        """A block, whose variables and named sizes end with it."""
        outer = len(self.values)
        try:
            with self.builder.block() as bindings:
                yield bindings
        finally:
            while len(self.values) > outer:
                self.values.popitem()

    def lookup(self, var: Any) -> Any:
        if var.id_ not in self.values:
            kind = "size" if isinstance(var.ty, tvm.ir.PrimType) else "variable"
            message = f"the {kind} {var.name} is used where it is not bound"
            raise TypeCheckError(message, self.builder.span, rule="T-Var")
        if self.values[var.id_] is None:
            raise DependsOnUnread
        return self.values[var.id_]

    def term(self, node: Any) -> Term:
        """The term for anything that may be an argument of a call."""
        builder = self.builder
        if isinstance(node, tvm.ir.Var):
            value = self.lookup(node)
            return value if isinstance(value, Term) else self.function_value(value)
        if isinstance(node, relax.Tuple):
            return builder.pack([self.term(each) for each in node.fields])
        if isinstance(node, relax.ShapeExpr):
            return builder.vector(self.sizes(node))
        if isinstance(node, tvm.ir.StringImm):
            return builder.text(str(node.value))
        if isinstance(node, tvm.ir.GenericConst):
            return self._constant(node.value)
        if isinstance(node, relax.GlobalVar | relax.ExternFunc):
            return self.function_value(node)
        return read_scalar(node, builder, self.term)

    def spread(self, packed: Any) -> list[Term]:
        """The fields of a tuple."""
        if isinstance(packed, relax.Tuple):
            return [self.term(each) for each in packed.fields]
        return self.builder.fields(self.term(packed))

    def external_name(self, callee: Any) -> str | None:
        """The name of a function outside the module, or None if the callee is something else."""
        if isinstance(callee, relax.GlobalVar) and callee.name_hint in self.module:
            callee = self.module[callee.name_hint]
        if isinstance(callee, tvm.ir.StringImm):
            return str(callee.value)
        return str(callee.global_symbol) if isinstance(callee, relax.ExternFunc) else None

    def _constant(self, value: Any) -> Term:
        if isinstance(value, str):
            return self.builder.text(str(value))
        if not isinstance(value, tvm.runtime.Tensor):
            raise Unsupported(f"a constant of the kind {type(value).__name__}")
        dtype = str(read_dtype(value.dtype))
        return self.builder.constant(value.numpy(), dtype)

    def size(self, node: Any) -> Size:
        if isinstance(node, tvm.tirx.IntImm):
            return int(node.value)
        return self.builder.as_size(self.term(node))

    def sizes(self, shape: Any) -> list[Size]:
        """The sizes in an expression whose value is a shape."""
        if isinstance(shape, relax.ShapeExpr):
            return [self.size(each) for each in shape.values]
        return self.builder.elements(self.term(shape))

    def sizes_of_type(self, tensor_type: Any) -> list[Size]:
        if tensor_type.shape is None:
            raise Unsupported("a result whose shape TVM does not infer")
        return self.sizes(tensor_type.shape)

    def type(self, type_: Any) -> Type:
        return read_type(type_)
