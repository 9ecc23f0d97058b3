"""`from_torch`: a model through `torch.export` to a module."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...spec.errors import InputError, Unsupported
from ...spec.module import MAIN, Module
from ...spec.operators import Term
from ...spec.syntax import Function, Var
from ...spec.types import Tensor
from .converter import Refusal
from .graph import CONVERTERS, Translation, is_understood, operator_name, tensor_type, to_numpy


class Imported(NamedTuple):
    """`arguments` has a value for each parameter of @main, in order and by name."""

    module: Module
    arguments: dict[str, Tensor]


def import_torch() -> Any:
    try:
        import torch
    except ImportError:
        raise InputError(
            "PyTorch is not installed; install it with `pip install 'relayspec[torch]'`"
        ) from None
    return torch


class Model:
    """A model or function with its example inputs. `tensors` has those, then its parameters and buffers."""

    def __init__(self, model: Any, example_inputs: Any) -> None:
        torch = import_torch()
        if not callable(model):
            raise InputError(f"expected a torch.nn.Module or a function, not {type(model).__name__}")
        self.module = model if isinstance(model, torch.nn.Module) else _as_module(model)
        given = example_inputs if isinstance(example_inputs, tuple | list) else [example_inputs]
        self.inputs = tuple(_as_tensor(each, position) for position, each in enumerate(given))
        self.state = {**dict(self.module.named_parameters()), **dict(self.module.named_buffers())}
        self.input_names = _input_names(getattr(model, "forward", model), len(given), list(self.state))
        self.tensors = {**dict(zip(self.input_names, self.inputs, strict=True)), **self.state}


def _as_module(function: Any) -> Any:
    wrapper = type("Function", (import_torch().nn.Module,), {"forward": lambda self, *args: function(*args)})
    return wrapper()


def _as_tensor(value: Any, position: int) -> Any:
    try:
        # A copy, since export would take one tensor that is passed twice for one input.
        return import_torch().as_tensor(value).detach().clone()
    except (TypeError, ValueError, RuntimeError):
        raise InputError(f"example input {position} is a {type(value).__name__}, not a tensor") from None


def _input_names(function: Any, count: int, taken: Sequence[str]) -> list[str]:
    try:
        declared = inspect.signature(function).parameters.values()
        names = [each.name for each in declared if each.kind <= each.POSITIONAL_OR_KEYWORD]
    except (TypeError, ValueError):
        names = []
    names = names[:count] + [f"input{position}" for position in range(len(names), count)]
    return [f"input:{name}" if name in taken else name for name in names]


def from_torch(model: Any, example_inputs: Any) -> Imported:
    """A `torch.nn.Module` or a function on tensors as a module, for inputs of the examples' types.

    @main takes the inputs, then the model's parameters and buffers, under PyTorch's names.
    Raises `Unsupported`, with every operator that has no translation.
    """
    return translate(Model(model, example_inputs))


def translate(model: Model) -> Imported:
    translation = Translation()
    terms = {name: _parameter(translation, name, tensor) for name, tensor in model.tensors.items()}
    program = _export(model, translation)
    _bind_placeholders(program, model, terms, translation)
    for node in program.graph.nodes:
        if node.op == "call_function":
            translation.translate(node)
        elif node.op == "get_attr":
            translation.values[node] = None
    translation.finish()
    params = tuple(term.expr for term in terms.values() if isinstance(term.expr, Var))
    module = Module({MAIN: Function(params, _result(program, translation).expr)})
    return Imported(module, {name: to_numpy(tensor) for name, tensor in model.tensors.items()})


def _parameter(translation: Translation, name: str, tensor: Any) -> Term:
    try:
        declared = tensor_type(tensor)
    except Refusal as refusal:
        raise Unsupported(f"Relay has no tensor like {name}, {refusal}") from None
    return translation.builder.term(Var(name, declared), declared)


def _export(model: Model, translation: Translation) -> Any:
    """The graph, without mutation, and broken down only as far as the converters need."""
    torch = import_torch()
    try:
        with warnings.catch_warnings(action="ignore"), torch.enable_grad():
            program = torch.export.export(model.module, model.inputs)
            translation.refused.update(_stopped_gradients(program))
            if all(map(is_understood, program.graph.nodes)):
                return program
            table = torch.export.default_decompositions()
            for each in [each for each in table if operator_name(each) in CONVERTERS]:
                del table[each]
            return program.run_decompositions(table)
    except Exception as error:
        headline = next(iter(str(error).strip().splitlines()), "")
        raise InputError(
            f"torch.export cannot trace the model: {type(error).__name__}: {headline}"
        ) from error


def _stopped_gradients(program: Any) -> list[str]:
    """Relay cannot stop a gradient, and decomposing the graph would hide that the model does."""
    found = []
    for node in program.graph.nodes:
        name = operator_name(node.target)
        if name in ("detach", "detach_") and operator_name(node.args[0].target) != "lift_fresh_copy":
            found.append(f"{node.target}, which stops a gradient")
        elif name == "wrap_with_set_grad_enabled" and not node.args[0]:
            found.append("torch.no_grad, which stops a gradient")
    return found


def _bind_placeholders(program: Any, model: Model, terms: dict[str, Term], translation: Translation) -> None:
    # A tied weight has several names, and is one parameter of @main.
    first_names = {id(tensor): name for name, tensor in model.state.items()}
    tied = {**dict(model.module.named_parameters(remove_duplicate=False))}
    tied |= dict(model.module.named_buffers(remove_duplicate=False))
    inputs = iter(model.input_names)
    placeholders = (node for node in program.graph.nodes if node.op == "placeholder")
    for node, spec in zip(placeholders, program.graph_signature.input_specs, strict=True):
        if spec.kind.name == "USER_INPUT":
            translation.values[node] = terms[next(inputs)]
        elif spec.target in tied:
            translation.values[node] = terms[first_names[id(tied[spec.target])]]
        else:
            try:
                translation.values[node] = translation.constant(program.constants.get(spec.target))
            except (Refusal, AttributeError, TypeError):
                translation.refused[f"{spec.target or node.name}, which is no tensor of Relay's"] += 1
                translation.values[node] = None


def _result(program: Any, translation: Translation) -> Term:
    """One tensor, or a flat tuple of all the tensors in the model's result."""
    outputs = zip(program.graph.output_node().args[0], program.graph_signature.output_specs, strict=True)
    nodes = [node for node, spec in outputs if spec.kind.name == "USER_OUTPUT" and node is not None]
    terms = [translation.values.get(node) for node in nodes]
    tensors = [term for term in terms if isinstance(term, Term)]
    if not terms or len(tensors) < len(terms):
        raise Unsupported("the model must return tensors, and only ones that Relay's operators compute")
    return tensors[0] if len(tensors) == 1 else translation.builder.pack(tensors)
