"""What the writer makes, as TVMScript.

TVM's own printer hides tensors in a block of metadata, and drops the names of bindings that give `()`, so
that its parser often cannot read what it printed.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import tvm
from tvm import relax

from ....frontends.relax.attributes import field_names
from ....spec.trampoline import Step, run
from ....spec.types import Tensor


def listing(module: Any) -> str:
    printer = _Printer()
    for name, function in sorted(module.functions.items(), key=lambda each: each[0].name_hint):
        is_private = "global_symbol" not in function.attrs
        run(printer.function(name.name_hint, function, 1, ["private=True"] * is_private))
    return "\n".join([*printer.lines, ""])


def array(tensor: Tensor) -> str:
    """A Python expression."""
    if not tensor.size:
        return f'np.zeros({tensor.shape}, "{tensor.dtype}")'
    return f'np.array({_numbers(tensor)}, "{tensor.dtype}")'


def _numbers(tensor: Tensor) -> str:
    shortest = np.array([float(str(each)) for each in tensor.flat]) if tensor.dtype.kind == "f" else tensor
    return _with_names(str(shortest.reshape(tensor.shape).tolist()))


def python_tuple(items: Iterable[str]) -> str:
    listed = list(items)
    return f"({', '.join(listed)}{',' * (len(listed) == 1)})"


def _with_names(numbers: str) -> str:
    return re.sub(r"\b(nan|inf)\b", r"np.\1", numbers)


class _Printer:
    def __init__(self) -> None:
        self.lines = ["@I.ir_module", "class Module:"]

    def line(self, depth: int, text: str) -> None:
        self.lines.append("    " * depth + text)

    def function(self, name: str, node: Any, depth: int, settings: list[str]) -> Step[None]:
        given = ", ".join(settings + ["pure=False"] * (not node.is_pure))
        params = ", ".join(f"{each.name}: {_type(each.ty)}" for each in node.params)
        self.line(depth, f"@R.function({given})" if given else "@R.function")
        self.line(depth, f"def {name}({params}) -> {_type(node.ret_ty)}:")
        yield self.sequence(node.body, depth + 1, "return")

    def sequence(self, node: Any, depth: int, ending: str) -> Step[None]:
        for block in node.blocks:
            is_dataflow = isinstance(block, relax.DataflowBlock)
            if is_dataflow:
                self.line(depth, "with R.dataflow():")
            for binding in block.bindings:
                yield self.binding(binding.var.name, binding.value, depth + is_dataflow)
            outputs = [
                each.var.name for each in block.bindings if not isinstance(each.var, relax.DataflowVar)
            ]
            if is_dataflow and outputs:
                self.line(depth + 1, f"R.output({', '.join(outputs)})")
        self.line(depth, f"{ending} {_expression(node.body)}")

    def binding(self, name: str, node: Any, depth: int) -> Step[None]:
        if isinstance(node, relax.Function):
            yield self.function(name, node, depth, [])
        elif isinstance(node, relax.If):
            for head, branch in (
                (f"if {_expression(node.cond)}", node.true_branch),
                ("else", node.false_branch),
            ):
                self.line(depth, f"{head}:")
                yield self.sequence(branch, depth + 1, f"{name} =")
        else:
            self.line(depth, f"{name} = {_expression(node)}")


def _type(type_: Any) -> str:
    if isinstance(type_, relax.TensorType):
        return f'R.Tensor({tuple(map(int, type_.shape.values))}, "{type_.dtype.dtype}")'
    if isinstance(type_, relax.TupleType):
        return f"R.Tuple({', '.join(map(_type, type_.fields))})"
    if isinstance(type_, relax.FuncType):
        return f"R.Callable({python_tuple(map(_type, type_.params))}, {_type(type_.ret)}, {type_.purity})"
    return "R.Any"


def _expression(node: Any) -> str:
    if isinstance(node, relax.Var):
        return str(node.name)
    if isinstance(node, relax.GlobalVar):
        return f"Module.{node.name_hint}"
    if isinstance(node, tvm.ir.GenericConst):
        tensor = node.value.numpy()
        return f'R.const({_numbers(tensor) if tensor.size else array(tensor)}, "{tensor.dtype}")'
    if isinstance(node, relax.Tuple):
        return python_tuple(map(_expression, node.fields)) if node.fields else "R.tuple()"
    if isinstance(node, relax.TupleGetItem):
        return f"{_expression(node.tuple_value)}[{node.index}]"
    if isinstance(node, relax.ShapeExpr):
        return f"R.shape({list(map(int, node.values))})"
    if isinstance(node, relax.Call):
        return _call(node)
    return f"T.{node.ty.dtype}({_with_names(repr(node.value))})"


def _call(node: Any) -> str:
    callee, args = node.op, list(map(_expression, node.args))
    if isinstance(callee, relax.ExternFunc):
        args = [f'"{callee.global_symbol}"', *args, f"ty_args={_type(node.ty)}"]
        return f"R.call_packed({', '.join(args)})"
    if not isinstance(callee, tvm.ir.Op):
        return f"{_expression(callee)}({', '.join(args)})"
    names = () if node.attrs is None else field_names(node.attrs.__class__)
    args += (f"{name}={_attribute(getattr(node.attrs, name))}" for name in names)
    return f"R{callee.name.removeprefix('relax')}({', '.join(args)})"


def _attribute(value: Any) -> str:
    if isinstance(value, tvm.tirx.IndexMap):
        sources = ", ".join(str(each.name) for each in value.initial_indices)
        return f"lambda {sources}: {python_tuple(each.script() for each in value.final_indices)}"
    if isinstance(value, tvm.ir.Array):
        return f"[{', '.join(map(_attribute, value))}]"
    value = getattr(value, "value", value)
    return _with_names(repr(str(value) if isinstance(value, str) else value))
