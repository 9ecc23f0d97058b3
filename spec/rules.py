"""Ties methods to the named rules of the specification that they implement."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

Method = TypeVar("Method", bound=Callable[..., Any])


class RuleRegistry:
    """A decorator, `@rule("E-Let", Let)`, that remembers each rule's method and the node it is for."""

    def __init__(self) -> None:
        self.methods: dict[str, str] = {}
        self.by_node: dict[type, str] = {}

    def __call__(self, name: str, node: type | None = None) -> Callable[[Method], Method]:
        def register(method: Method) -> Method:
            self.methods[name] = method.__name__
            if node is not None:
                self.by_node[node] = name
            return method

        return register

    def dispatch(self, instance: object) -> dict[type, Callable[..., Any]]:
        """The method of `instance` for each kind of node. It is found by name, so overriding works."""
        return {node: getattr(instance, self.methods[name]) for node, name in self.by_node.items()}
