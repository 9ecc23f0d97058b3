"""The gradient oracle's false alarms, its sensitivity and its speed, over generated programs.

Each program's `vjp` is judged on a few inputs. Then one element of the right answer is made wrong by 3%,
and the oracle must notice. Times are CPU seconds.
"""

import argparse
import sys
import time
from collections import Counter

import numpy as np

import relayspec as rs
from relayspec.checker.generate import Options, generate
from relayspec.checker.generate.inputs import draw_inputs
from relayspec.checker.gradcheck import check_gradient
from relayspec.checker.reduce import Reduction
from relayspec.checker.subjects.subject import CotangentMode
from relayspec.interp.leaves import leaves, with_leaves
from relayspec.passes.gradient import vjp
from relayspec.spec.operators.choices import SeededChoices
from relayspec.spec.syntax import walk
from relayspec.spec.types import DTYPES, TensorType

INPUTS = 3
SPARE_INPUTS = 3


def judge(module, derived, inputs):
    return check_gradient(
        module, derived, inputs, SeededChoices(0), cotangent_mode=CotangentMode.PARAMETER, exact=True
    )


def answer(module, derived, inputs):
    """What the gradient returns on the upstream that `judge` draws."""
    answers = []
    judge(module, lambda args: answers.append(rs.run(derived, *args)) or answers[0], inputs)
    return answers[0]


def spoiled(answer, choices):
    """The answer with an element of ordinary size changed, or None if it has no such element."""
    tensors = [each.copy() for each in leaves(answer[1])]
    floats = [each for each in tensors if each.dtype.kind == "f"]
    places = [(each, i) for each in floats for i in np.flatnonzero((abs(each) > 0.01) & (abs(each) < 1000))]
    if not places:
        return None
    tensor, index = choices.pick(places)
    tensor.flat[index] *= 1.03
    return answer[0], with_leaves(answer[1], tensors)


def show_alarm(seed, module, inputs):
    def still_fails(candidate, values):
        return judge(candidate, vjp(candidate), values).status == "differs"

    smallest = Reduction(module, still_fails, inputs, seconds=10).run()
    message = judge(smallest.module, vjp(smallest.module), smallest.inputs).message
    print(f"program {seed}: {message}\n{smallest.module}inputs: {smallest.inputs}\n")


def has_float16(module):
    types = (module.typing.type_of(node) for each in module.functions.values() for node in walk(each))
    return any(isinstance(each, TensorType) and each.dtype == "float16" for each in types)


def measure(seed, options, counts):
    choices = SeededChoices(seed)
    module = generate(choices, options)
    derived, passed = vjp(module), None
    for attempt in range(INPUTS + SPARE_INPUTS):
        if passed and attempt >= INPUTS:
            break
        inputs, start = draw_inputs(module, choices), time.process_time()
        found = judge(module, derived, inputs)
        counts.update(inputs=1, seconds=time.process_time() - start)
        if found.status == "differs":
            show_alarm(seed, module, inputs)
            counts.update(alarms=1)
            return
        passed = inputs if found.status == "passed" else passed
    if passed is None:
        counts.update(["inconclusive", f"inconclusive: {found.message}"])
    elif wrong := spoiled(answer(module, derived, passed), choices):
        kind = "with" if has_float16(module) else "without"
        counts[f"spoiled {kind}"] += 1
        counts[f"caught {kind}"] += judge(module, lambda _: wrong, passed).status == "differs"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=2000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--dtypes", nargs="+", default=DTYPES)
    given = parser.parse_args()
    options, counts = Options(differentiable=True, dtypes=given.dtypes), Counter()
    for seed in range(given.first_seed, given.first_seed + given.programs):
        try:
            measure(seed, options, counts)
        except rs.RelayError as error:
            counts.update(errors=1)
            print(f"program {seed}: {error}")
    share = counts["inconclusive"] / given.programs
    print(f"{given.programs:,} programs: {counts['alarms']} alarms, {counts['errors']} errors")
    print(
        f"inconclusive: {share:.2%}", *(f"  {n} {why}" for why, n in counts.items() if ":" in why), sep="\n"
    )
    for kind in ("without", "with"):
        print(f"a 3% error, {kind} float16: caught {counts[f'caught {kind}']} of {counts[f'spoiled {kind}']}")
    print(f"{1000 * counts['seconds'] / counts['inputs']:.2f} ms an input, the gradient's own run included")
    sys.exit(1 if counts["alarms"] or counts["errors"] or share >= 0.02 else 0)
