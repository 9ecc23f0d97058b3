"""Tell a user's rewrite from the clean-up that TVM's `rewrite_call` runs after it.

`rewrite_call` runs CanonicalizeBindings, EliminateCommonSubexpr and dead code removal on the whole function
(src/relax/ir/dataflow_expr_rewriter.cc), even where the pattern does not match. Their bugs are TVM's.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Final
from unittest.mock import patch

import tvm_ffi
from tvm import relax
from tvm.relax.dpl import rewrite

CLEAN_UP: Final = (
    "but for a bug of TVM's in rewrite_call's clean-up (CanonicalizeBindings, EliminateCommonSubexpr)"
)

_MOST_ROUNDS: Final = 100


@dataclass
class Usage:
    """Whether a pass called `rewrite_call`, and whether one of its patterns matched."""

    called: bool = False
    matched: bool = False


@contextmanager
def watching_rewrite_call(*, clean_up: bool) -> Iterator[Usage]:
    """Inside, `rewrite_call` is watched. Without `clean_up`, it only rewrites."""
    usage, rewrite_call = Usage(), rewrite.ffi.rewrite_call if clean_up else _rewrite_only

    def watched(pattern: Any, rewriter: Callable[..., Any], function: Any) -> Any:
        def watched_rewriter(matched: Any, parts: Any) -> Any:
            replacement = rewriter(matched, parts)
            usage.matched |= not matched.same_as(replacement)
            return replacement

        usage.called = True
        return rewrite_call(pattern, watched_rewriter, function)

    with patch.object(rewrite.ffi, "rewrite_call", watched):
        yield usage


@relax.expr_functor.mutator
class _Rewriter(relax.PyExprMutator):  # type: ignore[misc]
    def __init__(self, pattern: Any, rewriter: Callable[..., Any], function: Any) -> None:
        super().__init__()
        self.pattern, self.rewriter = pattern, rewriter
        self.values = dict(relax.analysis.get_var2val(function).items())

    def visit_var_binding_(self, binding: Any) -> None:
        parts = self.pattern.extract_matched_expr(binding.value, self.values)
        if parts is not None and not isinstance(binding.value, relax.Var):
            binding = relax.VarBinding(binding.var, self.rewriter(binding.value, parts))
        super().visit_var_binding_(binding)


def _rewrite_only(pattern: Any, rewriter: Callable[..., Any], function: Any) -> Any:
    for _ in range(_MOST_ROUNDS):
        previous, function = function, _Rewriter(pattern, rewriter, function).visit_expr(function)
        if tvm_ffi.structural_equal(previous, function):
            break
    return function
