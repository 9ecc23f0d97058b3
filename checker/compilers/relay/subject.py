"""One Relay pass of TVM, as a subject."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Final

import numpy as np

from ....interp import run
from ....interp.leaves import leaves
from ....interp.observation import is_plain
from ....interp.values import Value
from ....spec.errors import InputError, ParseError, RelayError, TypeCheckError
from ....spec.module import Module
from ....spec.operators.choices import SeededChoices
from ....spec.text import parse
from ....spec.text.binder_parser import REPEATED_BINDER
from ....spec.typecheck import typecheck
from ....spec.types import DTYPES, DataType
from ...compare.equivalence import equivalent
from ...generate import Options
from ...generate.options import MIXED
from ...gradcheck import check_gradient
from ...subjects.subject import (
    Crash,
    Description,
    Failure,
    Kind,
    Malformed,
    Transformer,
    TranslationError,
    Unsupported,
)
from ..single_calls import calls_alone
from ..undefined import undefined_in_constants, undefined_in_run
from .bridge import Answer, Step, bridge_to
from .dialect import UNWRITABLE, for_tvm, reading_code, without_boolean_sums
from .passes import DOCUMENTED_LIMITS, RelayPass
from .script import TOLERANCE, VALIDATE, write_script

# A script can pass only tensors and tuples. To TVM a `?` is no run-time check, and few kernels take a
# size of 0. On a ladder, a pass that walks a graph as a tree would spend the whole campaign on one hang.
_NEVER_GENERATED: Final = ("main_references", "main_functions", "main_data", "dynamic", "empty", "ladders")


class RelaySubject(Transformer):
    outside = True
    patience = 20.0

    def __init__(self, definition: RelayPass, python: str) -> None:
        self.definition = definition
        self.python = python
        self.name = definition.name
        self.exact = definition.exact
        self.cotangent_mode = definition.cotangent_mode
        self.weight = definition.weight

    def description(self) -> Description:
        return {"kind": "relay", "pass": self.name, "python": self.python}

    def load(self) -> None:
        bridge_to(self.python).start()

    def check_that_it_can_be_made(self) -> None:
        """A pass that needs arguments, or a function that cannot be imported, is bad usage and no finding."""
        (answer,) = bridge_to(self.python).ask("", [Step(self.definition.construction)])
        if answer.complaint:
            raise InputError(f"cannot make the pass `{self.name}`: {answer.complaint}")

    def versions(self) -> Mapping[str, str]:
        return {"tvm": bridge_to(self.python).facts["version"]}

    def restrict(self, options: Options) -> Options:
        offered = bridge_to(self.python).facts["differentiable" if self.cotangent_mode else "operators"]
        # TVM's kernels for the CPU compute float16 in steps of their own.
        dtypes = [dtype for dtype in DTYPES if self.exact or dtype != "float16"]
        if self.cotangent_mode:
            dtypes = ["float32", "float64", "int32", "bool"]
        options = options.without(*_NEVER_GENERATED, *self.definition.refuses)
        options = options.within(operators=set(offered) - UNWRITABLE, dtypes=dtypes)
        if self.definition.profiles and options.profiles == MIXED:
            options = replace(options, profiles=self.definition.profiles)
        if self.definition.size:
            options = replace(options, size=min(options.size, self.definition.size))
        return replace(options, differentiable=True) if self.cotangent_mode else options

    def transform(self, module: Module) -> Module:
        try:
            return self._exchange(module)
        except RelayError:
            raise
        except Exception as error:
            # TVM's failures arrive as answers, so this one is ours.
            raise TranslationError(f"{type(error).__name__}: {error}") from error

    def _exchange(self, module: Module) -> Module:
        _require_tensors_and_tuples(module)
        *_, answer = self._ask(module, Step(self.definition.code, show=True))
        # Most outputs are plainly sound. Asking TVM about each would double the time.
        if not answer.complaint and REPEATED_BINDER not in answer.text:
            with suppress(TranslationError, TypeCheckError):
                output = self._output(module, answer)
                typecheck(output)
                return output
        return self._step_by_step(module)

    def _step_by_step(self, module: Module) -> Module:
        """Find out who is at fault: our translation, the pass, or the pass's output."""
        self._check_round_trip(module, None)
        answers = iter(self._ask(module, Step(self.definition.code), Step(VALIDATE), Step("", show=True)))
        if complaint := next(answers).complaint:
            raise TranslationError(f"TVM fails on the program: {complaint}")
        if complaint := next(answers).complaint:
            if DOCUMENTED_LIMITS.search(complaint):
                raise Unsupported(" ".join(complaint.split()))
            raise Crash(complaint)
        if complaint := next(answers).complaint:
            raise Malformed(f"TVM itself refuses the output: {complaint}")
        return self._output(module, next(answers))

    def _ask(self, module: Module, *steps: Step, echo: bool = False) -> list[Answer]:
        """The first answer is to reading the program."""
        program = for_tvm(module)
        return bridge_to(self.python).ask(program, [Step(reading_code(program), show=echo), *steps])

    def _output(self, source: Module, answer: Answer) -> Module:
        output = _read_back(source, answer, "its output")
        return without_boolean_sums(output) if self.cotangent_mode else output

    def _check_round_trip(self, source: Module, inputs: Sequence[Value] | None) -> None:
        """With no pass in between, what TVM reads and prints must still be our program."""
        (echo,) = self._ask(source, echo=True)
        returned = _read_back(source, echo, "the program")
        verdict = equivalent(source, returned, inputs=inputs, runs=1, fuel=2000)
        if verdict.status in ("differs", "invalid"):
            raise TranslationError(f"the round trip through TVM changed the program: {verdict.status}")

    def excuse(self, failure: Failure) -> str | None:
        if failure.kind is Kind.INVALID and failure.output and failure.symptom != "changed type":
            raise TranslationError(f"only our type checker refuses TVM's output: {failure.symptom}")
        if self.definition.evaluates and (reason := _undefined_for_kernels(failure)):
            return f"TVM's kernels do not define {reason}"
        if failure.output is None:
            return None
        self._check_round_trip(failure.program, failure.inputs)
        if not self.exact and failure.actual is not None and not _differs_plainly(failure):
            return "TVM's kernels round differently, and promise nothing for NaN or infinity"
        return self._gradient_convention(failure) if failure.kind is Kind.GRADIENT else None

    def narrow(self, failure: Failure) -> Iterable[tuple[Module, tuple[Value, ...]]]:
        """A wrong rule or kernel shows in one call by itself."""
        if self.cotangent_mode or self.definition.evaluates:
            return calls_alone(failure.program, failure.inputs, on_constants=not self.cotangent_mode)
        return ()

    def reproducer(self, failure: Failure) -> str | None:
        return write_script(self.definition, failure, self.versions()["tvm"], self.patience)

    def _gradient_convention(self, failure: Failure) -> str | None:
        assert self.cotangent_mode is not None and failure.output is not None and failure.inputs is not None
        if any(leaf.dtype.kind != "f" for leaf in leaves(failure.expected[0])):
            return "TVM seeds integer and bool results too"
        derived = partial(_with_float_gradients_only, failure.output)
        oracle = partial(check_gradient, cotangent_mode=self.cotangent_mode, strict_kinks=False)
        found = oracle(failure.program, derived, failure.inputs, SeededChoices(0))
        return None if found.status == "differs" else "TVM has its own conventions at kinks and for integers"


def _require_tensors_and_tuples(module: Module) -> None:
    for part in typecheck(module).parts:
        has_data = any(isinstance(each, DataType) for each in module.types_within(part))
        if has_data or not is_plain(module, part):
            raise Unsupported("@main must take and give only tensors and tuples")


def _read_back(source: Module, answer: Answer, what: str) -> Module:
    if answer.complaint:
        raise TranslationError(f"TVM fails on {what}: {answer.complaint}")
    try:
        return parse(answer.text, name="<TVM>", operators=source.operators)
    except ParseError as error:
        raise TranslationError(f"we cannot read TVM's text of {what}: {error.message}") from None


def _undefined_for_kernels(failure: Failure) -> str | None:
    in_run = failure.inputs is not None and undefined_in_run(failure.program, failure.inputs)
    return in_run or undefined_in_constants(failure.program)


def _differs_plainly(failure: Failure) -> bool:
    """Whether the finding's script, which has a fixed tolerance, could tell the results apart."""
    for want, got in zip(leaves(failure.expected), leaves(failure.actual), strict=True):
        if want.shape != got.shape:
            return True
        if not np.isclose(got, want, TOLERANCE, TOLERANCE)[np.isfinite(want)].all():
            return True
    return False


def _with_float_gradients_only(derived: Module, inputs: Sequence[Value]) -> Value:
    def cleared(value: Value) -> Value:
        if isinstance(value, tuple):
            return tuple(map(cleared, value))
        return value if value.dtype.kind == "f" else np.zeros_like(value)

    result, gradients = run(derived, *inputs, fuel=100_000)
    return result, cleared(gradients)
