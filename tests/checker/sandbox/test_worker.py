import os
import time
from dataclasses import dataclass

import pytest

from relayspec import InputError
from relayspec.checker.sandbox import InlinePool, Job, ProcessPool, Raised, Returned, Task, Worker, WorkerExit


@dataclass
class Call(Task):
    name: str

    def run(self, functions, watchdog):
        watchdog.start_case(7)
        with watchdog(2, 0.3 if self.name == "hang" else 60):
            return functions[self.name]()


def bad_input():
    raise InputError("no such pass")


FUNCTIONS = {
    "none": lambda: None,
    "exception": lambda: ValueError("returned, not raised"),
    "raise": lambda: 1 / 0,
    "bad input": bad_input,
    "closure": lambda: lambda: 1,
    "exit": lambda: os._exit(5),
    "hang": lambda: time.sleep(60),
}


@pytest.fixture
def worker():
    with Worker(FUNCTIONS) as worker:
        yield worker


def test_a_returned_value_is_never_taken_for_an_error(worker):
    assert worker.run(Call("none")) == Returned(None)
    assert isinstance(worker.run(Call("exception")).value, ValueError)


def test_an_exception_is_a_result(worker):
    assert worker.run(Call("raise")) == Raised("ZeroDivisionError", "division by zero")
    assert isinstance(worker.run(Call("closure")), Raised)
    with pytest.raises(InputError, match="no such pass"):
        worker.run(Call("bad input")).raise_if_bad_input()


@pytest.mark.parametrize(("name", "how"), [("exit", "exited with status 5"), ("hang", "did not finish")])
def test_an_exit_names_the_case_and_the_stage_and_the_worker_restarts(worker, name, how):
    ended = worker.run(Call(name))
    assert isinstance(ended, WorkerExit)
    assert (ended.case, ended.stage, ended.timed_out) == (7, 2, name == "hang")
    assert how in ended.how
    assert worker.run(Call("none")) == Returned(None)


@pytest.mark.parametrize("pool", [lambda: InlinePool(FUNCTIONS), lambda: ProcessPool(FUNCTIONS, 2)])
def test_each_job_gets_its_own_result(pool):
    pool, results, names = pool(), {}, ["none", "raise"]
    try:
        while names or pool.running:
            if names and pool.has_room:
                name = names.pop()
                pool.submit(Job(Call(name), lambda result, name=name: results.update({name: type(result)})))
            pool.poll(0.1)
    finally:
        pool.close()
    assert results == {"none": Returned, "raise": Raised}
