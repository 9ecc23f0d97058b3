"""A model's values and gradients, from relayspec and from autograd, side by side."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Final

import numpy as np

from ...frontends.pytorch.importing import translate
from ...frontends.pytorch.model import Model
from ...frontends.pytorch.tensors import import_torch, to_numpy
from ...interp import run
from ...passes import parse_pipeline, transform
from ...passes.gradient import vjp
from ...spec.errors import InputError
from ...spec.types import Tensor, type_of_tensor

# A gradient that is zero on paper is rounding noise, so its error is taken against this share of the largest.
_NOISE_FLOOR: Final = 0.01
TOLERANCE: Final = {2: 2e-2, 4: 1e-4, 8: 1e-9}


@dataclass(frozen=True)
class Entry:
    """`error` is the largest difference, as a share of the largest magnitude that PyTorch gave."""

    ours: Tensor
    theirs: Tensor
    error: float
    tolerance: float

    @property
    def agrees(self) -> bool:
        return self.error <= self.tolerance


@dataclass(frozen=True, repr=False)
class TorchComparison:
    """`values` has an entry for each result, and `gradients` one for each float input and parameter."""

    values: dict[str, Entry]
    gradients: dict[str, Entry]

    @property
    def agrees(self) -> bool:
        return all(entry.agrees for entry in (*self.values.values(), *self.gradients.values()))

    def __bool__(self) -> bool:
        return self.agrees

    def __repr__(self) -> str:
        entries = {**self.values, **{f"gradient of {name}": each for name, each in self.gradients.items()}}
        rows = [(name, str(type_of_tensor(each.theirs)), each) for name, each in entries.items()]
        names, types = max(map(len, entries)), max(len(type_) for _, type_, _ in rows)
        return "\n".join(
            f"{name:{names}}  {type_:{types}}  {each.error:7.1e}  {'agrees' if each.agrees else 'DIFFERS'}"
            for name, type_, each in rows
        )


def compare_with_torch(
    model: Any,
    example_inputs: Any,
    *,
    pipeline: str | None = None,
    mode: str = "higher_order",
    tolerance: float | None = None,
    seed: int = 0,
) -> TorchComparison:
    """Import a model, differentiate it, and compare with autograd under one random upstream gradient.

    `pipeline` names passes to run on the gradient first. The model is left as it was.
    """
    if pipeline and any(each.gradient_mode for each in parse_pipeline(pipeline)):
        raise InputError("the pipeline runs on the gradient, so it must not differentiate again")
    subject = Model(model, example_inputs)
    module, arguments = translate(subject).imported
    candidates = (*subject.input_names, *dict(subject.module.named_parameters()))
    names = [name for name in candidates if subject.tensors[name].is_floating_point()]
    try:
        results, upstream, gradients = _autograd(subject, names, seed)
    except (RuntimeError, IndexError) as error:
        raise InputError(f"PyTorch cannot run or differentiate the model: {error}") from error
    derived = vjp(module, mode=mode, wrt=names) if names else module
    derived = transform(derived, pipeline) if pipeline else derived
    if names:
        ours, our_gradients = run(derived, *arguments.values(), upstream if len(results) > 1 else upstream[0])
    else:
        ours, our_gradients = run(derived, *arguments.values()), ()
    labels = ["result"] if len(results) == 1 else [f"result {index}" for index in range(len(results))]
    floor = _NOISE_FLOOR * max(map(_magnitude, gradients), default=0.0)
    return TorchComparison(
        _entries(labels, ours if len(results) > 1 else [ours], results, 0.0, tolerance),
        _entries(names, our_gradients, gradients, floor, tolerance),
    )


def _autograd(
    model: Model, names: Sequence[str], seed: int
) -> tuple[list[Tensor], tuple[Tensor, ...], list[Tensor]]:
    """The results, the upstream gradient that was drawn for them, and the gradients."""
    torch, random = import_torch(), np.random.default_rng(seed)
    leaves = {
        name: each.detach().clone().requires_grad_(name in names) for name, each in model.tensors.items()
    }
    with torch.enable_grad():
        # Copies, which the model may change in place.
        inputs = tuple(leaves[name].clone() for name in model.input_names)
        returned = torch.func.functional_call(
            model.module, {name: leaves[name] for name in model.state}, inputs
        )
    outputs = [each for each in torch.utils._pytree.tree_leaves(returned) if each is not None]
    results = list(map(to_numpy, outputs))
    upstream = tuple(
        np.asarray(random.uniform(0.5, 1.5, each.shape) * random.choice((-1, 1), each.shape)).astype(
            each.dtype
        )
        for each in results
    )
    seeds = [
        (output, torch.as_tensor(each, device=output.device))
        for output, each in zip(outputs, upstream, strict=True)
        if output.requires_grad
    ]
    if seeds and names:
        seeded, weights = zip(*seeds, strict=True)
        found = torch.autograd.grad(seeded, [leaves[name] for name in names], weights, materialize_grads=True)
    else:
        found = [torch.zeros_like(leaves[name]) for name in names]
    return results, upstream, list(map(to_numpy, found))


def _magnitude(tensor: Tensor) -> float:
    return float(np.abs(tensor[np.isfinite(tensor)].astype(np.float64)).max(initial=0))


def _entries(
    names: Sequence[str],
    ours: Sequence[Tensor],
    theirs: Sequence[Tensor],
    floor: float,
    tolerance: float | None,
) -> dict[str, Entry]:
    entries = {}
    for name, got, want in zip(names, ours, theirs, strict=True):
        allowed = 0.0
        if want.dtype.kind == "f":
            allowed = TOLERANCE[want.itemsize] if tolerance is None else tolerance
        entries[name] = Entry(got, want, _error(got, want, floor), allowed)
    return entries


def _error(ours: Tensor, theirs: Tensor, floor: float) -> float:
    unequal = (ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs))
    if not unequal.any():
        return 0.0
    difference = np.abs(ours[unequal].astype(np.float64) - theirs[unequal]).max()
    scale = max(_magnitude(theirs), floor)
    return float(difference / scale) if scale and 0 < difference < np.inf else np.inf
