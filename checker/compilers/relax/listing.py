"""A Relax module as TVMScript, for people and for scripts."""

from __future__ import annotations

import re
from contextlib import suppress
from textwrap import indent
from typing import Any, Final

import numpy as np
import tvm
import tvm_ffi

from ....frontends.loading import RelaxInput, parse_input
from ..script_text import array

_LARGEST_SHOWN: Final = 256
_METADATA: Final = re.compile(r'metadata = tvm\.ir\.load_json\("""(.*?)"""\)\n', re.DOTALL)
_COMMENTED_IMPORT: Final = re.compile(r"(?m)^ *# ((?:from|import) .*)\n(?: +\n)?")
_CONSTANT: Final = re.compile(r'metadata\["([\w.]+)"\]\[(\d+)\]')
# A kernel with a named size, and what `frontends/relax/files/namespaces.py` mends in TVM's printed text.
_ONLY_WE_PARSE: Final = re.compile(
    r'TypeVar\((?s:.*)@T\.prim_func|\.take_backward\(|R\.const\("|R\.(Callable|Tuple)\(.*[( ]T\.\w+[,)]'
)


def listing(module: Any, name: str = "Module") -> str:
    """TVM's own text without its imports, and with small constants written in place, not as metadata."""
    return _COMMENTED_IMPORT.sub("", _printed(module, name)).strip("\n") + "\n"


def imports(module: Any) -> str:
    """The imports that a module's listing needs."""
    text = _printed(module)
    needed = dict.fromkeys(_COMMENTED_IMPORT.findall(text))
    return "".join(
        f"{line}\n"
        for line in ["import numpy as np"] * ("np.array" in text or "np.zeros" in text) + list(needed)
    )


def file_text(module: Any) -> str:
    """TVMScript that holds the whole module, imports and constants included."""
    if not _CONSTANT.search(text := listing(module)):
        return f"{imports(module)}\n{text}"
    return f"import tvm\n{imports(module)}\n{_COMMENTED_IMPORT.sub('', module.script(show_meta=True))}\n"


def _printed(module: Any, name: str = "Module") -> str:
    text = str(module.script(name=name, show_meta=True, show_all_ty=False))
    if not (found := _METADATA.match(text)):
        return text
    metadata = tvm.ir.load_json(found[1].encode().decode("unicode_escape"))
    return _CONSTANT.sub(lambda use: _constant(metadata[use[1]][int(use[2])]) or use[0], text[found.end() :])


def _constant(node: Any) -> str | None:
    if not isinstance(node, tvm.ir.GenericConst) or not isinstance(node.value, tvm.runtime.Tensor):
        return None
    return (
        f'R.const({array(node.value.numpy())}, "{node.value.dtype}")'
        if np.prod(node.value.shape) <= _LARGEST_SHOWN
        else None
    )


def definition(module: Any, name: str) -> str:
    """Python that binds `name` to this very module.

    TVM's parser cannot read all that its printer writes. Such a module is given as JSON, under its text.
    """
    text = f"{imports(module)}\n{listing(module, name.title())}"
    with suppress(Exception):
        parsed = parse_input(text, "listing.py")
        if (
            not _ONLY_WE_PARSE.search(text)
            and isinstance(parsed, RelaxInput)
            and tvm_ffi.structural_equal(parsed.ir_module, module)
        ):
            return f"{text}\n{name} = {name.title()}\n"
    return f"{indent(listing(module), '# ')}{name} = tvm.ir.load_json({str(tvm.ir.save_json(module))!r})\n"
