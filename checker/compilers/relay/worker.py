"""The program that runs in TVM's own Python, which may be as old as 3.7 and has nothing of ours.

It reads requests and writes answers, one JSON object a line. TVM is imported once; the requests are served
by a forked child, and by a new one after a crash.
"""

from __future__ import annotations

import json
import os
import re
import signal
import sys
import traceback
from collections.abc import Callable
from typing import Any

# A safety net for a campaign that was killed. The checker's own patience is much shorter.
_SECONDS_PER_REQUEST = 300
_FINISHED = 99

_EXACT_SCALAR = re.compile(r"[-+.\w]+?(f(?:16|64)?)`([^`=]*)`")
_EXACT_ATTRIBUTE = re.compile(r"`(\w+)=([^`]*)`")


def exact_text(module: Any) -> str:
    """TVM prints floats with six digits. Have it mark each with all its digits, and put those in."""
    import tvm

    def mark(node: Any) -> str:
        if isinstance(node, tvm.relay.Constant) and not node.data.shape and "float" in node.data.dtype:
            return f"`{float(node.data.numpy())!r}`"
        if isinstance(node, tvm.relay.Call) and node.attrs is not None:
            fields = [(name, getattr(node.attrs, name)) for name in dir(node.attrs)]
            return "".join(f"`{name}={value!r}`" for name, value in fields if type(value) is float)
        return ""

    lines = []
    for line in module.astext(show_meta_data=True, annotate=mark).split("\n"):
        if "`" in line:
            for name, digits in _EXACT_ATTRIBUTE.findall(line):
                line = re.sub(rf"\b{name}=[-+.\w]+", f"{name}={digits}f", line)
            line = _EXACT_SCALAR.sub(r"\2\1", _EXACT_ATTRIBUTE.sub("", line))
        lines.append(line)
    return "\n".join(lines)


def greeting() -> dict[str, Any]:
    import tvm
    from tvm import relay

    operators = {name: tvm.ir.Op.get(name) for name in map(str, tvm.ir.Op.list_op_names())}
    return {
        "version": tvm.__version__,
        "operators": list(operators),
        "differentiable": [name for name, op in operators.items() if op.get_attr("FPrimalGradient")],
        "passes": {
            name: each.__doc__ or "" for name, each in vars(relay.transform).items() if name[0].isupper()
        },
    }


def serve(request: dict[str, Any], answer: Callable[[dict[str, Any]], None]) -> None:
    """Run the steps, which are Python on the variable `mod`, answering after each. Stop at an error."""
    import tvm
    from tvm import relay

    names = {"tvm": tvm, "relay": relay, "PROGRAM": request["program"]}
    for step in request["steps"]:
        try:
            before = tvm.ir.structural_hash(names["mod"]) if step["only_if_changed"] else None
            exec(step["code"], names)
            is_shown = step["show"] and (before is None or before != tvm.ir.structural_hash(names["mod"]))
            text = exact_text(names["mod"]) if is_shown else None
        except Exception as error:
            answer({"error": f"{type(error).__name__}{_python_place(error)}: {error}"})
            return
        answer({"text": text})


def _python_place(error: Exception) -> str:
    """Where it was raised, if in Python: a bare `assert` in a gradient rule says nothing else."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    is_telling = frame.filename.endswith(".py") and "_ffi" not in frame.filename
    return f" in {frame.name}" if is_telling else ""


def main() -> None:
    # TVM and its passes print, so the answers get a descriptor of their own.
    channel = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    # This folder's modules must not hide TVM's, and a user's passes are found from where they work.
    sys.path[0] = os.getcwd()

    def answer(fields: dict[str, Any]) -> None:
        print(json.dumps(fields), file=channel, flush=True)

    try:
        answer(greeting())
    except Exception as error:
        answer({"error": f"{type(error).__name__}: {error}"})
        return
    while True:
        if os.fork() == 0:
            for line in sys.stdin:
                signal.alarm(_SECONDS_PER_REQUEST)
                serve(json.loads(line), answer)
                signal.alarm(0)
            os._exit(_FINISHED)
        status = os.wait()[1]
        if os.WIFEXITED(status) and os.WEXITSTATUS(status) == _FINISHED:
            return
        answer({"died": _ending(status)})


def _ending(status: int) -> str:
    if os.WIFSIGNALED(status):
        return signal.Signals(os.WTERMSIG(status)).name
    return f"exit({os.WEXITSTATUS(status)})"


if __name__ == "__main__":
    main()
