"""Theorems, and how one is proved: every case, rank by rank."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Final, Literal

from ..spec.errors import TypeCheckError
from ..spec.limits import MAX_RANK
from ..spec.operators import OperatorTable
from ..spec.text import parse
from ..spec.typecheck import typecheck
from .case import Case, Failure
from .paths import Excluded, QueryLog, Replay, Search, searches
from .solver import as_smtlib, smallest_model
from .symbolic import FORK, NotSymbolic
from .unknowns import DTYPE_LABEL, Sweep

RANK_BOUND: Final = 5
_MAX_CASES: Final = 200_000
_MAX_UNDECIDED: Final = 3
_DTYPE_SAMPLES: Final = 6
_FEW_OPTIONS: Final = 5


@dataclass(frozen=True)
class Theorem:
    """A claim about operators, which `check(case)` states.

    `rank_polymorphic` says that the operators treat all axes of one role alike, such as all reduced axes,
    so that it is worth trying to extend the proof to every rank. A theorem that has more than
    `cases_to_go_on` at one rank is not taken to the next.
    """

    name: str
    statement: str
    operators: tuple[str, ...]
    check: Callable[[Case], None] = field(repr=False)
    rank_polymorphic: bool = False
    cases_to_go_on: int = 20_000


@dataclass(frozen=True)
class ValueTheorem:
    """A claim about the elements of tensors, with its own way to `prove` it for an operator table."""

    name: str
    statement: str
    operators: tuple[str, ...]
    prove: Callable[[OperatorTable], Result] = field(repr=False)


@dataclass(frozen=True)
class Counterexample:
    """A program on which a theorem fails. `checker_says` is the type checker's answer for it."""

    complaint: str
    program: str
    checker_says: str


@dataclass(frozen=True)
class Result:
    """The outcome of proving one theorem.

    It holds up to `rank`, or for every rank if that is None. `cases` counts those with satisfiable premises.
    With `of_values` it is about elements as well as types. With `at_drawn_shapes` it holds only for that
    many drawn calls, and `rank` says nothing.
    """

    name: str
    statement: str
    status: Literal["proved", "refuted", "unknown"]
    rank: int | None = None
    cases: int = 0
    queries: int = 0
    reason: str = ""
    counterexample: Counterexample | None = None
    smtlib: str = field(default="", repr=False)
    at_drawn_shapes: bool = False
    of_values: bool = False

    @property
    def extent(self) -> str:
        """One of: every rank, up to rank N, every size up to rank N, at N shapes, refuted, unknown."""
        if self.status != "proved":
            return self.status
        if self.at_drawn_shapes:
            return f"at {self.cases} shapes"
        if self.of_values:
            return f"every size up to rank {self.rank}"
        return "every rank" if self.rank is None else f"up to rank {self.rank}"


class _Undecided(Exception):
    """The theorem can be neither proved nor refuted. The argument is the reason."""


class _Refuted(Exception):
    """The theorem is false. The argument is the `Counterexample`."""


def prove_theorem(theorem: Theorem, operators: OperatorTable, *, smtlib: bool = False) -> Result:
    proof = _Proof(theorem, operators)
    result = Result(theorem.name, theorem.statement, "unknown")
    try:
        result = replace(result, status="proved", rank=proof.run())
        if not proof.cases:
            result = replace(result, status="refuted", rank=None, reason="its premises cannot be satisfied")
    except _Refuted as refuted:
        result = replace(
            result, status="refuted", counterexample=refuted.args[0], reason=refuted.args[0].complaint
        )
    except _Undecided as undecided:
        result = replace(result, reason=undecided.args[0])
    queries = proof.log.queries.values()
    text = "\n".join(as_smtlib(*query) for query in queries) if smtlib else ""
    return replace(result, cases=proof.cases, queries=len(queries), smtlib=text)


class _Proof:
    def __init__(self, theorem: Theorem, operators: OperatorTable) -> None:
        self.theorem, self.operators = theorem, operators
        self.log = QueryLog()
        self.cases = 0
        self._paths = 0

    def run(self) -> int | None:
        """The rank up to which the theorem holds. Low ranks come first, for the smallest counterexample."""
        rank, satisfied = 0, self._check_cases(Sweep(0))
        while rank < RANK_BOUND and (self._paths <= self.theorem.cases_to_go_on or not satisfied):
            rank += 1
            satisfied = self._check_cases(Sweep(rank))
        # With no case so far, it may be the usual dtypes that the relation refuses.
        samples = _varied(satisfied) or [{}]
        others = sum(len(self._check_cases(Sweep(rank, all_dtypes=True), pinned)) for pinned in samples)
        self.cases = len(satisfied) + others
        every_rank = self.theorem.rank_polymorphic and rank == RANK_BOUND and self._needs_no_new_lemma()
        if self.log.undecided:
            raise _Undecided("z3 could not decide a nonlinear claim")
        return None if every_rank else rank

    def _needs_no_new_lemma(self) -> bool:
        """Whether at each higher rank every claim splits into lemmas that are already proved."""
        known = len(self.log.lemmas)
        for rank in range(RANK_BOUND + 1, MAX_RANK + 1):
            self._check_cases(Sweep(rank, wide=True))
            if len(self.log.lemmas) > known:
                return False
        return True

    def _check_cases(self, sweep: Sweep, pinned: Mapping[str, int] | None = None) -> list[dict[str, int]]:
        """Check every case, and return the choices of those whose premises can be satisfied."""
        satisfied = []
        for search in self._searches(pinned or {}):
            token = FORK.set(search.fork)
            try:
                self.theorem.check(Case(self.operators, search, sweep))
            except Excluded:
                continue
            except NotSymbolic:
                raise _Undecided("a definition needs a size as a Python number") from None
            except Exception as error:
                self._refute(search, sweep, error)
            finally:
                FORK.reset(token)
            if search.surely_satisfiable:
                satisfied.append({k: v for k, v in search.chosen.items() if not k.startswith(DTYPE_LABEL)})
        return satisfied

    def _searches(self, pinned: Mapping[str, int]) -> Iterator[Search]:
        self._paths = 0
        for search in searches(self.log, pinned):
            self._paths += 1
            if self._paths > _MAX_CASES:
                raise _Undecided(f"there are more than {_MAX_CASES:,} cases")
            if self.log.undecided > _MAX_UNDECIDED:
                raise _Undecided("z3 could not decide a nonlinear claim")
            yield search

    def _refute(self, search: Search, sweep: Sweep, error: Exception) -> None:
        """Replay a failed case on concrete sizes. The theorem is refuted only if it fails there too."""
        model = smallest_model(search.premises.formulas, search.sizes)
        if model is None:
            raise _Undecided("a claim fails in a case that z3 can neither rule out nor give sizes for")
        case = Case(self.operators, Replay(search.chosen | model), sweep)
        try:
            self.theorem.check(case)
        except Excluded:
            pass
        except Exception as replayed:
            crash = Failure(f"a definition raises {type(replayed).__name__}: {replayed}")
            raise _Refuted(
                _counterexample(case, replayed if isinstance(replayed, Failure) else crash)
            ) from None
        raise _Undecided(
            f"a definition behaves differently on symbolic sizes ({type(error).__name__}: {error})"
        )


def _varied(cases: Sequence[dict[str, int]]) -> list[dict[str, int]]:
    """A few cases that between them take every option of each flag, mode and other small choice."""
    taken = {choice for case in cases for choice in case.items()}
    widths = Counter(label for label, _ in taken)
    missing = {(label, option) for label, option in taken if widths[label] <= _FEW_OPTIONS}
    samples = list(cases[-1:])
    while samples and len(samples) < _DTYPE_SAMPLES and (missing := missing - samples[-1].items()):
        samples.append(max(cases, key=lambda case: len(missing.intersection(case.items()))))
    return samples


def _counterexample(case: Case, failure: Failure) -> Counterexample:
    try:
        program = str(case.program(failure))
    except Exception:
        raise _Undecided(f"{failure.complaint}, in a case that cannot be written as a program") from None
    try:
        verdict = f"accepted, as {typecheck(parse(program, operators=case.operators))}"
    except TypeCheckError as error:
        verdict = f"refused: {error.message} [{error.rule}]"
    except Exception as error:
        verdict = f"failed with {type(error).__name__}: {error}"
    else:
        if failure.ill_typed is not None:
            raise _Undecided(f"the type checker accepts what the proof refuses: {failure.complaint}")
    return Counterexample(failure.complaint, program, verdict)
