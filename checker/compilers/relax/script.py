"""A failure as a script that needs only TVM and numpy."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from textwrap import indent
from typing import Any, Final

import numpy as np

from ....interp import run
from ....interp.comparison import TOLERANCE, first_difference
from ....interp.leaves import leaves, with_leaves
from ....interp.values import Value
from ....spec.module import MAIN
from ...subjects.loading import load_function
from ...subjects.subject import Failure, Kind
from .driver import makes_a_pass
from .listing import array, listing, python_tuple
from .loss import ADJOINT
from .stages import BUILD, GRADIENT, Stage

_HEAD: Final = '''\
"""{title}

Exits with 1 (or dies) if the failure shows, with 0 if it does not, and with 2 on any other error.
"""

import os, sys, traceback

sys.excepthook = lambda *error: (traceback.print_exception(*error), os._exit(2))
os.environ["TOPHUB_LOCATION"] = "NONE"
sys.modules["torch"] = None  # TVM would spend seconds importing it.

import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I, relax as R, tirx as T
'''

_REFERENCES: Final = """\
def copied(value):
    if isinstance(value, tvm.ir.Array):
        return tvm.runtime.convert([copied(each) for each in value])
    return tvm.runtime.tensor(value.numpy()) if hasattr(value, "numpy") else value

class Cell:
    def __init__(self, value):
        self.value = copied(value)

tvm.register_global_func("relayspec.ref_new", lambda value: Cell(value))
tvm.register_global_func("relayspec.ref_read", lambda cell: copied(cell.value))
tvm.register_global_func("relayspec.ref_write", lambda cell, value: cell.__init__(value) or ())
"""

_EXPECT_AN_ERROR: Final = """\
try:
{steps}
except Exception as error:
    traceback.print_exc()
    sys.exit(1 if type(error).__name__ == {error!r} else 2)
"""

_COMPARE: Final = """\
def leaves(value):
    return [value.numpy()] if hasattr(value, "numpy") else [x for each in value or () for x in leaves(each)]

def agree(right, found):
    tolerance = {tolerance}[right.itemsize] if right.dtype.kind == "f" else None
    if (right.shape, right.dtype) != (found.shape, found.dtype) or tolerance is None:
        return right.dtype == found.dtype and np.array_equal(right, found)
    return {close}

expected = {expected}
actual = {actual}
print("expected", *expected, "actual", *actual, sep="\\n")
sys.exit(0 if len(expected) == len(actual) and all(map(agree, expected, actual)) else 1)
"""
_CLOSE: Final = "np.allclose(found, right, tolerance, tolerance / 100, equal_nan=True)"


def script(failure: Failure, stages: Sequence[Stage], module: Any, wrt: Sequence[int], *, lift: bool) -> str:
    """`module` is the Relax module that the stages were given, and `wrt` what Gradient differentiates in."""
    text, differentiates = listing(module), any(stage.name == GRADIENT for stage in stages)
    steps = [step for stage in stages if stage.name != BUILD for step in _steps(stage, wrt)]
    compares = failure.kind in (Kind.DIFFERS, Kind.GRADIENT)
    if compares or stages[-1].name == BUILD:
        steps += _steps(Stage("LambdaLift"), wrt) * lift
        steps.append('vm = relax.VirtualMachine(tvm.compile(mod, "llvm"), tvm.cpu())')
        if failure.inputs is not None:
            args = (*failure.inputs, *[_upstream(failure)] * differentiates)
            entry = ADJOINT if differentiates else MAIN
            steps.append(f'out = vm["{entry}"]({", ".join(_tvm_value(each) for each in args)})')
    elif failure.kind is Kind.INVALID and not differentiates:
        steps.append('assert tvm.ir.Type.is_base_of(Module["main"].ty, mod["main"].ty), "the type changed"')
    body = "\n".join(["mod = Module", *steps])
    if compares:
        body += "\n\n" + _comparison(failure, wrt if differentiates else None)
    else:
        body = _EXPECT_AN_ERROR.format(steps=indent(body, "    "), error=_error_type(failure))
    title = f"{','.join(map(str, stages))}: {failure.message.splitlines()[0][:200]}"
    head = _HEAD.format(title=title.replace("\\", "/").replace('"""', "'''"))
    return "\n".join(filter(None, [head, _REFERENCES * ("relayspec.ref_" in text), text, body]))


def _error_type(failure: Failure) -> str:
    named = re.match(r"(\w+): ", failure.message)
    return named[1] if named else "AssertionError"


def _upstream(failure: Failure) -> Value:
    if failure.upstream is not None:
        return failure.upstream
    result = run(failure.program, *failure.inputs or ())
    return with_leaves(result, map(np.ones_like, leaves(result)))


def _steps(stage: Stage, wrt: Sequence[int]) -> list[str]:
    check = "relax.analysis.well_formed(mod)"
    if stage.name == GRADIENT:
        return [
            f'wrt = [mod["{MAIN}"].params[i] for i in {list(wrt)}]',
            f'mod = relax.transform.Gradient("{MAIN}", wrt)(mod)',
            check,
            f'for param, gradient in zip(wrt, mod["{ADJOINT}"].ret_ty.fields[1].fields):',
            '    assert param.ty == gradient, f"{param.ty} gets a gradient of type {gradient}"',
        ]
    if not stage.is_users:
        return [f"mod = relax.transform.{stage.name}{stage.arguments or '()'}(mod)", check]
    place, _, name = stage.name.rpartition(":")
    path = Path(place).resolve() if place.endswith(".py") else None
    folder, home = (path.parent, path.stem) if path else (Path.cwd(), place)
    made = stage.arguments or "()" * makes_a_pass(load_function(stage.name))
    return [f"sys.path.append({str(folder)!r})", f"import {home}", f"mod = {home}.{name}{made}(mod)", check]


def _comparison(failure: Failure, wrt: Sequence[int] | None) -> str:
    expected, actual = failure.expected, "leaves(out)"
    if wrt is not None:
        expected, actual = (expected[0], *(expected[1][at] for at in wrt)), "leaves([out[0][1], out[1]])"
    listed = f"[{', '.join(map(array, leaves(expected)))}]"
    is_gross = failure.actual is None or first_difference(failure.expected, failure.actual, exact=False)
    close = _CLOSE if is_gross else "right.tobytes() == found.tobytes()"
    return _COMPARE.format(tolerance=TOLERANCE, close=close, expected=listed, actual=actual)


def _tvm_value(value: Value) -> str:
    return (
        python_tuple(map(_tvm_value, value))
        if isinstance(value, tuple)
        else f"tvm.runtime.tensor({array(value)})"
    )
