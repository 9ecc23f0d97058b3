"""The standalone script of a finding. TVM alone is the judge in it, so that it confirms our verdict."""

from __future__ import annotations

from textwrap import indent
from typing import Final

import numpy as np

from ....interp.leaves import leaves
from ....interp.values import Value
from ...subjects.subject import Failure, Kind
from .dialect import for_tvm, reading_code
from .passes import RelayPass

VALIDATE: Final = """\
for function in mod.functions.values():
    assert not relay.analysis.free_vars(function), "a variable is unbound"
    assert relay.analysis.well_formed(function), "a variable is bound twice, or used outside its scope"
typed = relay.transform.InferType()(mod)"""

TOLERANCE: Final = 1e-3

_OPENING: Final = '''\
"""TVM {version}, {name}: {kind}. Exits with status 1 while the bug is there."""
import multiprocessing, os, sys, traceback
os.environ["TOPHUB_LOCATION"] = "NONE"
sys.excepthook = lambda *error: (traceback.print_exception(*error), os._exit(2))
sys.path.insert(0, os.getcwd())
import numpy as np
import tvm
from tvm import relay

PROGRAM = r"""{program}"""

def read():
{read}
    return mod

def transform(mod):
{code}
    return mod
'''

_RUN: Final = """
def leaves(value):
    return [value.numpy()] if hasattr(value, "numpy") else [leaf for field in value for leaf in leaves(field)]

def run(mod):
    inputs = [{inputs}]
    return leaves(relay.create_executor("debug", mod=mod).evaluate()(*inputs))
"""

_COMPARE: Final = """
def is_right(result):
    return all(np.allclose(got, want, {tolerance}, {tolerance}, True) for got, want in zip(result, expected))

expected = [{expected}]
before, after = run(read()), run(transform(read()))
print("expected:", expected, "\\nbefore:  ", before, "\\nafter:   ", after)
sys.exit(int(is_right(before) and {wrong}))
"""

_FAIL: Final = """
def attempt(mod):
{attempt}

child = multiprocessing.get_context("fork").Process(target=attempt, args=(read(),), daemon=True)
child.start()
child.join({seconds})
print("still running" if child.exitcode is None else f"exit status {{child.exitcode}}")
sys.exit(int(child.exitcode != 0))
"""

_SAME_TYPE: Final = 'tvm.ir.assert_structural_equal(typed["main"].checked_type, read()["main"].checked_type)'
_OTHER_BITS: Final = "[each.tobytes() for each in before] != [each.tobytes() for each in after]"


def write_script(definition: RelayPass, failure: Failure, version: str, patience: float) -> str | None:
    """None for a failure that TVM alone cannot show, such as output that is too large."""
    program = for_tvm(failure.program)
    opening = _OPENING.format(
        version=version,
        name=definition.name.replace('"', "'"),
        kind=failure.kind,
        program=program,
        read=indent(reading_code(program), "    "),
        code=indent(definition.code, "    "),
    )
    attempt = ["mod = transform(mod)"]
    if failure.kind in (Kind.DIFFERS, Kind.GRADIENT):
        opening += _RUN.format(inputs=", ".join(map(_spell, failure.inputs or ())))
        if failure.actual is not None:
            expected = ", ".join(map(_spell, leaves(failure.expected)))
            wrong = _OTHER_BITS if definition.exact else "not is_right(after)"
            return opening + _COMPARE.format(tolerance=TOLERANCE, expected=expected, wrong=wrong)
        opening += '\nprint("before:", run(read()))\n'
        attempt.append('print("after:", run(mod))')
    elif failure.kind is Kind.INVALID:
        attempt += [VALIDATE] if definition.cotangent_mode else [VALIDATE, _SAME_TYPE]
    elif failure.kind not in (Kind.CRASH, Kind.HANG):
        return None
    return opening + _FAIL.format(attempt=indent("\n".join(attempt), "    "), seconds=round(2 * patience))


def _spell(value: Value) -> str:
    if isinstance(value, tuple):
        return f"({''.join(f'{_spell(field)}, ' for field in value)})"
    elements = repr(value.tolist()).replace("nan", "np.nan").replace("inf", "np.inf")
    return f'np.array({elements}, "{np.dtype(value.dtype).name}")'
