"""Fourier transforms, as products with matrices of cosines and sines."""

from __future__ import annotations

import math
from typing import Final

from ..types import FLOATS, Size, TensorType, TupleType
from .attributes import Attribute, Flag, Integer
from .axes import SAME_DTYPE
from .composite import along, composite
from .definition import Operand, Require, Settings
from .drawing import Draw, Proposal
from .sizes import same_shape
from .terms import Term
from .traits import Traits


def _spectrum(signal: Term, frequencies: Size) -> tuple[Term, Term]:
    """The real and the imaginary part of the transform along the last axis, in float64."""
    wide, iota = signal.cast("float64"), signal.builder.iota
    period = wide.size_of(-1)
    steps = along(iota(frequencies, "float64"), 0, 2) * iota(signal.shape[-1], "float64")
    angles = steps % period / period * (-2 * math.pi)
    return wide.apply("nn.dense", angles.apply("cos")), wide.apply("nn.dense", angles.apply("sin"))


def _dft(attrs: Settings, real: Term, imaginary: Term) -> Term:
    # Swapping the two parts before and after a transform inverts it.
    order = -1 if attrs.inverse else 1
    (a, b), (c, d) = (_spectrum(each, each.shape[-1]) for each in (real, imaginary)[::order])
    parts = [each / each.size_of(-1) if attrs.inverse else each for each in (a - d, b + c)[::order]]
    return real.builder.pack(each.cast(real.dtype) for each in parts)


def _dft_type(require: Require, attrs: Settings, real: TensorType, imaginary: TensorType) -> TupleType:
    require("same-dtype", real.dtype == imaginary.dtype)
    require("same-shape", real.rank > 0 and same_shape(real.shape, imaginary.shape))
    return TupleType((real, imaginary))


def _stft_type(require: Require, attrs: Settings, data: TensorType, window: TensorType) -> TensorType:
    require("same-dtype", data.dtype == window.dtype)
    require("signal", data.rank in (1, 2) and data.shape[-1] >= attrs.n_fft)
    require("window", same_shape(window.shape, (attrs.win_length,)) & (attrs.win_length <= attrs.n_fft))
    frequencies = attrs.n_fft // 2 + 1 if attrs.onesided else attrs.n_fft
    frames = (data.shape[-1] - attrs.n_fft) // attrs.hop_length + 1
    return TensorType((*data.shape[:-1], frequencies, frames, 2), data.dtype)


def _stft(attrs: Settings, data: Term, window: Term) -> Term:
    assert isinstance(data.type, TensorType) and isinstance(window.type, TensorType)
    *_, frequencies, frames, _ = _stft_type(data.builder.constrain, attrs, data.type, window.type).shape
    iota = data.builder.iota
    samples = along(iota(frames, "int64"), 0, 2) * attrs.hop_length + iota(attrs.win_length, "int64")
    windowed = data.cast("float64").apply("take", samples, axis=-1) * window.cast("float64")
    parts = data.builder.pack(_spectrum(windowed, frequencies)).apply("stack", axis=-1)
    parts = parts / parts.scalar(attrs.n_fft).apply("sqrt") if attrs.normalized else parts
    return parts.apply("transpose", axes=(*range(data.rank - 1), -2, -3, -1)).cast(data.dtype)


def _draw_stft(source: Draw) -> Proposal:
    data = source.first(1, 2, 1)
    length = source.integer(1, data.shape[-1])
    attrs = {"n_fft": length, "win_length": source.integer(1, length) if source.chance(30) else length}
    return [data, TensorType((attrs["win_length"],), data.dtype)], attrs


OPERATORS: Final = (
    composite(
        "dft",
        "The discrete Fourier transform along the last axis, as its real and its imaginary part.",
        [Operand("real", FLOATS), Operand("imaginary", FLOATS)],
        _dft,
        Attribute("inverse", Flag(), False, "Take the inverse transform, which divides by the length."),
        constraints={**SAME_DTYPE, "same-shape": "The operands have the same shape, with at least one axis."},
        relation=_dft_type,
        may_trap=lambda *_: False,
        traits=Traits(terms=lambda attrs, real, imaginary: 2 * real[-1]),
    ),
    composite(
        "stft",
        "The Fourier transform of each frame of a signal, times `window`. The last three axes are the "
        "frequency, the frame, and the real or imaginary part. As in TVM, the period is `win_length`.",
        [Operand("data", FLOATS), Operand("window", FLOATS)],
        _stft,
        Attribute("n_fft", Integer(1), summary="The length of a frame."),
        Attribute("hop_length", Integer(1), summary="The step from one frame to the next."),
        Attribute("win_length", Integer(1), summary="How much of each frame is read."),
        Attribute("normalized", Flag(), False, "Divide by the square root of `n_fft`."),
        Attribute("onesided", Flag(), True, "Keep only the frequencies up to `n_fft / 2`."),
        constraints={
            **SAME_DTYPE,
            "signal": "The data is a signal or a batch of them, at least `n_fft` long.",
            "window": "`window` is a vector of length `win_length`, which is at most `n_fft`.",
        },
        relation=_stft_type,
        draw=_draw_stft,
        may_trap=lambda *_: False,
        traits=Traits(terms=lambda attrs, *_: attrs.win_length),
    ),
)
