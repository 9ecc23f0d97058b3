"""From the nodes of an exported graph to terms."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Mapping
from typing import Any, Final

from ...spec.errors import TypeCheckError, Unsupported
from ...spec.operators import OPERATORS, Term
from ...spec.operators.terms import Builder
from ...spec.syntax import Var
from ...spec.types import HALF_FLOATS
from . import aten_activations, aten_arithmetic, aten_layers, aten_reductions, aten_resizing, aten_shapes
from .converter import Converter, Result
from .tensors import Refusal, tensor_type, to_numpy

CONVERTERS: Final[Mapping[str, Converter]] = {
    **aten_arithmetic.CONVERTERS,
    **aten_activations.CONVERTERS,
    **aten_reductions.CONVERTERS,
    **aten_layers.CONVERTERS,
    **aten_resizing.CONVERTERS,
    **aten_shapes.CONVERTERS,
}

# These say where and how a result is stored, which its type already tells or which Relay does not have.
_STORAGE_ARGUMENTS: Final = ("dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking")


def operator_name(target: Any) -> str:
    """`add` for every overload of `aten.add`. Anything outside ATen keeps its full name."""
    return str(target).split(".")[1] if str(target).startswith("aten.") else str(target)


def is_understood(node: Any) -> bool:
    name = operator_name(node.target)
    return (
        node.op != "call_function" or node.target is operator.getitem or name in CONVERTERS or _is_check(name)
    )


def _is_check(name: str) -> bool:
    return name == "_assert_tensor_metadata"


class Translation:
    """Translates a graph node by node. It continues after a refusal, so that `finish` can list them all."""

    def __init__(self) -> None:
        self.builder = Builder(OPERATORS)
        self.values: dict[Any, Any] = {}
        self.refused: Counter[str] = Counter()

    def constant(self, tensor: Any) -> Term:
        return self.builder.constant(to_numpy(tensor), tensor_type(tensor).dtype)

    def translate(self, node: Any) -> None:
        name = operator_name(node.target)
        if _is_check(name):
            return
        try:
            self.values[node] = (
                self._field(node) if node.target is operator.getitem else self._call(node, name)
            )
        except (Refusal, TypeCheckError) as error:
            target = node.args[0].target if node.target is operator.getitem else node.target
            reason = error.message if isinstance(error, TypeCheckError) else str(error)
            self.refused[f"{target} {reason}".strip()] += 1
            self.values[node] = self._placeholder(node.meta.get("val"))

    def finish(self) -> None:
        if self.refused:
            notes = [
                f"  {what}" + f" ({count} calls)" * (count > 1)
                for what, count in sorted(self.refused.items())
            ]
            raise Unsupported("the model uses what Relay's operators cannot express here:", notes=notes)

    def _field(self, node: Any) -> Any:
        fields, index = self.values[node.args[0]], node.args[1]
        if fields is not None and index < len(fields):
            return fields[index]
        # Batch norm's further results only update its buffers, which is no part of the model's result.
        if fields is not None and any(user.op != "output" for user in node.users):
            raise Refusal(f"with a use of its result {index}")
        return None

    def _call(self, node: Any, name: str) -> Any:
        if _is_constant(node):
            return self.constant(node.target(*node.args, **node.kwargs))
        if name not in CONVERTERS:
            raise Refusal
        if any(self.values[each] is None for each in node.all_input_nodes):
            return None
        example = node.meta["val"]
        expected = tensor_type(example[0] if isinstance(example, tuple | list) else example)
        args, keywords = self._arguments(node)
        try:
            result = CONVERTERS[name](Result(self.builder, expected.shape, expected.dtype), *args, **keywords)
        except (TypeError, ValueError, IndexError, ArithmeticError):
            raise Refusal("with these arguments") from None
        if isinstance(result, list):
            return list(map(_as_pytorch_types_it, result, example))
        return _as_pytorch_types_it(result, example)

    def _arguments(self, node: Any) -> tuple[list[Any], dict[str, Any]]:
        from torch.fx.node import map_arg

        args, keywords = [], {}
        given, named = map_arg((node.args, node.kwargs), self.values.__getitem__)
        for position, declared in enumerate(node.target._schema.arguments):
            value = (
                given[position] if position < len(given) else named.get(declared.name, declared.default_value)
            )
            if declared.name in _STORAGE_ARGUMENTS:
                continue
            if declared.kwarg_only:
                keywords[declared.name] = value
            else:
                args.append(value)
        return args, keywords

    def _placeholder(self, example: Any) -> Any:
        if isinstance(example, tuple | list):
            return [self._placeholder(each) for each in example]
        try:
            return self.builder.term(Var("missing"), tensor_type(example))
        except Refusal:
            return None


def _as_pytorch_types_it(term: Term, example: Any) -> Term:
    """A converter's result, rounded to half precision if it was computed in float32."""
    expected = tensor_type(example)
    if expected.dtype in HALF_FLOATS and term.dtype == "float32":
        term = term.cast(expected.dtype)
    if term.type != expected:
        raise Refusal("with these arguments")
    return term


def _is_constant(node: Any) -> bool:
    """A call such as `arange`, which has no tensor operand and is not random."""
    tags = getattr(node.target, "tags", None)
    return (
        tags is not None
        and not node.all_input_nodes
        and not any("nondeterministic" in str(tag) for tag in tags)
    )
