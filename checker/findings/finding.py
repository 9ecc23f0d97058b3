"""A finding: a failure as plain data, which can be sent between processes, stored and shown."""

from __future__ import annotations

import platform
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path
from textwrap import indent
from typing import Any, Final, TypeAlias

import numpy as np

from ...interp.display import show
from ...interp.observation import has_plain_interface
from ...interp.values import Ref, Responder, Value
from ...spec.errors import InputError, RelayError
from ...spec.module import MAIN, Module
from ...spec.operators import OPERATORS, OperatorTable
from ...spec.text import parse
from ..compare.trial import Trial
from ..properties.outcome import Outcome
from ..subjects.compiler import Compiler
from ..subjects.failure import Failure, Kind
from ..subjects.program import Program, RelayProgram, as_program
from ..subjects.subject import Description, Stage
from .cause import Cause, cause_of
from .encoding import Json, decode, encode

FORMAT: Final = "relayspec-finding"
VERSION: Final = 1

_NOT_STORED: Final = ("operators", "folder", "listed_in", "known")
_VALUES: Final = ("inputs", "expected", "actual", "upstream", "tolerance")
_VARIANTS_SHOWN: Final = 12

# The guilty stage, the family of the kind, and the symptom: what minimising must keep.
Signature: TypeAlias = tuple[str, Kind, str]


@dataclass(frozen=True)
class NativeProgram:
    """A program in a compiler's own IR: `text` is for people, and `stored` for `Compiler.restore`."""

    language: str
    text: str
    stored: str


@dataclass(frozen=True, kw_only=True)
class Finding:
    """`pipeline` fails on `program`, and its last stage is the `guilty` one.

    `before_text` is what that stage was given, if that is not the program, and `output_text` what it made.
    These are Relay text. `native` has those of "program", "before" and "after" that are in another IR.
    `values` holds the encoded values of the `Failure`. `plain` says that no function or reference goes into
    or comes out of @main. `unconfirmed` says why the failure could not be shown a second time, if it could
    not. `variants` are failures with other causes that are probably the same bug. `origin` names the test or
    the script that applied the pass, if it was watched.
    """

    kind: Kind
    message: str
    symptom: str
    cause: Cause
    pipeline: tuple[str, ...]
    subjects: tuple[Description, ...]
    text: str
    before_text: str | None = None
    output_text: str | None = None
    native: Mapping[str, NativeProgram] = field(default_factory=dict, repr=False)
    values: Mapping[str, Json | None] = field(default_factory=dict, repr=False)
    caller_seed: int = 0
    case: str = ""
    origin: str = ""
    nodes: int = 0
    original_nodes: int = 0
    minimised: bool = False
    unconfirmed: str = ""
    plain: bool = True
    killed_process: bool = False
    seconds_to_find: float = 0.0
    seconds_to_minimise: float = 0.0
    reproducer: str | None = field(default=None, repr=False)
    bug_report: str | None = field(default=None, repr=False)
    variants: tuple[Finding, ...] = field(default=(), repr=False)
    versions: Mapping[str, str] = field(default_factory=dict, repr=False)
    operator_files: tuple[str, ...] = ()

    operators: OperatorTable | None = field(default=None, repr=False, compare=False)
    folder: Path | None = None
    listed_in: Path | None = None
    known: bool = False

    @cached_property
    def program(self) -> Module:
        return self._parse(self.text)

    @cached_property
    def before(self) -> Module:
        """The guilty stage's input."""
        return self.program if self.before_text is None else self._parse(self.before_text)

    @cached_property
    def output(self) -> Module | None:
        """The guilty stage's output, if it gave one that can be read."""
        try:
            return None if self.output_text is None else self._parse(self.output_text)
        except RelayError:
            return None

    @property
    def guilty(self) -> str:
        return self.pipeline[-1]

    @property
    def inputs(self) -> tuple[Value, ...] | None:
        """@main's arguments: a new copy each time, since a run changes the references it is given."""
        inputs: tuple[Value, ...] | None = decode(self.values.get("inputs"))
        return inputs

    @property
    def expected(self) -> Value:
        return decode(self.values.get("expected"))

    @property
    def actual(self) -> Value:
        return decode(self.values.get("actual"))

    @property
    def upstream(self) -> Value:
        return decode(self.values.get("upstream"))

    @property
    def signature(self) -> Signature:
        return self.guilty, self.kind.family, self.symptom

    @property
    def complexity(self) -> tuple[bool, bool, bool, int]:
        """Lower for a finding that is easier to understand."""
        return not self.minimised, bool(self.unconfirmed), not self.plain, self.nodes

    @property
    def trials(self) -> list[Trial]:
        inputs = self.inputs
        return [] if inputs is None else [Trial(inputs, self.caller_seed)]

    def failure(self, compiler: Compiler | None = None) -> Failure:
        """The guilty stage's failure. Only with its compiler does that have programs in their own IR."""
        before: Program = RelayProgram(self.before)
        after: Program | None = None if self.output is None else RelayProgram(self.output)
        if compiler and "before" in self.native:
            before = compiler.restore(self.native["before"].stored)
        if compiler and "after" in self.native:
            after = compiler.restore(self.native["after"].stored)
        values = {name: decode(self.values.get(name)) for name in _VALUES}
        return Failure(
            self.kind,
            self.message,
            self.before,
            self.output,
            symptom=self.symptom,
            before=before,
            after=after,
            **values,
        )

    @property
    def title(self) -> str:
        within = f" (the first guilty pass of {','.join(self.pipeline)})" if len(self.pipeline) > 1 else ""
        origin = f", in {self.origin}" if self.origin else ""
        return f"{self.kind} in {self.guilty}{within}{origin}{' (unconfirmed)' if self.unconfirmed else ''}"

    def remarks(self) -> list[str]:
        """Lines on why the finding is unconfirmed, and on its variants."""
        lines = [f"unconfirmed: {self.unconfirmed}"] if self.unconfirmed else []
        for each in self.variants[:_VARIANTS_SHOWN]:
            how = f"with {each.cause.details}" if each.minimised else "on a program that was not minimised"
            lines.append(f"also fails {how}" + (f", in {each.origin}" if each.origin else ""))
        if others := len(self.variants[_VARIANTS_SHOWN:]):
            lines.append(f"and in {others} more ways, which --json lists")
        return lines

    def listings(self) -> list[tuple[str, str]]:
        """The programs, each under a heading."""
        shrunk = f", from {self.original_nodes:,}" if self.minimised else ", not minimised"
        native = {role: program.text for role, program in self.native.items()}
        if len(self.pipeline) == 1 and "before" in native:
            native["program"] = native.pop("before")
        listings = [
            (f"program ({self.nodes:,} nodes{shrunk})", native.get("program", self.text)),
            (f"given to {self.guilty}", native.get("before", None if native else self.before_text)),
            (f"after {self.guilty}", native.get("after", self.output_text)),
        ]
        return [
            (heading, _listing(text, saved=self.folder is not None))
            for heading, text in listings
            if text is not None
        ]

    def facts(self) -> list[tuple[str, str]]:
        """The inputs and the results, each with a label."""
        inputs = label_inputs(self.before, self.inputs) if self.values.get("inputs") else []
        results = [("upstream", self.upstream), ("expected", self.expected), ("actual", self.actual)]
        return inputs + [(label, show(value)) for label, value in results if value is not None]

    def __str__(self) -> str:
        sections = [f"{self.title}: {self.message}"]
        sections += [f"{heading}:\n{indent(text, '    ')}" for heading, text in self.listings()]
        sections += [aligned(self.facts()), "\n".join(self.remarks())]
        return "\n\n".join(filter(None, sections))

    def to_json(self) -> Json:
        stored = {
            each.name: getattr(self, each.name) for each in fields(self) if each.name not in _NOT_STORED
        }
        stored["program"] = stored.pop("text")
        stored["cause"] = asdict(self.cause)
        stored["native"] = {role: asdict(program) for role, program in self.native.items()}
        stored["variants"] = [each.to_json() for each in self.variants]
        return {"format": FORMAT, "version": VERSION, "guilty": self.guilty, **stored}

    @classmethod
    def from_json(cls, stored: Any, where: str) -> Finding:
        require_format(stored, FORMAT, VERSION, where)
        try:
            given = {each.name: stored[each.name] for each in fields(cls) if each.name in stored}
            given |= {name: tuple(stored[name]) for name in ("pipeline", "subjects", "operator_files")}
            given |= {"kind": Kind(stored["kind"]), "text": stored["program"]}
            cause = stored["cause"]
            given["cause"] = Cause(cause["key"], tuple(cause["needs"]), tuple(cause.get("makes", ())))
            given["native"] = {role: NativeProgram(**each) for role, each in stored.get("native", {}).items()}
            given["variants"] = tuple(cls.from_json(each, where) for each in stored.get("variants", ()))
            finding = cls(**{name: value for name, value in given.items() if name not in _NOT_STORED})
            finding._validate()
        except (LookupError, TypeError, ValueError, ArithmeticError, AttributeError) as error:
            raise InputError(f"{where} is a damaged finding: {type(error).__name__}: {error}") from None
        return finding

    def _validate(self) -> None:
        for value in self.values.values():
            decode(value)
        texts = [self.text, self.message, self.symptom, self.case, self.origin, self.unconfirmed, self.guilty]
        texts += [*self.pipeline, *self.operator_files, self.cause.key, *self.cause.needs, *self.cause.makes]
        texts += [text for program in self.native.values() for text in asdict(program).values()]
        if not self.subjects or not all(isinstance(each, dict) for each in self.subjects):
            raise TypeError("its stages are not described")
        if not set(self.native) <= {"program", "before", "after"}:
            raise ValueError("a program has an unknown role")
        numbers = self.caller_seed, self.nodes, self.original_nodes
        if not all(isinstance(each, str) for each in texts) or not all(type(each) is int for each in numbers):
            raise TypeError("a field has the wrong type")

    def _parse(self, text: str) -> Module:
        """A program in another IR that could not be read has no text."""
        return parse(text, name="<finding>", operators=self.operators or OPERATORS) if text else Module({})


def finding_from(stages: Sequence[Stage], given: Module | Program, outcome: Outcome, case: str) -> Finding:
    """The finding for a failed outcome of these stages on a program."""
    failure, kept, program = outcome.failure, stages[: outcome.guilty + 1], as_program(given)
    assert failure is not None
    module = program.module_or_empty
    text, before_text = _printed(module) or "", _printed(failure.program) or ""
    programs = {"program": program, "before": failure.before, "after": failure.after}
    return Finding(
        kind=failure.kind,
        message=failure.message,
        symptom=failure.symptom,
        cause=cause_of(kept[-1], failure),
        pipeline=tuple(stage.name for stage in kept),
        subjects=tuple({**stage.description(), "exact": stage.exact} for stage in kept),
        text=text,
        before_text=before_text if outcome.guilty or before_text != text else None,
        output_text=_printed(failure.output),
        native={role: native for role, each in programs.items() if (native := _native(each))},
        values={name: encode(getattr(failure, name)) for name in _VALUES},
        caller_seed=outcome.trial.seed if outcome.trial else 0,
        case=case,
        nodes=program.size,
        original_nodes=program.size,
        plain=MAIN not in module.functions or has_plain_interface(module),
        versions=own_versions(),
    )


def _native(program: Program | None) -> NativeProgram | None:
    if program is None or isinstance(program, RelayProgram):
        return None
    try:
        return NativeProgram(program.language, program.text, program.stored)
    except Exception:
        # TVM refuses to print some of the ill-formed modules that a pass can build.
        return None


def _printed(module: Module | None) -> str | None:
    try:
        return str(module) if module and module.functions else None
    except Exception:
        # A pass can build something so broken that there is no text for it.
        return None


@cache
def own_versions() -> dict[str, str]:
    try:
        version = metadata.version("relayspec")
    except metadata.PackageNotFoundError:
        version = "unknown"
    return {"relayspec": version, "python": platform.python_version(), "numpy": np.__version__}


def require_format(stored: Any, name: str, version: int, where: str) -> None:
    if not isinstance(stored, dict) or stored.get("format") != name:
        raise InputError(f'{where} is not in the format "{name}"')
    if stored.get("version") != version:
        found = stored.get("version")
        raise InputError(
            f'{where} has version {found} of "{name}", and this relayspec reads version {version}'
        )


def label_inputs(module: Module, inputs: Sequence[Value] | None) -> list[tuple[str, str]]:
    """Parameters with their arguments. An alias is shown as the name of the first such argument."""
    labelled: list[tuple[str, str]] = []
    first_names: dict[int, str] = {}
    names = [f"%{param.name}" for param in module.main.params] if MAIN in module.functions else []
    for position, value in enumerate(inputs or ()):
        name = names[position] if position < len(names) else str(position)
        first = first_names.setdefault(id(value), name) if isinstance(value, Ref) else name
        shown = (
            f"a function that returns in turn {show(value.results)}"
            if isinstance(value, Responder)
            else show(value)
        )
        labelled.append((f"input {name}", shown if first == name else f"the same reference as {first}"))
    return labelled


def aligned(facts: Sequence[tuple[str, str]]) -> str:
    width = max((len(label) for label, _ in facts), default=0)
    return "\n".join(f"{label:<{width}}  {text}" for label, text in facts)


def _listing(text: str, *, saved: bool) -> str:
    """Without the version line, nor the tensors' encoding if a saved file has it."""
    text = text.partition("\n")[2] if text.startswith("#[version") else text
    program, marker, _ = text.partition("\n#[metadata]")
    return (f"{program}{marker} (in the saved file)" if marker and saved else text).strip("\n")
