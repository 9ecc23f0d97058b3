"""Values, gradients and second derivatives of drawn calls, against PyTorch's autograd."""

import itertools
import os

import numpy as np
import pytest

import relayspec as rs
from relayspec.spec.operators import OPERATORS
from relayspec.spec.operators.choices import SeededChoices
from tests.checker.operator_calls import draw_program

torch = pytest.importorskip("torch", reason="needs the extra `torch`")

from tests.spec.operators.torch_operators import REFERENCES  # noqa: E402

# Threads only get in each other's way on tensors this small.
torch.set_num_threads(1)

CALLS = int(os.environ.get("RELAYSPEC_AUTOGRAD_CALLS", "8"))


def leaves(value):
    return [leaf for field in value for leaf in leaves(field)] if isinstance(value, tuple) else [value]


def like(value, make):
    return tuple(like(field, make) for field in value) if isinstance(value, tuple) else make(value)


def drawn_calls(name):
    """In float64, and without empty tensors, which PyTorch's layers refuse."""
    for seed in itertools.count():
        module, inputs = draw_program(OPERATORS[name], SeededChoices(seed), ("float64",))
        if all(each.size for each in leaves((rs.run(module, *inputs), *inputs))):
            yield module, inputs


def pull_back(outputs, inputs, seeds):
    total = sum((output * seed).sum() for output, seed in zip(leaves(outputs), leaves(seeds), strict=True))
    if not total.requires_grad:
        return tuple(map(torch.zeros_like, inputs))
    return torch.autograd.grad(total, inputs, create_graph=True, materialize_grads=True)


@pytest.mark.parametrize("name", REFERENCES)
def test_two_derivatives_agree_with_autograd(name):
    random = np.random.default_rng(0)
    for module, inputs in itertools.islice(drawn_calls(name), CALLS):
        tensors = [torch.tensor(each, requires_grad=True) for each in inputs]
        attrs = OPERATORS[name].settings(module.main.body.attrs)
        ours, theirs, derived = rs.run(module, *inputs), REFERENCES[name](attrs, *tensors), module
        wrt = range(len(inputs))
        for _ in range(2):
            upstream = like(ours, lambda each: np.asarray(random.normal(size=each.shape)))
            seeds = like(upstream, lambda each: torch.tensor(each, requires_grad=True))
            derived = rs.vjp(derived, "first_order", list(wrt))
            ours = rs.run(derived, *inputs, upstream)
            theirs = theirs, pull_back(theirs, tensors, seeds)
            # The second round differentiates in the first upstream gradient too.
            inputs, tensors, wrt = [*inputs, upstream], [*tensors, *leaves(seeds)], range(len(inputs) + 1)
        for got, want in zip(leaves(ours), leaves(theirs), strict=True):
            np.testing.assert_allclose(
                got, want.detach().numpy(), 1e-7, 1e-9, err_msg=str(module), strict=True
            )


def test_every_neural_network_operator_has_a_reference():
    assert {name for name in OPERATORS if name.startswith("nn.")} <= set(REFERENCES)
