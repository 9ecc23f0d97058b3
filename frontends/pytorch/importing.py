"""`from_torch`: a model through `torch.export` to a module."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ...spec.errors import Unsupported
from ...spec.module import MAIN, Module
from ...spec.operators import Term
from ...spec.syntax import Function, Var
from ...spec.types import Tensor
from .exporting import export
from .graph import Translation
from .hooks import custom_gradients
from .model import Model
from .tensors import Refusal, tensor_type, to_numpy


class Imported(NamedTuple):
    """`arguments` has a value for each parameter of @main, in order and by name."""

    module: Module
    arguments: dict[str, Tensor]


class Translated(NamedTuple):
    """An imported model, with its exported graph and the term for each node of that."""

    imported: Imported
    program: Any
    terms: dict[Any, Any]


def from_torch(model: Any, example_inputs: Any) -> Imported:
    """A `torch.nn.Module` or a function on tensors as a module, for inputs of the examples' types.

    `example_inputs` is a list of the arguments, one argument, or a dict of them by keyword.
    @main takes the tensors in the inputs, then the parameters and buffers, under PyTorch's names.
    Raises `Unsupported`, with every operator that has no translation.
    """
    subject = Model(model, example_inputs)
    hidden = [f"{each}, which the gradient would ignore" for each in custom_gradients(subject)]
    return translate(subject, hidden).imported


def translate(model: Model, refused: Sequence[str] = ()) -> Translated:
    """`refused` names what is already known to have no translation, so that one error lists everything."""
    translation = Translation()
    terms = {name: _parameter(translation, name, tensor) for name, tensor in model.tensors.items()}
    program, untranslatable = export(model.module, *model.call(model.tensors))
    translation.refused.update([*refused, *untranslatable])
    _bind_placeholders(program, model, terms, translation)
    for node in program.graph.nodes:
        if node.op == "call_function":
            translation.translate(node)
        elif node.op == "get_attr":
            translation.values[node] = None
    translation.finish()
    params = tuple(term.expr for term in terms.values() if isinstance(term.expr, Var))
    module = Module({MAIN: Function(params, _result(program, translation).expr)})
    arguments = {name: to_numpy(tensor) for name, tensor in model.tensors.items()}
    return Translated(Imported(module, arguments), program, translation.values)


def _parameter(translation: Translation, name: str, tensor: Any) -> Term:
    try:
        declared = tensor_type(tensor)
    except Refusal as refusal:
        raise Unsupported(f"Relay has no tensor like {name}, {refusal}") from None
    return translation.builder.term(Var(name, declared), declared)


def _bind_placeholders(program: Any, model: Model, terms: dict[str, Term], translation: Translation) -> None:
    # A tied weight has several names, and is one parameter of @main.
    first_names = {id(tensor): name for name, tensor in model.state.items()}
    tied = {**dict(model.module.named_parameters(remove_duplicate=False))}
    tied |= dict(model.module.named_buffers(remove_duplicate=False))
    inputs = iter(model.inputs.leaves)
    placeholders = (node for node in program.graph.nodes if node.op == "placeholder")
    for node, spec in zip(placeholders, program.graph_signature.input_specs, strict=True):
        if spec.kind.name == "USER_INPUT":
            name, value = next(inputs)
            translation.values[node] = value if name is None else terms[name]
        elif spec.target in tied:
            translation.values[node] = terms[first_names[id(tied[spec.target])]]
        else:
            try:
                translation.values[node] = translation.constant(program.constants.get(spec.target))
            except (Refusal, AttributeError, TypeError):
                translation.refused[f"{spec.target or node.name}, which is no tensor of Relay's"] += 1
                translation.values[node] = None


def result_nodes(program: Any) -> list[Any]:
    """The nodes that the model returns, without the updates of its buffers and inputs."""
    outputs = zip(program.graph.output_node().args[0], program.graph_signature.output_specs, strict=True)
    return [node for node, spec in outputs if spec.kind.name == "USER_OUTPUT" and node is not None]


def _result(program: Any, translation: Translation) -> Term:
    """One tensor, or a flat tuple of all the tensors in the model's result."""
    terms = [translation.values.get(node) for node in result_nodes(program)]
    tensors = [term for term in terms if isinstance(term, Term)]
    if not terms or len(tensors) < len(terms):
        raise Unsupported("the model must return tensors, and only ones that Relay's operators compute")
    return tensors[0] if len(tensors) == 1 else translation.builder.pack(tensors)
