"""Importing PyTorch models, and comparing them with autograd."""

import dataclasses
import subprocess
import sys

import numpy as np
import pytest

import relayspec as rs
from relayspec.checker.compilers import pytorch
from relayspec.checker.compilers.pytorch import compare_with_torch
from relayspec.checker.compilers.pytorch_divergence import first_divergence
from relayspec.checker.gradcheck import check_gradient
from relayspec.frontends.pytorch import from_torch, importing
from relayspec.frontends.pytorch.model import Model
from relayspec.spec.errors import InputError, Unsupported
from relayspec.spec.operators import OPERATORS
from relayspec.spec.operators.choices import SeededChoices


@pytest.fixture
def torch():
    module = pytest.importorskip("torch", reason="needs the extra `torch`")
    module.manual_seed(0)
    module.set_num_threads(1)
    return module


def assert_agrees(model, inputs, **options):
    comparison = compare_with_torch(model, inputs, **options)
    assert comparison.agrees, comparison
    return comparison


def test_torch_is_imported_only_when_it_is_used():
    script = "import sys, relayspec.checker.compilers.pytorch; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_without_torch_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r"relayspec\[torch\]"):
        from_torch(abs, [np.ones(2)])


def test_the_gradient_of_doubling_is_two(torch):
    module, arguments = from_torch(lambda x: 2 * x, [torch.tensor([1.0, 2.0, 3.0])])
    value, (gradient,) = rs.run(rs.gradient(module), arguments["x"])
    assert (value.tolist(), gradient.tolist()) == ([2, 4, 6], [2, 2, 2])


def test_two_convolutions_with_bias_agree_by_name(torch):
    model = torch.nn.Sequential()
    model.score4, model.score_fr = torch.nn.Conv2d(23, 22, 1), torch.nn.Conv2d(22, 21, 1)
    comparison = assert_agrees(model, torch.randn(1, 23, 2, 5), pipeline="pe,dce,layout,simplify,fuse")
    assert list(comparison.gradients) == [
        "input",
        "score4.weight",
        "score4.bias",
        "score_fr.weight",
        "score_fr.bias",
    ]


def test_a_perceptron(torch):
    nn = torch.nn
    model = nn.Sequential(
        nn.Flatten(), nn.Linear(6, 5), nn.ReLU(), nn.Dropout(), nn.Linear(5, 2), nn.LogSoftmax(1)
    )
    assert_agrees(model.eval(), torch.randn(4, 2, 3), mode="first_order")


@pytest.mark.parametrize("training", [False, True])
def test_a_residual_network_with_batch_norm_is_left_as_it_was(torch, training):
    nn = torch.nn

    class Residual(nn.Sequential):
        def forward(self, x):
            return x + super().forward(x)

    block = Residual(nn.Conv2d(4, 4, 3, padding="same", groups=2), nn.BatchNorm2d(4), nn.ReLU(inplace=True))
    pools = nn.MaxPool2d(2, 2, 1, ceil_mode=True), nn.AvgPool2d(2, 1), nn.AdaptiveAvgPool2d(1)
    model = nn.Sequential(nn.ConvTranspose2d(2, 4, 3, 2, 1), block, *pools).double().train(training)
    block[1].running_var.uniform_(0.5, 2)
    assert_agrees(model, torch.randn(3, 2, 3, 3).double())
    assert not block[1].running_mean.any() and all(each.grad is None for each in model.parameters())


def test_a_transformer_encoder_layer(torch):
    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True).eval()
    assert len(assert_agrees(layer, torch.randn(2, 3, 8)).gradients) == 13


def test_a_tied_weight_is_one_parameter(torch):
    model = torch.nn.Sequential(torch.nn.Embedding(5, 4), torch.nn.Linear(4, 5, bias=False))
    model[1].weight = model[0].weight
    assert list(assert_agrees(model, torch.tensor([[1, 4, 1]])).gradients) == ["0.weight"]


def test_tensor_methods(torch):
    functional = torch.nn.functional

    def model(x, y, labels):
        changed = x.clone()
        changed[0], changed[:, 1::2] = 1, y[:, :2]
        image = functional.pad(x[None], (1, 2), "reflect")
        return (
            *(*x.max(1), x.max(), x.var(0), x.norm(), x.argmax(), x.cumsum(0), *x.chunk(2, 1), changed),
            *(x.clamp(min=0), (x > 0) * y, 1 - x**2, x % y, x.double().T, x[labels - 2], torch.stack([x, y])),
            *(
                functional.elu(x),
                functional.group_norm(image, 1),
                functional.conv1d(image, y[None], stride=2),
            ),
            functional.cross_entropy(x @ y.T, labels),
        )

    assert_agrees(model, [torch.randn(2, 4), torch.randn(2, 4), torch.tensor([1, 0])])


def test_everything_unsupported_is_listed_at_once(torch):
    def model(x):
        return x.sort()[0] + x.cummax(0)[0] + x.clone().detach().add_(x) + torch.nn.functional.dropout(x)

    with pytest.raises(Unsupported) as refusal:
        from_torch(model, torch.randn(3))
    for part in ("aten.sort", "aten.cummax", "aten.add_.Tensor on a detached tensor", "model.eval()"):
        assert part in str(refusal.value)


def test_a_decomposition_that_is_not_tested_is_refused_by_name(torch):
    with pytest.raises(Unsupported, match=r"aten.mvlgamma"):
        from_torch(lambda x: x.mvlgamma(1), torch.ones(2))


@pytest.mark.parametrize(
    ("dtype", "shape", "number"),
    [
        ("float64", (1,), 0.1),
        ("float32", (), 0.1),
        ("float16", (1,), 1e5),
        ("int32", (1,), 0.1),
        ("int8", (), 3),
    ],
)
def test_a_python_number_is_a_parameter_that_promotes_as_the_number_does(torch, dtype, shape, number):
    x = torch.tensor(np.full(shape, 0.25 if "float" in dtype else 3, dtype))
    module, arguments = from_torch(lambda s, x: x * s, [number, x])
    for factor in (1, 2):
        ours = rs.run(module, arguments["s"] * factor, arguments["x"])
        np.testing.assert_array_equal(ours, (x * (number * factor)).numpy(), strict=True)


def test_a_python_number_that_no_tensor_can_replace_is_refused(torch):
    with pytest.raises(Unsupported, match="Python number s"):
        from_torch(lambda s, x, y: (x * s, y * s), [0.1, torch.tensor(1.0), torch.ones(1).double()])


def models_with_custom_gradients(torch):
    """Each doubles a gradient, or changes it otherwise, in a way that an exported graph does not show."""

    class Twice(torch.autograd.Function):
        forward = staticmethod(lambda context, x: x + 1)
        backward = staticmethod(lambda context, upstream: 2 * upstream)

    def hooks_itself(x):
        y = x + 1
        if y.requires_grad:
            y.register_hook(lambda gradient: 2 * gradient)
        return y * 3

    def infers(x):
        with torch.inference_mode():
            y = x.sin()
        return x + y

    on_weight, on_module = torch.nn.Linear(2, 2), torch.nn.Sequential(torch.nn.Linear(2, 2))
    on_weight.weight.register_hook(lambda gradient: 2 * gradient)
    on_module[0].register_full_backward_hook(lambda module, inputs, outputs: (2 * inputs[0],))
    return {
        "autograd.Function Twice": lambda x: Twice.apply(x),
        "hook that the model puts": hooks_itself,
        "torch.inference_mode": infers,
        "hook on the gradient of weight": on_weight,
        "backward hook on the module 0": on_module,
    }


def test_custom_gradients_are_refused_by_name(torch):
    for name, model in models_with_custom_gradients(torch).items():
        with pytest.raises(Unsupported, match=name):
            from_torch(model, torch.ones(2))


def test_a_write_under_no_grad_is_refused(torch):
    def model(x):
        y = x * 2
        with torch.no_grad():
            y[0].mul_(3)
        return y

    with pytest.raises(Unsupported, match=r"aten.mul_.Tensor .* under torch.no_grad"):
        from_torch(model, torch.ones(2))


def with_operator(monkeypatch, name, **changes):
    table = OPERATORS.extend(dataclasses.replace(OPERATORS[name], **changes))
    monkeypatch.setattr(importing, "Module", lambda functions: rs.Module(functions, {}, table))


def test_a_wrong_gradient_rule_is_pinned_on_its_parameter(torch, monkeypatch):
    right = OPERATORS["nn.bias_add"].gradient
    with_operator(monkeypatch, "nn.bias_add", gradient=lambda *args: [args[0].upstream, -right(*args)[1]])
    comparison = compare_with_torch(torch.nn.Linear(3, 2), torch.randn(4, 3))
    assert not comparison
    assert [line.split()[2] for line in str(comparison).splitlines() if "DIFFERS" in line] == ["bias"]
    assert (comparison.cause.operator, comparison.cause.is_kink) == ("aten.linear", False)


def test_the_first_operator_with_another_value_is_named(torch, monkeypatch):
    with_operator(monkeypatch, "sin", kernel=lambda attrs, x: np.cos(x))
    comparison = compare_with_torch(lambda x: x.exp().sin().tanh() * 2, torch.randn(3))
    assert comparison.status == "differs"
    assert "values first part at aten.sin" in str(comparison)


def test_another_slope_at_a_kink_is_called_one(torch, monkeypatch):
    with_operator(
        monkeypatch,
        "maximum",
        gradient=lambda call, x, y: [
            x.apply("greater", y).where(call.upstream, 0),
            x.apply("greater", y).where(0, call.upstream),
        ],
    )
    cause = compare_with_torch(lambda x, y: x.maximum(y).sin(), [torch.ones(2), torch.ones(2)]).cause
    assert (cause.operator, cause.is_kink) == ("aten.maximum", True)


def test_rounding_across_a_kink_is_called_one(torch, monkeypatch):
    # PyTorch's exp(0) is exactly 1, and this one is a unit in the last place larger.
    with_operator(monkeypatch, "exp", kernel=lambda attrs, x: np.nextafter(np.exp(x), x.dtype.type(9)))
    translated = importing.translate(Model(lambda x: (x.exp() - 1).relu() + 9, torch.zeros(1)))
    cause = first_divergence(translated, ["x"], [np.ones(1, "float32")], in_values=False)
    assert (cause.operator, cause.is_kink) == ("aten.relu", True)
    assert "rounding" in cause.message


def test_autograds_hooks_are_part_of_the_comparison(torch):
    for name, model in models_with_custom_gradients(torch).items():
        comparison = compare_with_torch(model, torch.ones(2))
        assert comparison.status == "differs"
        assert name in comparison.cause.message


def test_nan_against_nan_is_not_agreement(torch):
    comparison = compare_with_torch(lambda x: (x * 0).sqrt(), torch.ones(2))
    assert comparison.values["result"].agrees and not comparison.agrees
    assert comparison.status == comparison.gradients["x"].status == "inconclusive"


@pytest.mark.parametrize("tolerance", [None, 1e-3])
def test_a_small_gradient_is_not_excused_by_a_large_one(torch, tolerance):
    small = torch.full((2,), -30.0, requires_grad=True)
    small.register_hook(lambda gradient: 2 * gradient)
    comparison = compare_with_torch(
        lambda x, y: 1e6 * x + y.exp(), [torch.ones(2), small], tolerance=tolerance
    )
    assert [each.agrees for each in comparison.gradients.values()] == [True, False]


def test_a_pipeline_that_breaks_the_gradient_is_named(torch, monkeypatch):
    wrong = rs.vjp(from_torch(lambda x: 3 * x, torch.ones(2)).module)
    monkeypatch.setattr(pytorch, "transform", lambda module, pipeline: wrong)
    assert "pipeline pe" in compare_with_torch(lambda x: 2 * x, torch.ones(2), pipeline="pe").cause.message


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_autograds_own_rounding_at_saturation_is_no_difference(torch, dtype):
    x = torch.tensor(np.array([0, 0.5, 3, -6, 9, 12], dtype))
    assert_agrees(lambda x, y, z: (x.tanh(), y.sigmoid(), z.softmax(0)), [x, x, x])
    assert_agrees(lambda x, y: (x.log_softmax(0), (-y).expm1()), [x * 4, x / 2])


def test_the_gradient_oracle_knows_that_detach_stops_a_gradient(torch):
    module, arguments = from_torch(lambda x: x.detach() * x, torch.ones(2))
    assert check_gradient(module, rs.gradient(module), [arguments["x"]], SeededChoices(0)).status == "passed"


def test_bad_arguments_are_input_errors(torch):
    for model, inputs in [("model", []), (torch.sin, ["text"]), (torch.sin, [])]:
        with pytest.raises(InputError):
            from_torch(model, inputs)
