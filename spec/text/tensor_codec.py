"""A tensor as the metadata section holds it: a little-endian header and the elements, in base64."""

from __future__ import annotations

import base64
import math
import struct

import numpy as np

from ..errors import LimitError
from ..limits import MAX_RANK, MAX_TENSOR_BYTES
from ..types import DTYPE_NAMES, Tensor

_MAGIC = 0xDD5E40F096B4A13F
_CPU = 1
# Magic, reserved, device type and number, rank, dtype code, bits, lanes. The sizes and byte count follow.
_HEADER = struct.Struct("<QQiiiBBH")
_CODES = {"i": 0, "u": 1, "f": 2, "V": 4}
_CODE_AND_BITS = {
    dtype: (_CODES["u"], 1) if name == "bool" else (_CODES[dtype.kind], 8 * dtype.itemsize)
    for dtype, name in DTYPE_NAMES.items()
}
_DTYPES = {key: dtype for dtype, key in _CODE_AND_BITS.items()}


def encode_tensor(tensor: Tensor) -> str:
    header = _HEADER.pack(_MAGIC, 0, _CPU, 0, tensor.ndim, *_CODE_AND_BITS[tensor.dtype], 1)
    sizes = struct.pack(f"<{tensor.ndim + 1}q", *tensor.shape, tensor.nbytes)
    elements = tensor.astype(tensor.dtype.newbyteorder("<"), copy=False).tobytes()
    return base64.b64encode(header + sizes + elements).decode()


def decode_tensor(encoded: str) -> Tensor:
    """A read-only tensor. Raises `ValueError` or `LimitError`."""
    raw = base64.b64decode(encoded, validate=True)
    if len(raw) < _HEADER.size or _HEADER.unpack_from(raw)[0] != _MAGIC:
        raise ValueError("a tensor does not begin with TVM's header")
    *_, rank, code, bits, lanes = _HEADER.unpack_from(raw)
    if (code, bits) not in _DTYPES or lanes != 1:
        raise ValueError(f"a tensor has an unsupported dtype (code {code}, {bits} bits, {lanes} lanes)")
    if rank > MAX_RANK:
        raise LimitError(f"a constant has rank {rank}; the limit is {MAX_RANK}")
    dtype, start = _DTYPES[code, bits], _HEADER.size + 8 * (rank + 1)
    if rank < 0 or len(raw) < start:
        raise ValueError("a tensor's shape is incomplete")
    *shape, byte_count = struct.unpack_from(f"<{rank + 1}q", raw, _HEADER.size)
    if any(size < 0 for size in shape):
        raise ValueError(f"a tensor has the shape {tuple(shape)}")
    if math.prod(filter(None, shape)) * dtype.itemsize > MAX_TENSOR_BYTES:
        raise LimitError(
            f"a constant of shape {tuple(shape)} is over the limit of {MAX_TENSOR_BYTES:,} bytes"
        )
    if not byte_count == len(raw) - start == math.prod(shape) * dtype.itemsize:
        raise ValueError(f"a {dtype} tensor of shape {tuple(shape)} has {len(raw) - start} bytes of data")
    # `astype` copies, which aligns the elements and makes any nonzero byte a proper True.
    stored = np.dtype("u1") if dtype.kind == "b" else dtype.newbyteorder("<")
    tensor = np.frombuffer(raw, stored, offset=start).reshape(shape).astype(dtype)
    tensor.flags.writeable = False
    return tensor
