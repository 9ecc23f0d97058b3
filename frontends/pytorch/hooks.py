"""What changes autograd's gradient and is missing from an exported graph: hooks and custom backward code."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from .model import Model
from .tensors import import_torch


def gradient_hooks(tensor: Any) -> list[Any]:
    """The functions that `Tensor.register_hook` has put on a tensor."""
    return list((getattr(tensor, "_backward_hooks", None) or {}).values())


def hooked_leaves(model: Model) -> Mapping[str, Any]:
    """`model.leaves()`, with the hooks of the tensors that they copy."""
    leaves = model.leaves()
    for name in model.differentiable_names():
        for hook in gradient_hooks(model.originals[name]):
            leaves[name].register_hook(hook)
    return leaves


def custom_gradients(model: Model) -> list[str]:
    """A description of each such thing in the model. It runs the model once."""
    torch = import_torch()
    found = [f"a hook on the gradient of {name}" for name, x in model.originals.items() if gradient_hooks(x)]
    for name, module in model.module.named_modules():
        if any(module._get_backward_hooks()) or module._get_backward_pre_hooks():
            found.append(f"a backward hook on {f'the module {name}' if name else 'the model'}")

    def watch(mode: Any, function: Any, types: Any, args: Any = (), keywords: Any = None) -> Any:
        if function is torch.Tensor.register_hook:
            found.append("a hook that the model puts on a gradient")
        elif torch.is_inference_mode_enabled():
            found.append("torch.inference_mode")
        return function(*args, **(keywords or {}))

    watcher = type("Watcher", (torch.overrides.TorchFunctionMode,), {"__torch_function__": watch})
    outputs = []
    # Export needs only the examples' types, and reports a model that is at fault itself.
    with (
        suppress(Exception),
        warnings.catch_warnings(action="ignore"),
        torch.inference_mode(False),
        watcher(),
    ):
        outputs = model.run(model.leaves())
    for node in _backward_nodes(outputs):
        # PyTorch implements a module's hooks as a function of this name.
        if isinstance(node, torch.autograd.function.BackwardCFunction) and "BackwardHook" not in node.name():
            found.append(f"the backward of the autograd.Function {node.name().removesuffix('Backward')}")
    return list(dict.fromkeys(found))


def _backward_nodes(outputs: Sequence[Any]) -> Iterator[Any]:
    pending, seen = [getattr(each, "grad_fn", None) for each in outputs], set()
    while pending:
        node = pending.pop()
        if node is not None and node not in seen:
            seen.add(node)
            yield node
            pending += [each for each, _ in node.next_functions]
