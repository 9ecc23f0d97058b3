"""Two kinds of program whose cost must not explode: tuples that double, and a `match` with many clauses.

Forty lets of the form `let %a1 = (%a0, %a0);` make a value of 2^40 leaves. Every command must finish on
them, or refuse them at a stated limit, within seconds. A `match` of eight times the clauses may cost at most
16 times as much. Times are CPU times.
"""

import argparse
import contextlib
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import relayspec as rs
from relayspec.passes import PASSES

SECONDS = 10
GROWTH = 16

DOUBLING = "let %a0 = %x;" + "".join(f"let %a{n + 1} = (%a{n}, %a{n});" for n in range(40))
FIRST_LEAF = ".0" * 40
ENDINGS = {
    "dead": "%x * %x",
    "projected": f"%a40{FIRST_LEAF} * %x",
    "through a branch": f"(if (%x > 0f) {{ %a40 }} else {{ (%a39, %a39) }}){FIRST_LEAF}",
    "through a reference": f"let %r = ref(%a40); ref_write(%r, %a40); ref_read(%r){FIRST_LEAF}",
    "through a closure": f"let %f = fn (%t) {{ %t }}; %f(@id(%a40)){FIRST_LEAF}",
    "beside a ? size": f"let %n: Tensor[(?), float32] = expand_dims(%x, axis=0); (%a40, %n).0{FIRST_LEAF}",
    "returned": "%a40",
    "ill-typed": "%a40 + %x",
}
COMMANDS = [
    "type {}",
    "run {} -i x=2",
    "run {} -i x=2 --json",
    "grad {} -i x=2",
    "grad {} -i x=2 --mode first_order",
    "equiv {} other.relay",
    "equiv {} other.relay --prove",
    "run {} -i x=2 --trace",
    "check dce --corpus {} --programs 1 --jobs 0 --quiet",
    "reduce {} --test 'grep -q a1 {}' --seconds 2",
    *(f"opt {{}} {name}" for name in PASSES),
]


def run_command(command, path):
    """The CPU time, and what came of it."""

    def limit():
        resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))
        resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))

    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    arguments = [sys.executable, "-m", "relayspec", *shlex.split(command.replace("{}", path.name, 1))]
    done = subprocess.run(arguments, cwd=path.parent, capture_output=True, text=True, preexec_fn=limit)
    seconds = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before
    if done.returncode < 0 or "Traceback" in done.stderr:
        return seconds, "FAILED"
    return seconds, "finished" if done.returncode == 0 else (done.stderr or done.stdout).strip().split("\n")[
        0
    ][:90]


def doubling_tuples(wanted):
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "doubling.relay")
        for name, ending in ENDINGS.items():
            path.write_text(f"def @main(%x: float32) {{ {DOUBLING} {ending} }}")
            path.with_name("other.relay").write_text(path.read_text().replace("= %x;", "= copy(%x);"))
            for command in COMMANDS:
                if wanted in (title := f"{name}: {command.replace(' {}', '')}"):
                    seconds, outcome = run_command(command, path)
                    print(f"{title:60}{seconds:5.1f} s  {outcome}", flush=True)
                    failures += outcome == "FAILED"
    return failures


def match_times(count):
    constructors = "".join(f"C{n}(float32), " for n in range(count))
    clauses = "".join(f"C{n}(%y) => %y * {n}f, " for n in range(count))
    text = f"type T {{ {constructors} }} def @main(%t: T) {{ match (%t) {{ {clauses} }} }}"
    times = {}

    @contextlib.contextmanager
    def timed(name):
        start = time.process_time()
        yield
        times[name] = time.process_time() - start

    with timed("parse"):
        module = rs.parse(text)
    with timed("type"):
        rs.typecheck(module)
    with timed("run"):
        for _ in range(10):
            rs.run(module, rs.Data(f"C{count - 1}", (1,)))
    with timed("print"):
        str(module)
    for name in PASSES:
        with timed(name):
            rs.typecheck(rs.transform(module, name))
    return times


def wide_matches(clauses):
    few, many = match_times(clauses // 8), match_times(clauses)
    print(f"{'match':24}{clauses // 8:>8,}{clauses:>8,} clauses")
    for name in few:
        print(f"{name:24}{few[name]:8.2f}{many[name]:8.2f} s")
    return sum(many[name] > GROWTH * max(few[name], 0.01) for name in few)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", nargs="?", choices=["tuples", "match"])
    parser.add_argument("-k", default="", help="only the tuple cases whose title has this text")
    parser.add_argument("--clauses", type=int, default=4000)
    options = parser.parse_args()
    missed = 0
    if options.kind != "match":
        missed += doubling_tuples(options.k)
    if options.kind != "tuples":
        missed += wide_matches(options.clauses)
    print("targets met" if not missed else f"{missed} target(s) MISSED")
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
