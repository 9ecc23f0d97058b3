"""Compares drawn calls of the importers' operators with a build of TVM 0.19.

TVM reads each call, prints it again, and runs it. What it printed is run here, and must give the same result:
every bit of an integer, and a float within 1e-4. RELAYSPEC_RELAY_PYTHON names the Python that has that TVM.
"""

import argparse
import json
import os
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np

import relayspec as rs
from relayspec.checker.compilers.relay.bridge import Step
from relayspec.checker.compilers.relay.exchange import RelayCompiler
from relayspec.checker.compilers.script_text import array
from relayspec.interp.leaves import leaves
from relayspec.spec.operators.choices import SeededChoices
from relayspec.spec.operators.drawing import NoCall, draw_call
from relayspec.spec.syntax import Constant, Function, OpCall, Tuple, Var

RECORD = Path(__file__).resolve().parents[1] / "tests/data/importer_operators.jsonl"
RUN = """\
import numpy as np
with tvm.target.Target("llvm -opt-level=0") as target:
    value = relay.create_executor("debug", mod=mod, target=target).evaluate()({inputs})
is_tensor = hasattr(value, "numpy")
mod = tvm.IRModule.from_expr(relay.const(value) if is_tensor else relay.Tuple([*map(relay.const, value)]))"""
# Each of these scales makes ties, or needs all 31 bits of a multiplier.
SCALES = (0.5, 0.25, 1.0, 0.125, 0.1, 0.3, 0.0235294122248888, 1.7)


def sample(random, operand, type_, domain):
    if type_.dtype == "float32" and operand.is_setting:
        return random.choice(SCALES, type_.shape)
    low, high = domain or ((-128, 127) if "int" in type_.dtype else (-4, 4))
    if "float" in type_.dtype:
        return np.round(random.uniform(low, high, type_.shape) * 8) / 8
    values = random.integers(low, high + 1, type_.shape) // (1 if domain else random.choice([1, 1, 40]))
    return values > 0 if type_.dtype == "bool" else abs(values) if type_.dtype[0] == "u" else values


def is_comparable(name, types, attrs):
    """False for a call that TVM has no kernel for, and for its known bugs."""
    if name == "image.resize3d":
        return attrs.get("coordinate_transformation_mode") != "tf_crop_and_resize"
    if name == "dyn.strided_slice":
        return attrs.get("slice_mode") != "size"
    if name.startswith(("dyn.image", "dyn.nn.up")):
        # With symbolic sizes, TVM takes minutes to compile an interpolation.
        return attrs.get("method", "nearest_neighbor" if "up" in name else "") == "nearest_neighbor"
    if name == "stft":
        return types[0].rank == 2
    if name == "qnn.dense":
        return types[0].rank == 2 and "units" in attrs
    if not name.startswith("qnn.conv"):
        return True
    usual = [("NCHW", "IOHW")] if "transpose" in name else [("NCHW", "OIHW"), ("NHWC", "HWIO")]
    layouts = attrs["data_layout"], attrs["kernel_layout"]
    return layouts in usual and {"channels", "kernel_size"} <= {*attrs} and "out_layout" not in attrs


def drawn_call(name, seed):
    """A module of one call that returns some elements, and its inputs. None if this draw gave none."""
    operator, random = rs.OPERATORS[name], np.random.default_rng(seed)
    narrow = ("int8", "uint8")[seed % 2 :][:1] if name.startswith("qnn.") else ("int64", "bool")
    with suppress(NoCall, rs.RelayError):
        types, attrs = draw_call(
            operator, SeededChoices(f"{name}{seed}"), dtypes=("float32", "int32", *narrow)
        )
        if not is_comparable(name, types, attrs):
            return None
        params, inputs = [], []

        def argument(operand, type_):
            if type_.parts:
                return Tuple(tuple(argument(operand, each) for each in type_.parts))
            domain = operand.domain and operand.domain(operator.settings(attrs), *types)
            value = np.asarray(sample(random, operand, type_, domain), type_.dtype)
            if operand.is_setting:
                return Constant(value)
            params.append(Var("abcdefgh"[len(params)], type_))
            inputs.append(np.sort(value) if operand.name.startswith("sorted") else value)
            return params[-1]

        call = OpCall(name, tuple(map(argument, operator.operands, types)), attrs)
        module = rs.Module({"main": Function(tuple(params), call)})
        sizes = [each.size for each in leaves((*inputs, rs.run(module, *inputs)))]
        if min(sizes) > 0 and 1 < max(sizes) <= 150:
            return module, inputs
    return None


def agrees(ours, theirs):
    if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        return False
    return np.allclose(ours, theirs, 1e-4, 1e-4, True) if ours.dtype.kind == "f" else (ours == theirs).all()


def compare(compiler, module, inputs):
    """A status, and a recorded case or a reason."""
    answers = compiler.ask(module, Step(RUN.format(inputs=", ".join(map(array, inputs))), True), echo=True)
    if answers[-1].complaint:
        return "TVM refuses", answers[-1].complaint
    theirs = rs.run(rs.parse(answers[1].text))
    try:
        ours = rs.run(rs.parse(answers[0].text), *inputs)
    except rs.RelayError as error:
        return "differs", f"{error}\n{answers[0].text.partition('#[meta')[0]}"
    if module.main.body.op == "unique":
        # TVM leaves the rest of these lists unwritten.
        for at in {0, 4}.intersection(range(len(theirs))):
            theirs = (*theirs[:at], np.where(ours[1] < len(ours[1]), theirs[at], 0), *theirs[at + 1 :])
    if not all(map(agrees, leaves(ours), leaves(theirs))):
        return "differs", f"on {inputs}\nhere {ours}\nin TVM {theirs}"
    program = str(rs.parse(answers[0].text)) if "#[metadata]" in answers[0].text else answers[0].text
    return "agrees", {"program": program, "inputs": encoded(tuple(inputs)), "output": encoded(theirs)}


def encoded(value):
    if isinstance(value, tuple):
        return [*map(encoded, value)]
    data = [float(str(each)) for each in value.flat] if value.dtype.kind == "f" else value.ravel().tolist()
    return {"dtype": str(value.dtype), "shape": value.shape, "data": data}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", nargs="*", help="by default, all of the importers'")
    parser.add_argument("--calls", type=int, default=6, help="for each operator")
    parser.add_argument("--record", type=int, default=0, metavar="N", help="keep N of each for the tests")
    options = parser.parse_args()
    compiler, totals = RelayCompiler(os.environ["RELAYSPEC_RELAY_PYTHON"]), Counter()
    records = {each["id"]: each for each in map(json.loads, RECORD.read_text().splitlines())}
    for name in options.operators or rs.OPERATORS.specialised:
        counts, calls = (
            Counter(),
            filter(None, (drawn_call(name, seed) for seed in range(100 * options.calls))),
        )
        while counts["agrees"] + counts["differs"] < options.calls > counts["TVM refuses"] // 3:
            if (call := next(calls, None)) is None:
                break
            status, found = compare(compiler, *call)
            counts[status] += 1
            if status != "agrees":
                text = " ".join(str(call[0]).partition("#[meta")[0].split()[3:])
                print(f"  {status}: {text}\n    {found}")
            elif counts[status] <= options.record:
                records[f"{name}/{counts[status]}"] = {"id": f"{name}/{counts[status]}", **found}
        print(name, dict(counts), flush=True)
        totals += counts
        if options.record:
            RECORD.write_text(
                "".join(json.dumps(records[key], separators=(",", ":")) + "\n" for key in sorted(records))
            )
    print(dict(totals))
    return int(totals["differs"] > 0)


if __name__ == "__main__":
    sys.exit(main())
