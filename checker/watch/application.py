"""One application of a pass, and which of a tree of nested applications are checked."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Final, TypeAlias

# The positional and the named arguments with which a pass was made.
Arguments: TypeAlias = tuple[Sequence[Any], Mapping[str, Any]]

# TVM's passes that take a pass as an argument, and run it.
_RUN_A_GIVEN_PASS: Final = ("ApplyPassToFunction",)


@dataclass(eq=False)
class Application:
    """A pass made the IRModule `after` of `before`. There is no `after` if it raised an error.

    `transform` is the pass itself, if Python ever held it. `inner` are the passes that it ran. `opt_level`
    and `config` are its pass context's. `origin` names the test, or the line, that applied it.
    """

    name: str
    before: Any
    origin: str
    after: Any = None
    arguments: Arguments | None = None
    transform: Callable[[Any], Any] | None = None
    opt_level: int = 2
    config: Mapping[str, Any] = field(default_factory=dict)
    called_from_python: bool = False
    is_sequential: bool = False
    inner: list[Application] = field(default_factory=list)
    # Whether a pass around this one went on to raise an error.
    followed_by_error: bool = False

    def descendants(self) -> Iterator[Application]:
        for each in self.inner:
            yield from each.descendants()
            yield each


def units(
    application: Application, builtin: Collection[str], same: Callable[[Any, Any], bool]
) -> Iterator[Application]:
    """The applications to check, inner ones first. `builtin` are the names of TVM's public passes.

    A pipeline that only runs other passes is left to those. A private step of one of TVM's passes is left to
    that pass, since only the whole has to keep the module's meaning.
    """
    is_builtin = application.name in builtin
    for each in application.inner:
        is_private = each.name == application.name or each.name not in builtin
        found = units(each, builtin, same)
        if (
            is_builtin
            and is_private
            and not (each.called_from_python or application.name in _RUN_A_GIVEN_PASS)
        ):
            found = (unit for unit in found if unit.name in builtin and unit.name != application.name)
        yield from found
    if is_builtin or not _only_runs_inner_passes(application, same):
        yield application


def _only_runs_inner_passes(application: Application, same: Callable[[Any, Any], bool]) -> bool:
    is_a_pipeline = application.is_sequential or any(each.called_from_python for each in application.inner)
    if application.transform is not None and not is_a_pipeline:
        # It did not ask for its inner passes: a `BlockBuilder` runs one, for example.
        return False
    module = application.before
    for each in application.inner:
        if not same(module, each.before):
            return False
        if each.after is None:
            return application.after is None
        module = each.after
    return bool(application.inner) and (application.after is None or same(module, application.after))
