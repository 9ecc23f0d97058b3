"""A PrimFunc may take a tensor as a bare handle, to read its DLPack header. It gets that as buffers."""

from __future__ import annotations

import math
from typing import Any, Final, NamedTuple

import numpy as np

from ....spec.errors import Unsupported
from ....spec.operators import Term
from ....spec.tir.syntax import Buffer, Literal, Load, Scalar
from ..builder import BlockBuilder

# TVM's numbers for the fields: two arrays, then the rank, the type code, the bits and the lanes.
_SHAPE, _STRIDES, _FIRST_SCALAR = 2, 3, 4
SCALAR_FIELDS: Final = 4
_TYPE_CODES: Final = {"i": 0, "u": 1, "f": 2, "V": 4, "b": 6}


class Header(NamedTuple):
    scalars: Buffer
    shape: Buffer
    strides: Buffer

    def scalar(self, field: int) -> Scalar:
        if not 0 <= field - _FIRST_SCALAR < SCALAR_FIELDS:
            raise Unsupported(f"the field {field} of a tensor's header")
        return Load(self.scalars.name, (Literal(field - _FIRST_SCALAR, "int64"),), "int64")

    def array(self, field: int) -> Buffer:
        if field not in (_SHAPE, _STRIDES):
            raise Unsupported(f"the field {field} of a tensor's header")
        return self.shape if field == _SHAPE else self.strides


def is_handle(param: Any) -> bool:
    return type(param.ty).__name__ == "PointerType" and str(param.ty) == "T.handle"


def header_of(builder: BlockBuilder, tensor: Term) -> list[Term]:
    """A vector for each buffer of a `Header`."""
    dtype, sizes = np.dtype(tensor.dtype), builder.sizes(tensor)
    strides = [math.prod(sizes[axis + 1 :]) for axis in range(tensor.rank)]
    scalars = [tensor.rank, _TYPE_CODES[dtype.kind], 8 * dtype.itemsize, 1]
    return [builder.vector(scalars), builder.vector(sizes), builder.vector(strides)]
