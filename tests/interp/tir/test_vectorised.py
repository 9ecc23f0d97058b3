"""The vectorised machine agrees with the one that defines kernels."""

import random
from collections import Counter

import numpy as np
import pytest

import relayspec as rs
from relayspec.interp.tir import lanes, vectorised
from relayspec.interp.tir.calls import call_tir, call_tir_inplace
from relayspec.interp.tir.machine import Machine
from relayspec.spec.errors import Trap
from relayspec.spec.text.kernel_printer import print_kernel

SIZE = 6


def kernel_of(text):
    return rs.parse(f"{text} def @main() {{ call_tir((), (), kernel=@k) }}").main.body.attrs["kernel"]


class Nests:
    """Random nests over `a`, `b` and `out`, most of them nearly fit to be vectorised."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.dtype = self.pick("float32", "float32", "int32", "float16", "int8")
        self.loops = list("ijkl"[: self.pick(1, 2, 3, 3, 4)])
        self.names = list(self.loops)

    def pick(self, *options):
        return self.random.choice(options)

    def index(self, names=None):
        i, j = (self.pick(*(names or self.names)) for _ in range(2))
        if self.random.random() < 0.6:
            return i
        rare = (f"{i} - 1", f"{i} + {j} + 1") if self.random.random() < 0.2 else ()
        gathered = f"floor_modulo(int64(a[{i}, {j}]), 6)"
        return self.pick(
            "0",
            f"5 - {i}",
            f"{i} + 1",
            f"floor_modulo({i} * 2 + {j}, 6)",
            f"floor_divide({i}, 2)",
            f"int32({i})",
            gathered,
            *rare,
        )

    def condition(self):
        i, j = self.pick(*self.names), self.pick(*self.names)
        return self.pick(
            f"{i} == 0",
            f"{i} < {j}",
            f"{i} + {j} < 4",
            f"{i} > 0 and a[{i} - 1, 0] < {self.value(0)}",
            f"{i} == 0 or 6 / {i} > 2",
        )

    def value(self, depth):
        if not depth:
            if self.random.random() < 0.2:
                return f"{self.dtype}({self.index()})"
            return f"{self.pick(*'aaaabbbb', 'out')}[{self.index()}, {self.index()}]"
        left, right, i = self.value(depth - 1), self.value(self.pick(0, depth - 1)), self.pick(*self.names)
        padded = f"if_then_else({i} > 0, a[{i} - 1, {self.index()}], {right})"
        chosen = f"{self.pick('select', 'if_then_else')}({self.condition()}, {left}, {right})"
        return self.pick(
            f"({left} * {right})",
            f"({left} * {right})",
            f"({left} - {right})",
            f"max({left}, {right})",
            padded,
            chosen,
        )

    def body(self):
        parallel = self.random.sample(self.loops, min(len(self.loops), self.pick(1, 2, 2)))
        serial = [name for name in self.loops if name not in parallel]
        second = self.index(parallel[1:]) if parallel[1:] else "0"
        target, lines = f"out[{self.index(parallel[:1])}, {second}]", []
        if self.random.random() < 0.3:
            lines.append(f"let v = {self.index()};")
            self.names += ["v"] * ("int32" not in lines[0])
        if self.random.random() < 0.6:
            first = " and ".join(f"{name} == 0" for name in serial) or "True"
            lines.append(
                f"if {self.pick(first, first, first, self.condition())} {{ {target} = {self.value(0)}; }}"
            )
        if self.random.random() < 0.3:
            return " ".join(
                [*lines, f"{target} = {target} + {self.value(0)} * {self.value(self.pick(0, 0, 1))};"]
            )
        term = self.value(self.pick(0, 1, 1, 2))
        swap = f"let old = {target}; {target} = {term}; {target} = {target} + old"
        updates = (
            f"{target} + {term}",
            f"{term} + {target}",
            f"min({target}, {term})",
            f"{term} - {target}",
            term,
        )
        lines.append(f"{self.pick(*(f'{target} = {each}' for each in updates), swap)};")
        text = " ".join(lines)
        return (
            f"if {self.condition()} {{ {text} }}"
            if "let v" not in text and self.random.random() < 0.2
            else text
        )

    def kernel(self):
        params = ", ".join(f"{name}: {self.dtype}[{SIZE}, {SIZE}]" for name in ("a", "b", "out"))
        loops = ", ".join(
            f"{name} < {self.pick(1, 2, 3, 4, 5, 5, self.pick(0, 3, 3, 3))}" for name in self.loops
        )
        return f"kernel @k({params}) {{ for {loops} {{ {self.body()} }} }}"

    def tiled_kernel(self):
        """Loops around several nests, each of which mostly stays in the rows that `i` chooses."""
        params = ", ".join(f"{name}: {self.dtype}[{SIZE}, {SIZE}]" for name in ("a", "b", "out"))
        self.names, nests = ["i", "j", "k"], []
        for _ in range(self.pick(1, 2, 2, 3)):
            written, read = (self.pick(*["row + j"] * 12, "j", "row + j + 1") for _ in range(2))
            store = f"out[{written}, {self.index('k')}] = out[{read}, {self.index('jk')}] + {self.value(0)};"
            guarded = f"if row + j < 5 {{ {store} }}"
            nests.append(f"for j < {self.pick(2, 2, 2, 3, 'i')}, k < 4 {{ {self.pick(store, guarded)} }}")
        nests.insert(self.pick(0, 1), self.pick("", "", "out[row, 0] = a[i, i];", "let v = 1 / (i - 2);"))
        return (
            f"kernel @k({params}) {{ for i < {self.pick(2, 3, 3)} {{ let row = i * 2; {' '.join(nests)} }} }}"
        )


def outcome(*arguments):
    try:
        values, written = call_tir_inplace(*arguments)
    except Trap:
        return None
    return np.where(written, values, 0), written


@pytest.mark.parametrize(
    "limits", [{}, {"MAX_LANES": 7}, {"_MIN_MATMUL_TERMS": 1}, {"_MIN_MATMUL_TERMS": 1, "MAX_LANES": 7}]
)
def test_both_machines_give_the_same_elements_and_the_same_traps(limits, monkeypatch):
    for name, value in limits.items():
        monkeypatch.setattr(vectorised, name, value)
    monkeypatch.setattr(lanes, "_MIN_BLOCK", 1 if limits else lanes._MIN_BLOCK)
    seen = Counter()
    for name in ("_fold", "_sum_of_products", "_split"):
        function = getattr(vectorised, name)
        monkeypatch.setattr(vectorised, name, lambda *a, n=name, f=function: seen.update([n]) or f(*a))
    valid = vectorised.is_valid
    monkeypatch.setattr(vectorised, "is_valid", lambda *a: seen.update([answer := valid(*a)]) or answer)
    for seed in range(200):
        nests, numbers = Nests(f"{limits}{seed}"), np.random.default_rng(seed)
        text = nests.kernel() if seed % 4 else nests.tiled_kernel()
        kernel = kernel_of(text)
        assert kernel_of(print_kernel(kernel, "k")) == kernel
        # A product of matrices adds in another order, so there the sums must be exact.
        whole = "_MIN_MATMUL_TERMS" in limits
        if whole and nests.dtype == "float16":
            continue
        values = [
            (
                numbers.integers(-2, 3, (SIZE, SIZE)) if whole else 3 * numbers.normal(size=(SIZE, SIZE))
            ).astype(nests.dtype)
            for _ in range(3)
        ]
        written = [np.ones((SIZE, SIZE), bool) for _ in values]
        written[2] &= nests.pick(True, True, False, numbers.random((SIZE, SIZE)) < 0.9)
        storages, offsets = [0, 1, 2], [0, 0, 0]
        if seed % 5 == 0:
            shift = nests.pick(0, 0, 1, SIZE)
            storages[2], offsets[2] = 1, shift * values[2].itemsize
        arguments = (kernel, values, written, storages, offsets)
        expected, actual = outcome(*arguments, Machine), outcome(*arguments)
        seen["trap" if expected is None else "value"] += 1
        assert (expected is None) == (actual is None), text
        np.testing.assert_equal(actual, expected, err_msg=text)
    assert (
        min(seen["trap"], seen["value"], seen["_split"]) > 15
        and min(seen["_fold"], seen[True], seen[False]) > 2
    ), seen
    assert (seen["_sum_of_products"] > 5) == ("_MIN_MATMUL_TERMS" in limits), seen


def test_a_large_convolution_is_a_product_of_matrices_within_the_limits():
    kernel = kernel_of("""
        kernel @k(x: float32[32, 66, 66], w: float32[64, 32, 3, 3], y: float32[64, 32, 32]) {
          for f < 64, i < 32, j < 32, c < 32, p < 3, q < 3 {
            if c == 0 and p == 0 and q == 0 { y[f, i, j] = 0f; }
            y[f, i, j] = y[f, i, j] + x[c, i * 2 + p, j * 2 + q] * w[f, c, p, q];
          }
        }""")
    numbers = np.random.default_rng(0)
    x, w = (numbers.integers(-3, 4, shape).astype("float32") for shape in ((32, 66, 66), (64, 32, 3, 3)))
    (y,) = call_tir(kernel, [x, w], [np.zeros((64, 32, 32), "float32")])
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), axis=(1, 2))[:, ::2, ::2]
    np.testing.assert_array_equal(y, np.einsum("cijpq,fcpq->fij", windows, w, optimize=True))


def test_a_tiled_product_with_partial_tiles_needs_few_steps():
    kernel = kernel_of("""
        kernel @k(a: int32[100, 20], b: int32[20, 100], c: int32[100, 100]) {
          allocate sums: int32[100, 100];
          for tile < 169 {
            let row = floor_divide(tile, 13) * 8;
            let column = floor_modulo(tile, 13) * 8;
            for i < 8, j < 8 { if row + i < 100 and column + j < 100 { sums[row + i, column + j] = 0i32; } }
            for k < 20, i < 8, j < 8 {
              if row + i < 100 and column + j < 100 {
                sums[row + i, column + j] = sums[row + i, column + j] + a[row + i, k] * b[k, column + j];
              }
            }
            for i < 8, j < 8 { if row + i < 100 and column + j < 100 { c[row + i, column + j] = sums[row + i, column + j]; } }
          }
        }""")
    a, machine = np.random.default_rng(0).integers(-9, 9, (100, 20), "int32"), vectorised.VectorisedMachine()
    (c,) = call_tir(kernel, [a, a.T], [np.zeros((100, 100), "int32")], lambda widened: machine)
    np.testing.assert_array_equal(c, a @ a.T)
    assert machine.steps < 100


@pytest.mark.parametrize(
    "loops", ["for i < 2000000", "for i < 5000, j < 5000", "for i < 100000, j < 100, k < 100"]
)
def test_a_loop_past_the_limit_is_refused_early(loops):
    kernel = kernel_of(f"kernel @k(y: int32[2]) {{ y[0] = 1i32; {loops} {{ y[1] = y[0]; y[0] = y[1]; }} }}")
    machine = vectorised.VectorisedMachine()
    with pytest.raises(rs.LimitError, match="in the kernel @k, the limit on a kernel's loops is 1,000,000"):
        call_tir(kernel, [], [np.zeros(2, "int32")], lambda widened: machine)
    assert machine.scalars.get("i", 0) < 10


def test_float64_operands_widen_every_float_in_the_kernel():
    kernel = kernel_of("kernel @k(x: float16[], y: float16[]) { y[] = x[] + 2048f16 - 2048f16; }")
    for dtype, expected in (("float16", 0), ("float64", 0.5)):
        (y,) = call_tir(kernel, [np.array(0.5, dtype)], [np.zeros((), "float16")])
        assert (y, y.dtype) == (expected, dtype)
