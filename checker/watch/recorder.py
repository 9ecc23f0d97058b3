"""Recording the passes that TVM applies, without changing what they do.

Every pass that Python starts goes through `Pass.__call__`. During that call, an instrument is added to
whichever pass context is current, and it sees the nested passes too.
"""

from __future__ import annotations

import inspect
import os
import sys
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from types import FrameType
from typing import Any, Final
from unittest import mock

import tvm
import tvm_ffi
from tvm import relax
from tvm.ir.instrument import pass_instrument

from ..compilers.relax.passes import builtin_names
from .application import Application, Arguments, units

# A pass's arguments can be large, so those of old passes are forgotten.
_PASSES_REMEMBERED: Final = 2000
_LIBRARY_FOLDERS: Final = (str(Path(tvm.__file__).parent), str(Path(__file__).parent))


@dataclass
class _KnownPass:
    transform: Any
    name: str
    arguments: Arguments | None = None


class _Running(threading.local):
    """The passes that are running in a thread, outermost first, each with its `PassInfo`."""

    def __init__(self) -> None:
        self.passes: list[tuple[Any, Application]] = []
        self.called: Any = None


class Recorder:
    """Gives `on_units` the applications to check, each time that an outermost pass has ended.

    `origin` names what is running. Without a name, each application gets the line that started it.
    """

    def __init__(self, on_units: Callable[[list[Application]], None], origin: Callable[[], str]) -> None:
        self.on_units = on_units
        self.origin = origin
        self.pid = os.getpid()
        self.known: OrderedDict[Any, _KnownPass] = OrderedDict()
        self.running = _Running()
        self.ended: list[Application] = []
        self.instrument = _instrument(self)

    @contextmanager
    def installed(self) -> Iterator[None]:
        factories = relax.transform._ffi_api
        with ExitStack() as patches:
            call = self._recording(tvm.transform.Pass.__call__)
            patches.enter_context(mock.patch.object(tvm.transform.Pass, "__call__", call))
            for name, factory in list(vars(factories).items()):
                # Not the constructors of classes, which TVM's C++ calls without checking what they are.
                if name[0].isupper() and inspect.isfunction(getattr(relax.transform, name, None)):
                    patches.enter_context(mock.patch.object(factories, name, self._remembering(factory)))
            yield

    def _remembering(self, factory: Callable[..., Any]) -> Callable[..., Any]:
        """Wraps the C++ function beneath a pass's public one, which a test may have imported already."""

        def make(*args: Any) -> Any:
            __tracebackhide__ = True
            made = factory(*args)
            if isinstance(made, tvm.transform.Pass) and (caller := _public_factory(sys._getframe(1))):
                given = inspect.getargvalues(caller)
                named = {name: given.locals[name] for name in given.args}
                self._remember(_KnownPass(made, caller.f_code.co_name, ((), named)))
            return made

        return make

    def _remember(self, known: _KnownPass) -> None:
        self.known[known.transform.info] = known
        self.known.move_to_end(known.transform.info)
        if len(self.known) > _PASSES_REMEMBERED:
            self.known.popitem(last=False)

    def _remember_with_steps(self, transform: Any) -> None:
        self._remember(self.known.get(transform.info) or _KnownPass(transform, str(transform.info.name)))
        for step in transform.passes if isinstance(transform, tvm.transform.Sequential) else ():
            self._remember_with_steps(step)

    def _recording(self, call: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        @wraps(call)
        def recorded(transform: Any, mod: Any) -> Any:
            __tracebackhide__ = True
            if os.getpid() != self.pid:
                return call(transform, mod)
            self._remember_with_steps(transform)
            self.running.called, depth = transform.info, len(self.running.passes)
            try:
                with _instrumented(tvm.transform.PassContext.current(), self.instrument):
                    return call(transform, mod)
            finally:
                self._unwind(depth)
                if not depth:
                    self._hand_over()

        return recorded

    def before_pass(self, module: Any, info: Any) -> None:
        if os.getpid() != self.pid or not _has_relax(module):
            return
        context, passes = tvm.transform.PassContext.current(), self.running.passes
        origin = passes[0][1].origin if passes else self.origin() or _calling_line()
        application = Application(str(info.name), module.clone(), origin)
        application.opt_level, application.config = int(context.opt_level), context.config
        application.called_from_python = info.same_as(self.running.called)
        if known := self.known.get(info):
            application.name, application.arguments = known.name, known.arguments
            application.transform = known.transform
            application.is_sequential = isinstance(known.transform, tvm.transform.Sequential)
        if passes:
            passes[-1][1].inner.append(application)
        passes.append((info, application))

    def after_pass(self, module: Any, info: Any) -> None:
        passes = self.running.passes
        for depth in reversed(range(len(passes))):
            if passes[depth][0].same_as(info):
                passes[depth][1].after = module.clone()
                self._unwind(depth)
                return

    def _unwind(self, depth: int) -> None:
        """End the passes that are nested this deep or deeper. Those without an output raised an error."""
        passes = self.running.passes
        while len(passes) > depth:
            _, application = passes.pop()
            for each in application.descendants() if application.after is None else ():
                each.followed_by_error = True
            if not passes:
                self.ended.append(application)

    def _hand_over(self) -> None:
        while self.ended:
            self.on_units(list(units(self.ended.pop(0), builtin_names(), are_equal)))


def are_equal(first: Any, second: Any) -> bool:
    with suppress(Exception):
        return bool(tvm_ffi.structural_equal(first, second))
    return False


def _instrument(recorder: Recorder) -> Any:
    class Relayspec:
        def run_before_pass(self, module: Any, info: Any) -> None:
            recorder.before_pass(module, info)

        def run_after_pass(self, module: Any, info: Any) -> None:
            recorder.after_pass(module, info)

    return pass_instrument(Relayspec)()


@contextmanager
def _instrumented(context: Any, instrument: Any) -> Iterator[None]:
    if any(instrument.same_as(each) for each in context.instruments):
        yield
        return
    _set_instruments(context, [*context.instruments, instrument])
    try:
        yield
    finally:
        _set_instruments(context, [each for each in context.instruments if not instrument.same_as(each)])


def _set_instruments(context: Any, instruments: Sequence[Any]) -> None:
    """`override_instruments` would make the user's instruments leave the context and enter it again."""
    (field,) = (each for each in type(context).__tvm_ffi_type_info__.fields if each.name == "instruments")
    field.setter(context, instruments)


def _has_relax(module: Any) -> bool:
    return any(isinstance(function, relax.Function) for function in module.functions.values())


def _public_factory(frame: FrameType | None) -> FrameType | None:
    """The frame of the function in `relax.transform` that is making a pass, if one is."""
    while frame and frame.f_globals is globals():
        frame = frame.f_back
    public = getattr(relax.transform, frame.f_code.co_name, None) if frame else None
    return frame if frame and getattr(public, "__code__", None) is frame.f_code else None


def _calling_line() -> str:
    frame: FrameType | None = sys._getframe()
    while frame and (
        frame.f_code.co_filename.startswith(_LIBRARY_FOLDERS) or "tvm_ffi" in frame.f_code.co_filename
    ):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else ""
