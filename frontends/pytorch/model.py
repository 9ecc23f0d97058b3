"""A user's model with its example inputs, as PyTorch runs it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, Final

import numpy as np

from ...spec.errors import InputError, Unsupported
from .inputs import flatten_inputs
from .tensors import from_numpy, import_torch

# The dtypes that are tried for Python's floats and integers, widest first.
_NUMBER_DTYPES: Final = (
    *(("float64", "int64"), ("float32", "int64"), ("float64", "int32"), ("float32", "int32")),
    *(("float16", "int16"), ("float32", "int8"), ("float32", "uint8")),
)


class Model:
    """A module or function with its example inputs. `tensors` has those, then its parameters and buffers."""

    def __init__(self, model: Any, example_inputs: Any) -> None:
        torch = import_torch()
        if not callable(model):
            raise InputError(f"expected a torch.nn.Module or a function, not {type(model).__name__}")
        self.module = model if isinstance(model, torch.nn.Module) else _as_module(model)
        self.parameters = dict(self.module.named_parameters())
        self.state = {**self.parameters, **dict(self.module.named_buffers())}
        self.inputs = flatten_inputs(getattr(model, "forward", model), example_inputs, self.state)
        inputs = {name: value for name, value in self.inputs.leaves if name is not None}
        self.input_names = list(inputs)
        self.originals = {**inputs, **self.state}
        self.tensors = {name: _as_tensor(each, name) for name, each in inputs.items()} | self.state
        if numbers := {name: each for name, each in inputs.items() if type(each) in (int, float)}:
            self.tensors |= self._numbers_as_tensors(numbers)

    def call(self, values: Mapping[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The positional and keyword arguments, with these values for the inputs."""
        leaves = [value if name is None else values[name] for name, value in self.inputs.leaves]
        args, keywords = import_torch().utils._pytree.tree_unflatten(leaves, self.inputs.structure)
        return args, keywords

    def run(self, values: Mapping[str, Any]) -> list[Any]:
        """The flattened results on these inputs, parameters and buffers. The model itself does not change."""
        torch = import_torch()
        # Copies, which the model may change in place.
        copies = {
            name: each if isinstance(each, Real) or name in self.parameters else each.clone()
            for name, each in values.items()
        }
        state = {name: copies[name] for name in self.state}
        with torch.enable_grad(), torch.random.fork_rng(devices=[]):
            returned = torch.func.functional_call(self.module, state, *self.call(copies))
        return [each for each in torch.utils._pytree.tree_leaves(returned) if each is not None]

    def leaves(self) -> dict[str, Any]:
        """A copy of each tensor. Those of the float inputs and parameters require a gradient."""
        wanted = self.differentiable_names()
        return {name: x.detach().clone().requires_grad_(name in wanted) for name, x in self.tensors.items()}

    def differentiable_names(self) -> list[str]:
        return [
            name for name in (*self.input_names, *self.parameters) if self.tensors[name].is_floating_point()
        ]

    def _numbers_as_tensors(self, numbers: Mapping[str, float]) -> dict[str, Any]:
        """Scalar tensors of the widest dtypes with which the model gives what it gives on the numbers.

        No dtype serves every model, because PyTorch promotes a number differently from a tensor.
        """
        torch, expected = import_torch(), self._try_run(numbers)
        for floats, integers in _NUMBER_DTYPES:
            tensors = {
                name: torch.tensor(each, dtype=torch.float64).to(getattr(torch, floats))
                if isinstance(each, float)
                else torch.tensor(each).to(getattr(torch, integers))
                for name, each in numbers.items()
            }
            if expected is None or _are_identical(expected, self._try_run(tensors)):
                return tensors
        raise Unsupported(
            f"no tensor acts in the model as the Python number {', '.join(numbers)} does",
            notes=["  pass a tensor, or make the number a constant of the model"],
        )

    def _try_run(self, replacements: Mapping[str, Any]) -> list[Any] | None:
        try:
            return self.run({**self.leaves(), **replacements})
        except Exception:
            return None


def _are_identical(expected: Sequence[Any], actual: Sequence[Any] | None) -> bool:
    try:
        import_torch().testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
    except (AssertionError, TypeError):
        return False
    return True


def _as_module(function: Any) -> Any:
    methods = {"forward": lambda self, *args, **keywords: function(*args, **keywords)}
    return type("Function", (import_torch().nn.Module,), methods)()


def _as_tensor(value: Any, name: str) -> Any:
    try:
        # A copy, since export would take one tensor that is passed twice for one input.
        is_array = isinstance(value, np.ndarray)
        return from_numpy(value) if is_array else import_torch().as_tensor(value).detach().clone()
    except (TypeError, ValueError, RuntimeError, AttributeError):
        raise InputError(f"the example input {name} is a {type(value).__name__}, not a tensor") from None
