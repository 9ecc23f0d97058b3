"""PyTorch models as Relay programs, held to autograd. torch is imported only when one of these is called."""

from .comparison import TorchComparison, compare_with_torch
from .importing import Imported, from_torch

__all__ = ["Imported", "TorchComparison", "compare_with_torch", "from_torch"]
