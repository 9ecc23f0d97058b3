"""Whether a wrong gradient is due to an operand that TVM's rules say they do not differentiate."""

from __future__ import annotations

from typing import Any, Final

from tvm import relax

from ....spec.operators.choices import SeededChoices
from ...compare.status import Status
from ...gradcheck.check import check_gradient
from ...subjects.failure import Failure, Kind
from ...subjects.subject import CotangentMode
from .loss import LossGradient
from .program import RelaxProgram, calls_in

_POSITIONS: Final = {"relax.full": 1, "relax.full_like": 1, "relax.nn.nll_loss": 2}


def is_about_a_constant_operand(failure: Failure) -> bool:
    """Whether the gradients are right if each such operand is given to `no_grad` first."""
    before = failure.before
    if failure.kind is not Kind.GRADIENT or failure.inputs is None or failure.after is None:
        return False
    assert isinstance(before, RelaxProgram)
    if all(_position_in(call) is None for call in calls_in(before.ir)):
        return False
    module = before.ir.clone()
    module[before.entry] = _Marking().visit_expr(before.function)
    verdict = check_gradient(
        RelaxProgram(module, before.entry, before.operators).module,
        LossGradient().sides(before, failure.after).target.module,
        failure.inputs,
        SeededChoices(0),
        cotangent_mode=CotangentMode.PARAMETER,
        upstream=failure.upstream,
        exact=False,
        strict_kinks=False,
    )
    return verdict.status is not Status.DIFFERS


def _position_in(call: Any) -> int | None:
    at = _POSITIONS.get(getattr(call.op, "name", ""))
    return at if at is not None and at < len(call.args) else None


@relax.expr_functor.mutator
class _Marking(relax.PyExprMutator):  # type: ignore[misc]
    def visit_call_(self, call: Any) -> Any:
        call = self.visit_expr_post_order(call)
        if (at := _position_in(call)) is None:
            return call
        args = [relax.op.grad.no_grad(each) if index == at else each for index, each in enumerate(call.args)]
        return relax.Call(call.op, args, call.attrs, call.ty_args)
