"""Attributes. An attribute's kind says what values it takes: to the type checker, the generator, the
proofs and the manual alike."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Final

REQUIRED: Final = object()


class Kind(ABC):
    @abstractmethod
    def normalise(self, value: Any) -> Any:
        """The one spelling of `value` that relations, kernels and rules see. Raises `ValueError`."""

    @abstractmethod
    def __str__(self) -> str:
        """The values it takes, as a noun phrase: "a list of axes"."""


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: Kind
    default: Any = REQUIRED
    summary: str = ""
