"""Finding the first operator of a model at which our results and PyTorch's part."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Final

import numpy as np

from ...frontends.pytorch.graph import Translation, operator_name
from ...frontends.pytorch.importing import Translated, result_nodes
from ...frontends.pytorch.tensors import from_numpy, import_torch, to_numpy
from ...interp import run
from ...interp.leaves import leaves
from ...spec.module import MAIN, Module
from ...spec.operators import Term
from ...spec.syntax import Function, Tuple, Var
from ...spec.types import Tensor, type_of_tensor
from ..compare.perturb import is_float, last_place
from ..compare.tolerance import distance
from .pytorch_rounding import rounding_bounds, with_gradients

# Operands move by about this many units in the last place, to get off a kink.
_NUDGE: Final = 16


@dataclass(frozen=True)
class Cause:
    """Why a comparison differs. `operator` is None if no single operator is to blame."""

    message: str
    operator: str | None = None
    is_kink: bool = False


class _Call:
    """One node of the graph, on its own. `tracked` says which of its operands need a gradient."""

    def __init__(
        self, node: Any, module: Module, operands: Sequence[Tensor], tracked: Sequence[bool]
    ) -> None:
        self.node = node
        self.tracked = tracked
        translation = Translation()
        params = tuple(Var(f"x{at}", type_of_tensor(each)) for at, each in enumerate(operands))
        for source, param, operand in zip(node.all_input_nodes, params, operands, strict=True):
            translation.values[source] = translation.builder.term(param, type_of_tensor(operand))
        translation.translate(node)
        results = _terms(translation.values[node])
        self.count = len(results)
        body = Tuple(tuple(each.expr for each in results))
        self.module = module.with_functions({MAIN: Function(params, body)})

    def theirs(self, operands: Sequence[Tensor], upstream: Sequence[Tensor] | None) -> list[Tensor]:
        """PyTorch's results or, given their upstream gradients, its gradients of the tracked operands."""
        torch = import_torch()
        tensors = [from_numpy(x).requires_grad_(flag) for x, flag in zip(operands, self.tracked, strict=True)]
        given = dict(zip(self.node.all_input_nodes, tensors, strict=True))
        args, keywords = torch.fx.map_arg((self.node.args, self.node.kwargs), given.__getitem__)
        results = _tensors(self.node.target(*args, **keywords))[: self.count]
        if upstream is None:
            return list(map(to_numpy, results))
        return pull_back(results, upstream, [each for each in tensors if each.requires_grad])

    def disagrees(self, operands: Sequence[Tensor], upstream: Sequence[Tensor] | None) -> bool:
        """Whether the two sides differ by more than rounding, on the same operands."""
        names = [f"x{at}" for at, flag in enumerate(self.tracked) if flag and upstream is not None]
        arguments = [*operands, *([] if upstream is None else [tuple(upstream)])]
        theirs = self.theirs(operands, upstream)
        ours = leaves(run(with_gradients(self.module, names), *arguments))[-len(theirs) :]
        gaps = list(map(distance, ours, theirs))
        if not any(each.any() for each in gaps):
            return False
        bounds = rounding_bounds(self.module, names, arguments)[-len(theirs) :]
        return any((gap > bound).any() for gap, bound in zip(gaps, bounds, strict=True))


def pull_back(results: Sequence[Any], upstream: Sequence[Tensor], tensors: Sequence[Any]) -> list[Tensor]:
    """Autograd's gradient for each of the tensors."""
    torch = import_torch()
    pairs = [
        (y, from_numpy(g).to(y.device)) for y, g in zip(results, upstream, strict=True) if y.requires_grad
    ]
    if not (pairs and tensors):
        return [np.zeros_like(to_numpy(each)) for each in tensors]
    outputs, weights = zip(*pairs, strict=True)
    return list(map(to_numpy, torch.autograd.grad(outputs, tensors, weights, materialize_grads=True)))


def first_divergence(
    translated: Translated, names: Sequence[str], upstream: Sequence[Tensor], *, in_values: bool
) -> Cause | None:
    """The first call whose value differs or else, going backwards, the first whose gradient does."""
    with import_torch().enable_grad():
        ours = _our_values(translated)
        theirs = _their_values(translated, ours, names)
        nodes = [
            node for node in ours if str(node.target).startswith(("aten.", "prims.")) and node.all_input_nodes
        ]
        gradients = {} if in_values else _their_gradients(translated, theirs, upstream)
        for node in nodes if in_values else reversed([each for each in nodes if each in gradients]):
            if cause := _examine(node, translated.imported.module, ours, theirs, gradients.get(node)):
                return cause
    return None


def _examine(
    node: Any,
    module: Module,
    ours: Mapping[Any, list[Tensor]],
    theirs: Mapping[Any, list[Any]],
    upstream: Sequence[Tensor] | None,
) -> Cause | None:
    tensors = [theirs[each][0] for each in node.all_input_nodes]
    operands = list(map(to_numpy, tensors))
    call = _Call(node, module, operands, [each.requires_grad for each in tensors])
    name = f"aten.{operator_name(node.target)}"
    where = f"the {'values' if upstream is None else 'gradients'} first part at {name} ({_location(node)})"
    if call.disagrees(operands, upstream):
        if upstream is not None and not call.disagrees(list(_nudged(operands)), upstream):
            return Cause(
                f"{where}. It is only a kink: the two sides choose different slopes there", name, True
            )
        return Cause(where, name)
    our_operands = [ours[each][0] for each in node.all_input_nodes]
    if any(map(_jumps, call.theirs(operands, upstream), call.theirs(our_operands, upstream))):
        what = "a step" if upstream is None else "a kink"
        return Cause(
            f"{where}. It is only {what}: rounding put an operand on opposite sides of it", name, True
        )
    return None


def _location(node: Any) -> str:
    path = [name for name, _ in node.meta.get("nn_module_stack", {}).values() if name]
    return f"node {node.name}" + (f" in the module {path[-1]}" if path else "")


def _nudged(operands: Sequence[Tensor]) -> Iterator[Tensor]:
    random = np.random.default_rng(0)
    for each in operands:
        if is_float(each):
            step = _NUDGE * last_place(each.dtype) * np.where(each == 0, 1, np.abs(each))
            each = np.asarray(each + step * random.uniform(1, 4, each.shape), each.dtype)
        yield each


def _jumps(first: Tensor, second: Tensor) -> bool:
    """Whether a change of the operands by rounding changed this result by far more than rounding."""
    threshold = np.sqrt(last_place(first.dtype)) * largest_magnitude(first) if is_float(first) else 0
    return bool((distance(first, second) > threshold).any())


def largest_magnitude(tensor: Tensor) -> float:
    """The largest magnitude among the finite elements."""
    wide = tensor.astype(np.float64)
    return float(np.abs(wide[np.isfinite(wide)]).max(initial=0))


def _terms(value: Any) -> list[Term]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _tensors(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _our_values(translated: Translated) -> dict[Any, list[Tensor]]:
    """The results of each node, in the graph's order."""
    module, arguments = translated.imported
    terms = {node: _terms(value) for node, value in translated.terms.items() if value is not None}
    body = Tuple(tuple(Tuple(tuple(term.expr for term in each)) for each in terms.values()))
    values = run(module.with_functions({MAIN: Function(module.main.params, body)}), *arguments.values())
    return dict(zip(terms, map(list, values), strict=True))


def _their_values(
    translated: Translated, ours: Mapping[Any, list[Tensor]], names: Sequence[str]
) -> dict[Any, list[Any]]:
    """PyTorch's tensors for the same results."""
    inputs = []
    for node in translated.program.graph.find_nodes(op="placeholder"):
        expr = translated.terms[node].expr
        inputs.append(from_numpy(ours[node][0]).requires_grad_(isinstance(expr, Var) and expr.name in names))
    interpreter = import_torch().fx.Interpreter(translated.program.graph_module, garbage_collect_values=False)
    interpreter.run(*inputs, enable_io_processing=False)
    return {node: _tensors(interpreter.env[node])[: len(each)] for node, each in ours.items()}


def _their_gradients(
    translated: Translated, theirs: Mapping[Any, list[Any]], upstream: Sequence[Tensor]
) -> dict[Any, list[Tensor]]:
    """Autograd's gradient for the results of each node that has one."""
    tracked = [each for tensors in theirs.values() for each in tensors if each.requires_grad]
    results = [theirs[node][0] for node in result_nodes(translated.program)]
    found = dict(zip(map(id, tracked), pull_back(results, upstream, tracked), strict=True))
    return {
        node: [found[id(x)] if x.requires_grad else np.zeros_like(to_numpy(x)) for x in tensors]
        for node, tensors in theirs.items()
        if any(x.requires_grad for x in tensors)
    }
