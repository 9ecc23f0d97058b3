"""Running code as soon as a package has been imported, without importing it early."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType


@contextmanager
def after_import(package: str, action: Callable[[], None]) -> Iterator[None]:
    """Call `action` now if `package` is imported, or else when the code inside imports it."""
    if package in sys.modules:
        action()
        yield
        return
    finder = _Finder(package, action)
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        with suppress(ValueError):
            sys.meta_path.remove(finder)


class _Finder:
    def __init__(self, package: str, action: Callable[[], None]) -> None:
        self.package = package
        self.action = action
        self.is_searching = False

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self.package or self.is_searching:
            return None
        self.is_searching = True
        try:
            spec = find_spec(name)
        finally:
            self.is_searching = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_then_act(module: ModuleType) -> None:
                execute(module)
                if self in sys.meta_path:
                    sys.meta_path.remove(self)
                    self.action()

            spec.loader.exec_module = execute_then_act  # type: ignore[method-assign]
        return spec
