"""The standalone script of a finding. Only TVM runs the programs in it, so that it confirms our verdict."""

from __future__ import annotations

from textwrap import indent
from typing import Final

import numpy as np

from ....interp.leaves import leaves
from ....interp.values import Value
from ...subjects.compiler import Compiler, Scripts
from ...subjects.failure import Failure, Kind
from ..script_text import agree_function, array, array_list, opening, python_tuple
from .dialect import for_tvm, reading_code
from .passes import RelayPass

VALIDATE: Final = """\
for function in mod.functions.values():
    assert not relay.analysis.free_vars(function), "a variable is unbound"
    assert relay.analysis.well_formed(function), "a variable is bound twice, or used outside its scope"
typed = relay.transform.InferType()(mod)"""

_PROGRAM: Final = '''\
import multiprocessing
import numpy as np
import tvm
from tvm import relay

PROGRAM = r"""{program}"""

{construction}

def read():
{read}
    return mod

def transform(mod):
{application}
    return mod
'''

_RUN: Final = """\
def leaves(value):
    return [value.numpy()] if hasattr(value, "numpy") else [leaf for field in value for leaf in leaves(field)]

def run(mod):
    inputs = [{inputs}]
    return leaves(relay.create_executor("debug", mod=mod).evaluate()(*inputs))
"""

_COMPARE: Final = """\
expected = {expected}
start()
actual = run(transform(read()))
print("expected", *expected, "actual", *actual, sep="\\n")
finish(not agree(expected, actual))
"""

_FAIL: Final = """\
def attempt(mod):
{attempt}

child = multiprocessing.get_context("fork").Process(target=attempt, args=(read(),), daemon=True)
start()
child.start()
child.join({seconds})
print("still running" if child.exitcode is None else f"exit status {{child.exitcode}}")
finish(child.exitcode != 0)
"""

_SAME_TYPE: Final = 'tvm.ir.assert_structural_equal(typed["main"].checked_type, read()["main"].checked_type)'


class RelayScripts(Scripts):
    def __init__(self, definition: RelayPass, compiler: Compiler) -> None:
        self.definition = definition
        self.compiler = compiler

    def reproducer(self, failure: Failure) -> str | None:
        """None for a failure that TVM alone cannot show, such as output that is too large."""
        if (ending := self._ending(failure)) is None:
            return None
        definition, text = self.definition, for_tvm(failure.program)
        program = _PROGRAM.format(
            program=text,
            construction=definition.construction,
            read=indent(reading_code(text), "    "),
            application=indent(definition.application, "    "),
        )
        title = f"TVM {self.compiler.versions()['tvm']}, {definition.name}: {failure.kind}"
        return "\n".join([opening(title), program, *ending])

    def _ending(self, failure: Failure) -> list[str] | None:
        sections, attempt = [], ["mod = transform(mod)"]
        if failure.kind in (Kind.DIFFERS, Kind.GRADIENT):
            sections.append(_RUN.format(inputs=", ".join(map(_argument, failure.inputs or ()))))
            if all(isinstance(each, np.ndarray) for each in leaves(failure.actual)):
                is_gradient = failure.kind is Kind.GRADIENT
                expected = array_list(leaves(failure.expected)) if is_gradient else "run(read())"
                return [*sections, agree_function(failure), _COMPARE.format(expected=expected)]
            sections.append('print("before:", run(read()))\n')
            attempt.append('print("after:", run(mod))')
        elif failure.kind is Kind.INVALID:
            attempt += [VALIDATE] if self.definition.cotangent_mode else [VALIDATE, _SAME_TYPE]
        elif failure.kind not in (Kind.CRASH, Kind.HANG):
            return None
        seconds = round(2 * self.compiler.patience)
        return [*sections, _FAIL.format(attempt=indent("\n".join(attempt), "    "), seconds=seconds)]


def _argument(value: Value) -> str:
    return python_tuple(map(_argument, value)) if isinstance(value, tuple) else array(value)
