"""A Relax module as TVMScript, for people and for scripts."""

from __future__ import annotations

import re
from contextlib import suppress
from textwrap import indent
from typing import Any, Final

import numpy as np
import tvm
import tvm_ffi
from tvm.script import from_source, ir, relax, tirx

from ..script_text import array

IMPORTS: Final = "from tvm.script import ir as I, relax as R, tirx as T"

_LARGEST_SHOWN: Final = 256
_METADATA: Final = re.compile(r'metadata = tvm\.ir\.load_json\("""(.*?)"""\)\n', re.DOTALL)
_CONSTANT: Final = re.compile(r'metadata\["([\w.]+)"\]\[(\d+)\]')


def listing(module: Any) -> str:
    """TVM's own text, with small constants written in place rather than in a block of metadata."""
    text = str(module.script(show_meta=True, show_all_ty=False))
    if found := _METADATA.match(text):
        metadata = tvm.ir.load_json(found[1].encode().decode("unicode_escape"))
        text = _CONSTANT.sub(
            lambda use: _constant(metadata[use[1]][int(use[2])]) or use[0], text[found.end() :]
        )
    return re.sub(r"(?m)^# (from|import) .*\n", "", text).strip("\n") + "\n"


def _constant(node: Any) -> str | None:
    if not isinstance(node, tvm.ir.GenericConst) or not isinstance(node.value, tvm.runtime.Tensor):
        return None
    return f"R.const({array(node.value.numpy())})" if np.prod(node.value.shape) <= _LARGEST_SHOWN else None


def definition(module: Any, name: str) -> str:
    """Python that binds `name` to this very module.

    TVM's parser cannot read all that its printer writes. Such a module is given as JSON, under its text.
    """
    text = listing(module)
    with suppress(Exception):
        if tvm_ffi.structural_equal(from_source(text, {"I": ir, "R": relax, "T": tirx, "np": np}), module):
            return f"{text}\n{name} = Module\n"
    return f"{indent(text, '# ')}{name} = tvm.ir.load_json({str(tvm.ir.save_json(module))!r})\n"
