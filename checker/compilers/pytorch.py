"""A model's values and gradients, from relayspec and from autograd, side by side."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...frontends.pytorch.hooks import custom_gradients, hooked_leaves
from ...frontends.pytorch.importing import Translated, translate
from ...frontends.pytorch.model import Model
from ...frontends.pytorch.tensors import to_numpy
from ...interp import run
from ...interp.leaves import leaves
from ...passes import parse_pipeline, transform
from ...spec.errors import InputError, Trap
from ...spec.types import Tensor, type_of_tensor
from ..compare.perturb import is_float, last_place
from ..compare.status import Skip, Status
from ..compare.tolerance import distance
from .pytorch_divergence import Cause, first_divergence, largest_magnitude, pull_back
from .pytorch_rounding import rounding_bounds, with_gradients


@dataclass(frozen=True)
class Entry:
    """One result or gradient. `reason` says why it is inconclusive, if it is.

    `error` and `tolerance` are those of the element that uses most of its tolerance. Both are shares of
    the largest magnitude in PyTorch's tensor, unless that is zero.
    """

    ours: Tensor
    theirs: Tensor
    error: float
    tolerance: float
    status: Status
    reason: Skip | None = None

    @property
    def agrees(self) -> bool:
        return self.status is Status.PASSED


@dataclass(frozen=True, repr=False)
class TorchComparison:
    """`values` has an entry for each result, and `gradients` one for each float input and parameter."""

    values: dict[str, Entry]
    gradients: dict[str, Entry]
    cause: Cause | None = None

    @property
    def status(self) -> Status:
        statuses = (entry.status for entry in (*self.values.values(), *self.gradients.values()))
        return max(statuses, key=list(Status).index)

    @property
    def agrees(self) -> bool:
        return self.status is Status.PASSED

    def __bool__(self) -> bool:
        return self.agrees

    def __repr__(self) -> str:
        entries = {**self.values, **{f"gradient of {name}": each for name, each in self.gradients.items()}}
        rows = [(name, str(type_of_tensor(each.theirs)), each) for name, each in entries.items()]
        names, types = max(map(len, entries)), max(len(type_) for _, type_, _ in rows)
        lines = [
            f"{name:{names}}  {type_:{types}}  {each.error:7.1e}  {_verdict(each)}"
            for name, type_, each in rows
        ]
        return "\n".join([*lines, f"Cause: {self.cause.message}."] if self.cause else lines)


def _verdict(entry: Entry) -> str:
    return "agrees" if entry.agrees else f"inconclusive: {entry.reason}" if entry.reason else "DIFFERS"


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
    reference = _Reference(subject, translate(subject), seed)
    comparison = reference.compare(mode, pipeline, tolerance)
    if comparison.status is not Status.DIFFERS:
        return comparison
    plain = reference.compare(mode, None, tolerance) if pipeline else comparison
    if plain.status is not Status.DIFFERS:
        return replace(comparison, cause=Cause(f"the pipeline {pipeline}, without which nothing differs"))
    return replace(comparison, cause=reference.cause_of(plain))


class _Reference:
    """What PyTorch gives for a model: its results, then its gradients under the `upstream` that was drawn."""

    def __init__(self, model: Model, translated: Translated, seed: int) -> None:
        self.model, self.translated, self.names = model, translated, model.differentiable_names()
        random, tensors = np.random.default_rng(seed), hooked_leaves(model)
        try:
            outputs = model.run(tensors)
            results = list(map(to_numpy, outputs))
            self.upstream = tuple(_draw_upstream(random, each) for each in results)
            self.theirs = results + pull_back(outputs, self.upstream, [tensors[name] for name in self.names])
        except (RuntimeError, IndexError) as error:
            raise InputError(f"PyTorch cannot run or differentiate the model: {error}") from error

    def compare(self, mode: str, pipeline: str | None, tolerance: float | None) -> TorchComparison:
        (module, by_name), count = self.translated.imported, len(self.upstream)
        arguments: list[Any] = list(by_name.values())
        if self.names:
            arguments.append(self.upstream if count > 1 else self.upstream[0])
        derived = with_gradients(module, self.names, mode)
        ours = leaves(run(transform(derived, pipeline) if pipeline else derived, *arguments))
        if any(gap.any() for gap in map(distance, ours, self.theirs)):
            bounds = rounding_bounds(module, self.names, arguments)
        else:
            bounds = [np.zeros(each.shape) for each in ours]
        scales = [
            max(map(largest_magnitude, group))
            for group in (self.theirs[:count], self.theirs[count:])
            for _ in group
        ]
        entries = [_entry(*each, tolerance) for each in zip(ours, self.theirs, bounds, scales, strict=True)]
        labels = ["result"] if count == 1 else [f"result {index}" for index in range(count)]
        return TorchComparison(
            dict(zip(labels, entries[:count], strict=True)),
            dict(zip(self.names, entries[count:], strict=True)),
        )

    def cause_of(self, comparison: TorchComparison) -> Cause:
        in_values = any(each.status is Status.DIFFERS for each in comparison.values.values())
        cause = None
        # PyTorch cannot differentiate every operator that export makes.
        with suppress(RuntimeError, Trap):
            cause = first_divergence(self.translated, self.names, self.upstream, in_values=in_values)
        if cause is not None and not cause.is_kink:
            return cause
        if not in_values and (custom := custom_gradients(self.model)):
            return Cause(f"autograd applies {' and '.join(custom)}, which the imported module does not have")
        return cause or Cause(
            "no operator differs by itself; the errors of several add up, or export changed the model"
        )


def _draw_upstream(random: np.random.Generator, result: Tensor) -> Tensor:
    magnitudes, signs = random.uniform(0.5, 1.5, result.shape), random.choice((-1, 1), result.shape)
    return np.asarray(magnitudes * signs).astype(result.dtype)


def _entry(ours: Tensor, theirs: Tensor, bound: Tensor, scale: float, tolerance: float | None) -> Entry:
    """`bound` is what rounding explains. `scale` is the largest magnitude in any result, or any gradient."""
    gap, magnitude = distance(ours, theirs), largest_magnitude(theirs)
    only_noise = (bound > 0) & (bound >= np.abs(theirs.astype(np.float64)))
    if tolerance is not None and is_float(theirs):
        bound = np.maximum(tolerance * magnitude, np.where(only_noise, bound, 0))
    reason = None
    if is_float(theirs) and np.isnan(theirs).any():
        reason = Skip.NOT_A_NUMBER
    elif gap.any() and only_noise.all():
        # A gradient that is zero on paper, as of a bias before batch norm, is tiny noise on both sides.
        is_zero = is_float(theirs) and bound.max() <= np.sqrt(last_place(theirs.dtype)) * scale
        reason = None if is_zero else Skip.ROUNDING
    error = allowed = 0.0
    if gap.size:
        with np.errstate(all="ignore"):
            worst = np.argmax(np.nan_to_num(gap / bound, nan=0.0, posinf=np.inf))
        error, allowed = (float(each.flat[worst]) / (magnitude or 1) for each in (gap, np.asarray(bound)))
    if (gap > bound).any():
        return Entry(ours, theirs, error, allowed, Status.DIFFERS)
    return Entry(ours, theirs, error, allowed, Status.INCONCLUSIVE if reason else Status.PASSED, reason)
