"""The two operators that call a kernel. The kernel is an attribute of the call."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Final, NoReturn

from ..errors import Stuck
from ..tir.syntax import Buffer, Kernel, Variable
from ..types import FLOATS, TensorType, TupleType, Type
from .attributes import Attribute, Cases, Kind
from .choices import Choices
from .definition import Operand, Operator, Require, Settings
from .drawing import NoCall
from .traits import Traits


class _Tensors(Operand):
    """A tuple of tensors that may be empty."""

    def admits(self, given: Type) -> bool:
        return given == TupleType(()) or super().admits(given)

    def __str__(self) -> str:
        return "a tuple of tensors"


@dataclass(frozen=True)
class _KernelKind(Kind):
    def normalise(self, value: Any) -> Kernel:
        if not isinstance(value, Kernel):
            raise ValueError
        return value

    def draw(self, choices: Choices, rank: int) -> Kernel:
        raise NoCall("kernel calls are not generated")

    def cover(self, cases: Cases) -> Kernel:
        raise NotImplementedError("no theorem ranges over kernels")

    def __str__(self) -> str:
        return "the name of a kernel"


def is_widened(kernel: Kernel, dtypes: Sequence[str]) -> bool:
    """Whether a call passes float64 for a narrower float. It then computes every float as a float64."""
    pairs = zip(kernel.params, dtypes, strict=True)
    return any(given == "float64" and param.dtype != given for param, given in pairs)


def _fits(param: Buffer | Variable, given: TensorType) -> bool:
    rank = len(param.shape) if isinstance(param, Buffer) else 0
    is_wider = given.dtype == "float64" and param.dtype in FLOATS
    return given.rank == rank and (given.dtype == param.dtype or is_wider)


def _after_call(require: Require, kernel: Kernel, arguments: Sequence[Any]) -> list[TensorType]:
    """The types of the arguments once the kernel has run."""
    require("count", len(arguments) == len(kernel.params))
    require("parameters", all(map(_fits, kernel.params, arguments)))
    if not is_widened(kernel, [each.dtype for each in arguments]):
        return list(arguments)
    return [TensorType(each.shape, "float64" if each.dtype in FLOATS else each.dtype) for each in arguments]


def _call_relation(require: Require, attrs: Settings, inputs: TupleType, outputs: TupleType) -> Type:
    return TupleType(_after_call(require, attrs.kernel, inputs.fields + outputs.fields)[len(inputs.fields) :])


def _in_place_relation(require: Require, attrs: Settings, *operands: Any) -> Type:
    values, written, storages, offsets = (each.fields for each in operands)
    after = _after_call(require, attrs.kernel, values)
    require("flags", len(written) == len(values))
    require("places", len(storages) == len(offsets) == len(values))
    require("places", not any(each.rank for each in storages + offsets))
    changed = [after[position] for position in attrs.kernel.written_params]
    return TupleType([*changed, *(TensorType(each.shape, "bool") for each in changed)])


def _needs_interpreter(*_: Any) -> NoReturn:
    raise Stuck("a kernel call is evaluated by interp.kernels.call_kernel")


KERNEL: Final = Attribute("kernel", _KernelKind(), summary="The kernel to run.")
_CONSTRAINTS: Final = {
    "count": "There is one tensor for each of the kernel's parameters.",
    "parameters": "Each tensor has its parameter's rank and dtype, or is float64 in place of another float.",
}

OPERATORS: Final = (
    Operator(
        name="call_tir",
        summary="Runs a kernel on `inputs` and on new buffers of the types of `outputs`, and returns those.",
        operands=(_Tensors("inputs", is_tuple=True), _Tensors("outputs", is_tuple=True)),
        attributes=(KERNEL,),
        constraints=_CONSTRAINTS,
        relation=_call_relation,
        kernel=_needs_interpreter,
        rule="kernels.md",
        may_trap=lambda *_: True,
        traits=Traits(type_only=(1,)),
        listed=False,
    ),
    Operator(
        name="call_tir_inplace",
        summary="Runs a kernel on buffers that may overlap and be partly written, and returns the ones that "
        "it may write: first their elements, then which of those are written.",
        operands=(
            _Tensors("values", is_tuple=True),
            _Tensors("written", ("bool",), is_tuple=True),
            _Tensors("storages", ("int64",), is_tuple=True),
            _Tensors("offsets", ("int64",), is_tuple=True),
        ),
        attributes=(KERNEL,),
        constraints={
            **_CONSTRAINTS,
            "flags": "`written` has a tensor for each value: a scalar, or one of its shape.",
            "places": "`storages` and `offsets` have a scalar for each value.",
        },
        relation=_in_place_relation,
        kernel=_needs_interpreter,
        rule="kernels.md",
        may_trap=lambda *_: True,
        listed=False,
    ),
)
