"""Checking every Relax pass that TVM applies while a script or a test suite runs."""

from .collector import Collector
from .judging import Judged
from .watcher import Watcher, watch_tvm

__all__ = ["Collector", "Judged", "Watcher", "watch_tvm"]
