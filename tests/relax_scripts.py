"""Relax modules for tests, from TVMScript. Importing this skips a test file if TVM is not installed."""

import textwrap

import numpy as np
import pytest

import relayspec as rs

tvm = pytest.importorskip("tvm")


def ir_module(functions, **options):
    """A module with these functions, each of which has its decorator."""
    body = textwrap.indent(textwrap.dedent(functions), "    ")
    return tvm.script.from_source(f"@I.ir_module\nclass Module:\n{body}", **options)


def main(parameters, *lines, pure=True):
    """A module of one function, which returns its last line."""
    body = "".join(f"    {line}\n" for line in [*lines[:-1], f"out = {lines[-1]}", "return out"])
    return ir_module(f"@R.function(pure={pure})\ndef main({parameters}):\n{body}")


def read(module, *entry, **options):
    """The reading of a module, after it has been printed and parsed."""
    return rs.parse(str(rs.from_relax(module, *entry, **options)))


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype("float32")
