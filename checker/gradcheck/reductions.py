"""Tangent rules for the operators that combine elements along axes: reductions, norms and losses."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Final

import numpy as np

from ...spec.operators.reductions import reduced_axes
from ...spec.types import Tensor
from .from_traits import gathered
from .tangent import Call, Rule, Tangent


def _axes(call: Call) -> tuple[int, ...]:
    return reduced_axes(call.attrs, call.given[0].ndim)


def _count(call: Call) -> np.float64:
    return np.float64(math.prod(call.given[0].shape[axis] for axis in _axes(call)))


def _sum(call: Call, tangent: Tangent) -> Tangent:
    return tangent.broadcast(call.given[0].shape).summed(_axes(call)).reshaped(call.result.shape)


def _mean(call: Call, tangent: Tangent) -> Tangent:
    return _sum(call, call.times(tangent, 1 / _count(call)))


def _extremum(call: Call, tangent: Tangent) -> Tangent:
    (x,), axes = call.operands, _axes(call)
    ties = x == call.result.reshape([1 if axis in axes else size for axis, size in enumerate(x.shape)])
    return _sum(call, call.times(tangent, ties / ties.sum(axes, keepdims=True)))


def _through_product(
    call: Call, tangent: Tangent, x: Tensor, over_group: Callable[[np.ufunc, Tensor], Any]
) -> Tangent:
    """The partial in each factor is the product of the others in its group."""
    nonzero = np.where(x == 0, 1.0, x)
    other_zeros = over_group(np.add, 1.0 * (x == 0)) - (x == 0)
    others = np.where(other_zeros, 0.0, over_group(np.multiply, nonzero) / nonzero)
    return call.times(tangent, others)


def _prod(call: Call, tangent: Tangent) -> Tangent:
    def over_group(ufunc: np.ufunc, each: Tensor) -> Any:
        return ufunc.reduce(each, _axes(call), keepdims=True)

    return _sum(call, _through_product(call, tangent, call.operands[0], over_group))


def _scatter(call: Call, ddata: Tangent, _: Tangent, dupdates: Tangent) -> Tangent:
    """Each element of the result is a reduction of its terms: the data's, and the updates that land on it."""
    data, updates, mode = call.operands[0], call.operands[2], call.attrs.mode
    own = np.arange(data.size)
    places = np.concatenate([own, np.ravel(own.reshape(data.shape)[tuple(call.given[1])])])
    terms = np.concatenate([data.ravel(), updates.ravel()])
    order = np.arange(terms.size)

    def combined(ufunc: np.ufunc, each: Tensor) -> Tensor:
        totals = each[: data.size].astype(np.float64)
        ufunc.at(totals, places[data.size :], each[data.size :])
        return totals

    def over_group(ufunc: np.ufunc, each: Tensor) -> Any:
        return combined(ufunc, each)[places]

    dterms = gathered([data, updates], [ddata, dupdates], order + 1)
    if mode == "mul":
        dterms = _through_product(call, dterms, terms, over_group)
    elif mode != "add":
        wins = (
            order == over_group(np.maximum, order) if mode == "update" else terms == call.result.flat[places]
        )
        dterms = call.times(dterms, wins / over_group(np.add, wins))
    total: Tangent = dterms.through(lambda each: combined(np.add, each))
    return total.reshaped(data.shape)


def _variance(call: Call, dx: Tangent, dmean: Tangent) -> Tangent:
    x, mean = call.operands
    partial = 2 * (x - mean) / (_count(call) - call.attrs.unbiased)
    return _sum(call, call.times(dx - dmean, partial))


def _probabilities(call: Call) -> Tensor:
    (x,) = call.operands
    powers = np.exp(x - x.max(call.attrs.axis, keepdims=True, initial=-np.inf))
    return np.asarray(powers / powers.sum(call.attrs.axis, keepdims=True))


def _log_softmax(call: Call, dx: Tangent) -> Tangent:
    return dx - call.times(dx, _probabilities(call)).summed([call.attrs.axis % call.result.ndim])


def _softmax(call: Call, dx: Tangent) -> Tangent:
    return call.times(_log_softmax(call, dx), _probabilities(call))


def _loss(call: Call, terms: Tangent) -> Tangent:
    return call.times(terms, -1 / np.float64(len(call.given[0]))).summed([0, 1]).reshaped([])


def _cross_entropy(call: Call, dp: Tangent, dt: Tangent) -> Tangent:
    p, t = call.operands
    return _loss(call, call.times(dp, t / p) + call.times(dt, np.log(p)))


def _cross_entropy_with_logits(call: Call, dp: Tangent, dt: Tangent) -> Tangent:
    p, t = call.operands
    return _loss(call, call.times(dp, t) + call.times(dt, p))


def _along_axis(call: Call) -> list[int]:
    """The shape that puts a vector along the data's `axis`."""
    shape = call.given[0].shape
    return [size if axis == call.attrs.axis % len(shape) else 1 for axis, size in enumerate(shape)]


def _bias_add(call: Call, dx: Tangent, dbias: Tangent) -> Tangent:
    return dx + dbias.reshaped(_along_axis(call))


def _scaled_and_centred(
    call: Call, normal: Tensor, dnormal: Tangent, dgamma: Tangent, dbeta: Tangent
) -> Tangent:
    shape = _along_axis(call)
    if call.attrs.scale:
        gamma = call.operands[1].reshape(shape)
        dnormal = call.times(dnormal, gamma) + call.times(dgamma.reshaped(shape), normal)
    return dnormal + dbeta.reshaped(shape) if call.attrs.center else dnormal


def _batch_norm(
    call: Call, dx: Tangent, dgamma: Tangent, dbeta: Tangent, dmean: Tangent, dvariance: Tangent
) -> tuple[Tangent, ...]:
    shape = _along_axis(call)
    x, mean, variance = call.operands[0], call.operands[3].reshape(shape), call.operands[4].reshape(shape)
    spread = variance + call.attrs.epsilon
    inverse, normal = spread**-0.5, (x - mean) * spread**-0.5
    dnormal = call.times(dx - dmean.reshaped(shape), inverse)
    dnormal += call.times(dvariance.reshaped(shape), -0.5 * normal / spread)
    return _scaled_and_centred(call, normal, dnormal, dgamma, dbeta), dmean, dvariance


def _layer_norm(call: Call, dx: Tangent, dgamma: Tangent, dbeta: Tangent) -> Tangent:
    x = call.operands[0]
    axis = call.attrs.axis % x.ndim
    count = np.float64(x.shape[axis])
    centred = x - x.sum(axis, keepdims=True) / count
    squares = np.square(centred).sum(axis, keepdims=True)
    spread = squares / count + call.attrs.epsilon
    inverse, normal = spread**-0.5, centred * spread**-0.5
    dcentred = dx - call.times(dx, 1 / count).summed([axis])
    dspread = call.times(dx, normal / count).summed([axis])
    dnormal = call.times(dcentred - call.times(dspread, normal), inverse)
    return _scaled_and_centred(call, normal, dnormal, dgamma, dbeta)


RULES: Final[dict[str, Rule]] = {
    "sum": _sum,
    "arange": lambda call, start, stop, step: start + call.times(step, np.arange(call.result.size)),
    "mean": _mean,
    "max": _extremum,
    "min": _extremum,
    "prod": _prod,
    "scatter_nd": _scatter,
    "variance": _variance,
    "nn.softmax": _softmax,
    "nn.log_softmax": _log_softmax,
    "nn.cross_entropy": _cross_entropy,
    "nn.cross_entropy_with_logits": _cross_entropy_with_logits,
    "nn.bias_add": _bias_add,
    "nn.batch_norm": _batch_norm,
    "nn.layer_norm": _layer_norm,
}
