"""Whether compiled code is off only by the rounding errors of the kernels that it was made from."""

from __future__ import annotations

from ....interp.values import Handle
from ...compare.run_both import RunResult, run_against_compiled, run_both
from ...compare.status import Skip
from ...compare.tolerance import Agreement
from ...compare.trial import Runs, Trial
from ...subjects.failure import Failure, Kind
from ..undefined import FUEL
from .names import LEGALIZE
from .passes import run_pipeline
from .program import RelaxProgram


def is_rounding_of_kernels(failure: Failure) -> bool:
    """Whether the program agrees with its kernels in our interpreter, and they with the compiled result.

    The tolerance of compiled code knows only the steps of our reading, and a kernel may take others. The one
    for float16 attention rounds to float16 at every step.
    """
    before = failure.before
    if failure.kind is not Kind.DIFFERS or failure.inputs is None or isinstance(failure.actual, Handle):
        return False
    assert isinstance(before, RelaxProgram)
    try:
        kernels = RelaxProgram(run_pipeline(LEGALIZE, before.ir), before.entry, before.operators)
    except Exception:  # `FoldConstant` may have left alone a call on which legalising fails.
        return False
    if before.why_unreadable or kernels.why_unreadable or kernels.same_ir(before):
        return False
    trial, runs = Trial(failure.inputs), Runs(kernels.module)
    return _is_close(run_both(Runs(before.module), runs, trial, FUEL, exact=False)) and _is_close(
        run_against_compiled(runs, lambda _: failure.actual, trial, FUEL, exact=False)
    )


def _is_close(result: RunResult) -> bool:
    """A kernel whose rounding errors swallow an element whole has lost that element."""
    return isinstance(result, Agreement) and not any(
        each.mask.any() for each in result.unchecked.values() if each.reason is not Skip.NOT_A_NUMBER
    )
