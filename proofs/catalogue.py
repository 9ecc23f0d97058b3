"""All the theorems about an operator table, and proving many at once."""

from __future__ import annotations

import difflib
import multiprocessing
import signal
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Final, TypeAlias

from ..spec.errors import InputError, RelayError
from ..spec.operators import OPERATORS, OperatorTable
from .adjoints import adjoint_theorems
from .entries import entry_theorems
from .laws import laws
from .rewrite_values import rewrite_value_theorems
from .rewrites import rewrite_theorems
from .theorem import Result, Theorem, ValueTheorem, prove_theorem

AnyTheorem: TypeAlias = Theorem | ValueTheorem

# Importers' operators whose theorems have very many cases, or need a size as a number.
ONLY_BY_NAME: Final = (
    *(f"qnn.{name}" for name in ("requantize", "conv2d", "conv2d_transpose", "concatenate", "avg_pool2d")),
    *(f"qnn.{name}" for name in ("add", "subtract", "mul")),
    *(f"image.{name}" for name in ("resize1d", "resize2d", "resize3d", "grid_sample")),
    *(f"dyn.{name}" for name in ("reshape", "squeeze", "broadcast_to", "tile", "full", "ones")),
    *(f"dyn.{name}" for name in ("strided_slice", "sparse_to_dense")),
    *(f"dyn.{name}" for name in ("image.resize2d", "nn.upsampling", "nn.upsampling3d")),
    *("adv_index", "matrix_set_diag", "nn.deformable_conv2d"),
)


def theorems(*names: str, operators: OperatorTable = OPERATORS) -> list[AnyTheorem]:
    """Every theorem, or those that the names select.

    A name is an operator's, a theorem's or a pass's. For an operator, a rewrite's theorem is narrowed to it.
    """
    everything = [*_about(operators, operators), *rewrite_value_theorems(operators)]
    specialised = (operators[name] for name in operators.specialised if name not in ONLY_BY_NAME)
    everything += [each for operator in specialised for each in entry_theorems(operator)]
    if not names:
        return everything
    known = {*operators, *(part for each in everything for part in _names_of(each))}
    for name in names:
        if name not in known and name not in operators:
            close = difflib.get_close_matches(name, known, 3)
            hint = f"; did you mean {' or '.join(close)}?" if close else ""
            raise InputError(f"there is no operator or theorem `{name}`{hint}")
    selected = {each.name: each for each in _about([name for name in names if name in operators], operators)}
    selected |= {each.name: each for each in everything if any(name in names for name in _names_of(each))}
    return list(selected.values())


def _names_of(theorem: AnyTheorem) -> tuple[str, ...]:
    return theorem.name, theorem.name.partition("/")[0]


def _about(ops: Collection[str], operators: OperatorTable) -> list[AnyTheorem]:
    found: list[AnyTheorem] = []
    for op in ops:
        found += [*entry_theorems(operators[op]), *adjoint_theorems(op, operators), *laws(op)]
    return [*found, *rewrite_theorems(ops)]


def prove(
    selected: Sequence[AnyTheorem],
    operators: OperatorTable = OPERATORS,
    *,
    jobs: int = 1,
    smtlib: bool = False,
) -> Iterator[Result]:
    """A result per theorem, in order. With `smtlib`, each holds the text of its queries."""

    def prove_one(index: int) -> Result:
        theorem = selected[index]
        if isinstance(theorem, ValueTheorem):
            return theorem.prove(operators)
        return prove_theorem(theorem, operators, smtlib=smtlib)

    if jobs == 1 or len(selected) <= 1 or "fork" not in multiprocessing.get_all_start_methods():
        yield from map(prove_one, range(len(selected)))
        return
    yield from _in_workers(prove_one, len(selected), jobs)


def _in_workers(task: Callable[[int], Result], count: int, jobs: int) -> Iterator[Result]:
    # Theorems and a user's operators hold closures, which only a forked worker can inherit.
    earlier = set(multiprocessing.active_children())
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("fork"), _start_worker, (task,)) as pool:
        futures = [pool.submit(_work, index) for index in range(count)]
        workers = set(multiprocessing.active_children()) - earlier
        try:
            yield from (future.result() for future in futures)
        except BrokenProcessPool:
            raise RelayError("a worker process died; with one job the cause will show") from None
        finally:
            # Otherwise Ctrl-C would wait for the theorems under way.
            for worker in workers:
                worker.terminate()


_task: list[Callable[[int], Result]] = []


def _start_worker(task: Callable[[int], Result]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _task.append(task)


def _work(index: int) -> Result:
    return _task[0](index)
