"""Relay text as TVM's own parser reads it, which is less than TVM prints."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Final

import numpy as np

from ....spec.errors import TypeCheckError, Unsupported
from ....spec.module import Module
from ....spec.syntax import Expr, Function, OpCall, Var, walk
from ....spec.text import Printer
from ....spec.types import (
    DTYPES,
    DataType,
    FunctionType,
    RefType,
    Tensor,
    TensorType,
    TupleType,
    Type,
    subtypes,
)

# Operators that do not declare their class of attributes, which a call must then name.
_ATTRIBUTE_CLASSES: Final = {
    "collapse_sum_to": "InitOpAttrs",
    "cumsum": "ScanopAttrs",
    "scatter_nd": "ScatterNDAttrs",
    "annotation.cast_hint": "CastHintAttrs",
    "cumprod": "ScanopAttrs",
    "dft": "DFTAttrs",
    "dyn.expand_dims": "DynExpandDimsAttrs",
    "scatter_elements": "ScatterElementsAttrs",
    "stft": "StftAttrs",
    "trilu": "TriluAttrs",
    "unique": "UniqueAttrs",
}

# Attributes that TVM's parser wants spelt out, even if they are None or an operand stands for them.
_ALWAYS_GIVEN: Final[Mapping[str, Mapping[str, Any]]] = {
    **{name: {"units": None} for name in ("nn.dense", "nn.matmul", "qnn.dense")},
    **{name: {"axes": None} for name in ("slice_like", "transpose")},
    "strided_slice": {"axes": None, "strides": (1,)},
    **{f"dyn.{name}": {"shape": None} for name in ("broadcast_to", "full", "ones", "zeros")},
    "dyn.nn.pad": {"pad_width": ()},
    "dyn.nn.upsampling": dict.fromkeys(("scale_h", "scale_w"), 0.0),
    "dyn.nn.upsampling3d": dict.fromkeys(("scale_d", "scale_h", "scale_w"), 0.0),
    "dyn.reshape": {"newshape": ()},
    "dyn.strided_slice": dict.fromkeys(("begin", "end", "strides", "axes")),
    "dyn.tile": {"reps": None},
    "dyn.topk": {"k": None},
    "nn.l2_normalize": {"axis": None},
    "qnn.dequantize": {"out_dtype": "float32"},
}

# Calls of these cannot be written at all without objects in the metadata.
UNWRITABLE: Final = frozenset({"arange", "dyn.arange", "nn.avg_pool2d_grad"})

# The parser moved in TVM 0.12.
_READ: Final = 'mod = (relay if hasattr(relay, "fromtext") else tvm.parser).fromtext(PROGRAM)'

_READ_WITH_REFERENCE_TYPES: Final = f"""\
# TVM's parser takes Ref[T] for a data type. Parse without inference, and put the real type in its place.
import json
@tvm.instrument.pass_instrument
class NoPasses:
    should_run = lambda *_: False
with tvm.transform.PassContext(instruments=[NoPasses()]):
    {_READ}
graph = json.loads(tvm.ir.save_json(mod))
part = lambda node, name: graph["nodes"][int(node["attrs"][name])]
for node in graph["nodes"]:
    if node["type_key"] == "TypeCall" and part(part(node, "func"), "name_hint")["repr_str"] == "Ref":
        node["type_key"], node["attrs"]["value"] = "relay.RefType", str(part(node, "args")["data"][0])
mod = relay.transform.InferType()(tvm.ir.load_json(json.dumps(graph)))"""


def reading_code(program: str) -> str:
    """Python for TVM's environment, which makes the typed `mod` from `PROGRAM`, a text in this dialect."""
    return _READ_WITH_REFERENCE_TYPES if "Ref[" in program else _READ


def for_tvm(module: Module) -> str:
    """Raises `Unsupported` for what the dialect cannot say."""
    return _TvmPrinter(module).text()


def without_boolean_sums(gradient: Module) -> Module:
    """TVM keeps an adjoint for a bool too, and sums it with `add`, which here takes only numbers."""
    add = gradient.operators["add"]
    lenient = replace(add, operands=tuple(replace(operand, dtypes=DTYPES) for operand in add.operands))
    try:
        type_of = replace(gradient, operators=gradient.operators.extend(lenient)).typing.type_of
    except TypeCheckError:
        return gradient

    def translate(function: Function) -> Function:
        new: dict[Expr, Expr] = {}
        for node in walk(function):
            children = tuple(new[child] for child in node.children())
            is_sum = isinstance(node, OpCall) and node.op == "add" and _is_boolean(type_of(node))
            new[node] = OpCall("logical_or", children) if is_sum else node.with_children(children)
        return function.with_children([new[function.body]])

    return gradient.with_functions({name: translate(each) for name, each in gradient.functions.items()})


class _TvmPrinter(Printer):
    match_brackets = ("(", ")")

    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self._type_of = module.typing.type_of
        self._parameters = {param for function in _functions(module) for param in function.params}
        self._operators = module.operators
        self._graph_names = 0

    def format_variable(self, var: Var) -> str:
        name = re.sub(r"[^A-Za-z0-9_]", "_", var.name)
        return name if name[:1].isalpha() else f"v{name}"

    def annotation(self, var: Var) -> Type | None:
        """TVM's inference is weaker than ours on parameters and on constructors without fields."""
        inferred = self._type_of(var)
        is_needed = var in self._parameters or any(isinstance(each, DataType) for each in subtypes(inferred))
        return inferred if is_needed else var.annotation

    def result_type(self, function: Function) -> Type:
        signature = self._type_of(function)
        assert isinstance(signature, FunctionType)
        return signature.result

    def format_type(self, given: Type) -> str:
        parts = [self.format_type(part) for part in given.parts]
        match given:
            case RefType():
                return f"Ref[{parts[0]}]"
            case FunctionType():
                return f"fn ({', '.join(parts[:-1])}) -> {parts[-1]}"
            case TupleType():
                return f"({parts[0]},)" if len(parts) == 1 else f"({', '.join(parts)})"
            case DataType():
                return f"{given.name}[{', '.join(parts)}]"
            case _:
                return str(given)

    def format_scalar(self, tensor: Tensor) -> str | None:
        if tensor.dtype.kind == "f" and not tensor.ndim and not _is_ordinary(tensor):
            return None
        return super().format_scalar(tensor)

    def format_attribute(self, value: Any) -> str:
        if not isinstance(value, float):
            return super().format_attribute(value)
        if not math.isfinite(value):
            raise Unsupported("TVM's parser has no way to write an attribute that is infinite or NaN")
        return f"{value!r}f64"

    def format_operator_call(self, call: OpCall, operands: list[str]) -> str:
        if call.op in UNWRITABLE:
            raise Unsupported(f"TVM's parser has no way to write a call of {call.op}")
        operator = self._operators[call.op]
        # For these, TVM's parser lacks many of the defaults that its Python functions have.
        given = vars(operator.settings(call.attrs)) if operator.specialised else call.attrs
        attrs = {name: value for name, value in given.items() if value is not None}
        attrs = {**_ALWAYS_GIVEN.get(call.op, {}), **attrs}
        if call.op in _ATTRIBUTE_CLASSES:
            attrs["attrs_type_key"] = f"relay.attrs.{_ATTRIBUTE_CLASSES[call.op]}"
        return f"{call.op}({', '.join(operands + self.format_attributes(attrs))})"

    def format_projection(self, operand: str, index: int) -> str:
        """Only a name or a bracket may stand before a projection."""
        return f"{operand}.{index}" if re.fullmatch(r"%[A-Za-z]\w*", operand) else f"({operand}).{index}"

    def graph_name(self) -> str:
        """To TVM a graph name holds for the whole text."""
        self._graph_names += 1
        return f"%{self._graph_names - 1}"


def _is_boolean(given: Type) -> bool:
    return isinstance(given, TensorType) and given.dtype == "bool"


def _functions(module: Module) -> list[Function]:
    nodes = (node for function in module.functions.values() for node in walk(function))
    return [node for node in nodes if isinstance(node, Function)]


def _is_ordinary(scalar: Tensor) -> bool:
    """TVM's literals refuse NaN and the ends of the range."""
    limits = np.finfo(scalar.dtype)
    return bool(scalar == 0 or limits.smallest_normal < abs(scalar) < limits.max)
