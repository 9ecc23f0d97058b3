"""PyTorch's tensors and dtypes as ours."""

from __future__ import annotations

from typing import Any

from ...spec.errors import InputError
from ...spec.types import DTYPES, Tensor, TensorType


class Refusal(Exception):
    """Something has no translation. The argument says which use of it, as in "with a dilation"."""


def import_torch() -> Any:
    try:
        import torch
    except ImportError:
        raise InputError(
            "PyTorch is not installed; install it with `pip install 'relayspec[torch]'`"
        ) from None
    return torch


def torch_dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def tensor_type(tensor: Any) -> TensorType:
    dtype = torch_dtype_name(getattr(tensor, "dtype", type(tensor).__name__))
    if dtype not in DTYPES:
        raise Refusal(f"of the dtype {dtype}")
    if not all(isinstance(size, int) for size in tensor.shape):
        raise Refusal("with a size that depends on values")
    return TensorType(tensor.shape, dtype)


def to_numpy(tensor: Any) -> Tensor:
    """A copy of the tensor."""
    dtype, plain = torch_dtype_name(tensor.dtype), tensor.detach().to_dense()
    array: Tensor = (
        (plain.float() if dtype == "bfloat16" else plain).numpy(force=True).astype(dtype, order="C")
    )
    return array


def from_numpy(array: Tensor) -> Any:
    """A copy of the array."""
    torch, dtype = import_torch(), str(array.dtype)
    return torch.tensor(array.astype("float32") if dtype == "bfloat16" else array).to(getattr(torch, dtype))
