"""PyTorch models as Relay programs. torch is imported only when `from_torch` is called."""

from .importing import Imported, from_torch

__all__ = ["Imported", "from_torch"]
