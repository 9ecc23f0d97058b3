"""One Relay pass of TVM, as a stage."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from ....interp.observation import is_plain
from ....interp.values import Value
from ....spec.errors import InputError, RelayError, TranslationError, TypeCheckError, Unsupported
from ....spec.module import Module
from ....spec.syntax import Constant, Expr, OpCall, Tuple, walk
from ....spec.text.binder_parser import REPEATED_BINDER
from ....spec.typecheck import typecheck
from ....spec.types import DataType
from ...subjects.compiler import Grouping
from ...subjects.failure import Crash, Failure, Malformed
from ...subjects.subject import Description, ModulePass
from ..single_calls import calls_alone
from .bridge import Answer, Step, bridge_to
from .dialect import without_boolean_sums
from .exchange import RelayCompiler, read_back
from .hints import RelayHints
from .limitations import RelayLimitations
from .passes import RelayPass
from .script import VALIDATE, RelayScripts


class RelaySubject(ModulePass):
    compiler: RelayCompiler

    def __init__(self, definition: RelayPass, python: str) -> None:
        self.definition = definition
        self.name = definition.name
        self.exact = definition.exact
        self.cotangent_mode = definition.cotangent_mode
        self.compiler = RelayCompiler(python)
        self.hints = RelayHints(definition, python)
        self.limitations = RelayLimitations(definition, self.compiler)
        self.grouping = _Grouping(definition)
        self.scripts = RelayScripts(definition, self.compiler)

    def description(self) -> Description:
        return {"kind": "relay", "pass": self.name, "python": self.compiler.python}

    def load(self) -> None:
        bridge_to(self.compiler.python).start()

    def check_that_it_can_be_made(self) -> None:
        """A pass that needs arguments, or a function that cannot be imported, is bad usage and no finding."""
        (answer,) = bridge_to(self.compiler.python).ask("", [Step(self.definition.construction)])
        if answer.complaint:
            raise InputError(f"cannot make the pass `{self.name}`: {answer.complaint}")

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
        if not self.definition.is_users:
            _require_constant_settings(module)
        *_, answer = self.compiler.ask(module, Step(self.definition.code, show=True, only_if_changed=True))
        if answer == Answer():
            return module
        # Most outputs are plainly sound. Asking TVM about each would double the time.
        if not answer.complaint and REPEATED_BINDER not in answer.text:
            with suppress(TranslationError, TypeCheckError):
                output = self._output(module, answer)
                typecheck(output)
                return output
        return self._step_by_step(module)

    def _step_by_step(self, module: Module) -> Module:
        """Find out who is at fault: our translation, the pass, or the pass's output."""
        self.compiler.check_round_trip(module, None)
        steps = Step(self.definition.code), Step(VALIDATE), Step("", show=True)
        answers = iter(self.compiler.ask(module, *steps))
        if complaint := next(answers).complaint:
            raise TranslationError(f"TVM fails on the program: {complaint}")
        if complaint := next(answers).complaint:
            raise Crash(complaint)
        if complaint := next(answers).complaint:
            raise Malformed(f"TVM itself refuses the output: {complaint}")
        return self._output(module, next(answers))

    def _output(self, source: Module, answer: Answer) -> Module:
        output = read_back(source, answer, "its output")
        return without_boolean_sums(output) if self.cotangent_mode else output


class _Grouping(Grouping):
    def __init__(self, definition: RelayPass) -> None:
        self.definition = definition

    def narrow(self, failure: Failure) -> Iterable[tuple[Module, tuple[Value, ...]]]:
        """A wrong rule or kernel shows in one call by itself."""
        if self.definition.cotangent_mode or self.definition.evaluates:
            return calls_alone(failure.program, failure.inputs, on_constants=self.definition.evaluates)
        return ()


def _require_tensors_and_tuples(module: Module) -> None:
    for part in typecheck(module).parts:
        has_data = any(isinstance(each, DataType) for each in module.types_within(part))
        if has_data or not is_plain(module, part):
            raise Unsupported("@main must take and give only tensors and tuples")


def _require_constant_settings(module: Module) -> None:
    """TVM's passes read them with `GetScalarFromConstant` (src/relay/transforms/pattern_utils.h)."""
    nodes = (node for function in module.functions.values() for node in walk(function))
    for call in (node for node in nodes if isinstance(node, OpCall)):
        for operand, arg in zip(module.operators[call.op].operands, call.args, strict=True):
            parts = arg.fields if isinstance(arg, Tuple) else [arg]
            if operand.is_setting and not all(map(_is_setting, parts)):
                raise Unsupported("TVM needs each zero point as a constant, and each scale as a positive one")


def _is_setting(node: Expr) -> bool:
    return isinstance(node, Constant) and (node.value.dtype.kind != "f" or bool((node.value > 0).all()))
