"""`check_gradient` on gradients written out here, right and wrong."""

from dataclasses import replace

import numpy as np
import pytest

import relayspec as rs
from relayspec.checker.gradcheck import check_gradient
from relayspec.checker.subjects.subject import CotangentMode
from relayspec.spec.errors import InputError, Unsupported
from relayspec.spec.operators import OPERATORS
from relayspec.spec.operators.choices import SeededChoices

SQUARE = "def @main(%x: Tensor[(3), float32]) { %x * %x }"
X = np.array([1.5, -2, 0.25], np.float32)


def check(source, derived, *inputs, operators=OPERATORS, **options):
    derived = rs.parse(derived) if isinstance(derived, str) else derived
    return check_gradient(rs.parse(source, operators=operators), derived, inputs, SeededChoices(0), **options)


def test_a_right_gradient_passes():
    found = check(SQUARE, "def @main(%x: Tensor[(3), float32]) { (%x * %x, (%x + %x,)) }", X)
    assert found.status == "passed"


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("(%x * %x, (%x,))", "%x at [0] is 1.5, and should be 3"),
        ("(%x, (%x + %x,))", "the result that comes with the gradient"),
        ("(%x * %x, (sum(%x),))", "float32 in place of Tensor[(3), float32]"),
        ("(%x * %x, %x + %x)", "in place of a tuple of 1"),
        ("%x + %x", "does not return a pair"),
        ("let %u = 1 / 0; (%x * %x, (%x + %x,))", "traps"),
        ("(%x * %x, (%x * (0f / 0f),))", "is nan"),
    ],
)
def test_a_wrong_gradient_differs(body, complaint):
    found = check(SQUARE, f"def @main(%x: Tensor[(3), float32]) {{ {body} }}", X)
    assert found.status == "differs"
    assert complaint in found.message
    assert found.expected[1][0].tolist() == [3, -4, 0.5]


@pytest.mark.parametrize(("dtype", "size", "error"), [("f4", 3000, 0.03), ("f8", 40, 1e-8), ("f2", 8, 0.03)])
def test_one_slightly_wrong_element_is_located(dtype, size, error):
    x = np.random.default_rng(0).uniform(1, 2, size).astype(dtype)

    def derived(args):
        gradient = 2 * args[0]
        gradient[size - 3] *= 1 + error
        return args[0] * args[0], (gradient,)

    found = check(f"def @main(%x: Tensor[({size}), {x.dtype}]) {{ %x * %x }}", derived, x)
    assert found.status == "differs"
    assert f"%x at [{size - 3}]" in found.message
    assert found.expected[1][0][size - 3] == 2 * x[size - 3]


def test_a_rule_that_is_wrong_only_on_ties():
    source = "def @main(%x: Tensor[(3), float32]) { max(%x) }"
    derived = 'def @main(%x: Tensor[(3), float32]) { (max(%x), (cast(%x == max(%x), dtype="float32"),)) }'
    tied = np.array([2, 1, 2], np.float32)
    assert check(source, derived, X).status == "passed"
    assert check(source, derived, tied).status == "differs"
    assert check(source, derived, tied, exact=False).status == "differs"
    assert check(source, derived, tied, strict_kinks=False).status == "inconclusive"


def test_a_rule_that_is_right_only_for_an_upstream_of_one():
    source = "def @main(%x: float32) { tanh(%x) }"
    derived = "def @main(%x: float32, %g: float32) {{ %0 = tanh(%x); (%0, ({},)) }}".format
    assert (
        check(source, derived("%g * (1f - %0 * %0)"), 0.5, cotangent_mode=CotangentMode.PARAMETER).status
        == "passed"
    )
    assert (
        check(source, derived("%g - %0 * %0"), 0.5, cotangent_mode=CotangentMode.PARAMETER).status
        == "differs"
    )


def test_seeding_the_first_field_and_choosing_parameters():
    source = "def @main(%x: float32, %y: float32) { (%x * %y, %y) }"
    derived = "def @main(%x: float32, %y: float32) { ((%x * %y, %y), (%x,)) }"
    assert (
        check(source, derived, 2, 3, wrt=["y"], cotangent_mode=CotangentMode.FIRST_FIELD).status == "passed"
    )
    assert check(source, derived, 2, 3, wrt=["y"]).status == "differs"
    with pytest.raises(InputError, match="no parameter 'z'"):
        check(source, derived, 2, 3, wrt=["z"])


def test_data_keeps_its_constructors_and_integers_get_zeros():
    header = "def @main(%p: Option[(float32, int32)])"
    value = rs.Data("Some", [(1.0, 5)])
    statuses = {
        gradient: check(f"{header} {{ 1f }}", f"{header} {{ (1f, ({gradient},)) }}", value).status
        for gradient in ("Some((0f, 0))", "Some((0f, 1))", "None")
    }
    assert list(statuses.values()) == ["passed", "differs", "differs"]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("sqrt(%x - 1f)", "not finite"),
        ("log(%x - 2f)", "not finite"),
        ("%x * 1e20f - %x * 1e20f", "rounding decides"),
        ("let %u = 1 / 0; %x", "trapped"),
        ("@main(%x)", "fuel"),
    ],
)
def test_what_cannot_be_judged_is_no_pass(body, reason):
    header = "def @main(%x: float32)"
    found = check(
        f"{header} -> float32 {{ {body} }}",
        lambda args: (run_body(header, body, args), (args[0] * 0 + 1,)),
        1,
    )
    assert found.status == "inconclusive"
    assert reason in found.message


def run_body(header, body, args):
    return rs.run(rs.parse(f"{header} {{ {body} }}"), *args)


@pytest.mark.parametrize(
    "body",
    [
        "let %dead = sqrt(%x); %x",
        "let %s = sqrt(%x); if (%x > 0f) { %s } else { %x }",
        "let %r = ref(sqrt(%x)); ref_write(%r, %x); ref_read(%r)",
        "where(%x > 0f, sqrt(%x), %x)",
        "take(stack((%x, log(%x))), 0)",
    ],
)
@pytest.mark.parametrize("x", [0, -1])
def test_a_value_that_the_result_does_not_use_may_not_spoil_the_gradient(body, x):
    source = f"def @main(%x: float32) {{ {body} }}"
    assert check(source, "def @main(%x: float32) { (%x, (1f + 0f / sqrt(%x),)) }", x).status == "differs"
    assert check(source, rs.gradient(rs.parse(source)), x).status == "passed"


def test_a_large_element_buys_no_slack_for_a_small_one():
    x = np.ones(200, np.float32)
    x[::2] = 1e-9
    header = "def @main(%x: Tensor[(200), float32])"
    derived = f"{header} {{ (%x * %x, (where(%x < 1e-5f, %x, %x + %x),)) }}"
    assert check(f"{header} {{ %x * %x }}", derived, x).status == "differs"


def test_ones_are_not_the_gradient_of_tanh_on_an_image():
    image = "Tensor[(1, 3, 32, 32), float32]"
    ones = rs.parse(f"def @main(%x: {image}) {{ (tanh(%x), (ones_like(%x),)) }}")
    source = rs.parse(f"def @main(%x: {image}) {{ tanh(%x) }}")
    report = rs.check(rs.PythonPass(lambda _: ones, differentiates=True), corpus=source, programs=1, jobs=0)
    assert [finding.kind for finding in report.findings] == ["gradient"]


def test_another_compilers_rounding_may_take_the_other_branch():
    source = "def @main(%x: float32) { if (%x * 3f > 0.3f) { %x } else { %x + %x - 0.1f } }"
    assert check(source, lambda args: (args[0], (np.float32(1),)), 0.1).status == "inconclusive"
    assert check(source, lambda args: (args[0], (np.float32(7),)), 0.7).status == "differs"


def test_references_have_no_gradient():
    with pytest.raises(Unsupported, match="ref"):
        check("def @main(%x: float32) { ref(%x) }", lambda args: None, 1)


def test_a_users_operator_is_judged_by_finite_differences():
    """It takes the name of one of ours, whose rule would be wrong for it."""
    table = OPERATORS.extend(
        replace(OPERATORS["exp"], kernel=lambda attrs, x: np.abs(x) * x * x + np.sign(x))
    )
    source = "def @main(%x: Tensor[(3), float32]) { exp(%x) }"

    def status(factor, x):
        def derived(args):
            return np.abs(x) * x * x + np.sign(x), (factor * np.abs(x) * x,)

        return check(source, derived, x, operators=table).status

    assert status(3, X) == "passed"
    assert status(3.03, X) == "differs"
    assert status(3, np.array([1, 0, 2], np.float32)) == "inconclusive"


def repeated(step, times, start="%x"):
    return f"let %y = {start}; " + f"let %y = {step}; " * times + "%y"


@pytest.mark.parametrize(
    ("body", "x"),
    [
        pytest.param('exp(cast(%x, dtype="float64"))', 100, id="fits only the wider dtype"),
        pytest.param(repeated("%y + %y", 130), 0, id="many paths"),
        pytest.param(repeated("sin(%y * 1e9f)", 5), 0, id="many moderate factors"),
        pytest.param(repeated("sin(%y * 1e9f)", 5, "%x * 0f"), 0, id="an adjoint that the input never sees"),
    ],
)
def test_a_right_gradient_that_overflows_is_no_finding(body, x):
    source = f"def @main(%x: float32) {{ {body} }}"
    found = check(source, rs.gradient(rs.parse(source)), x)
    assert not np.isfinite(rs.run(rs.gradient(rs.parse(source)), x)[1][0])
    assert found.status == "inconclusive"
    assert "overflow" in found.message


def test_a_large_upstream_may_overflow_the_gradient():
    source = "def @main(%x: float32) { %x * 8f }"
    derived = "def @main(%x: float32, %g: float32) { (%x * 8f, (%g * 8f,)) }"
    found = check(
        source, derived, 1, cotangent_mode=CotangentMode.PARAMETER, upstream=np.array(1e38, np.float32)
    )
    assert found.status == "inconclusive"


def test_an_infinity_where_nothing_is_large_differs_across_dtypes():
    header, body = "def @main(%x: float32)", 'exp(cast(%x, dtype="float64"))'
    assert check(f"{header} {{ {body} }}", f"{header} {{ ({body}, (1f / 0f,)) }}", 2).status == "differs"


def test_terms_that_cancel_between_the_fields_of_a_result_are_no_difference():
    """The oracle adds 15.38, 1.3e-6, -15.38 and 7.8e-7 in that order, and is the one that loses digits."""
    source = rs.parse("def @main(%x: float64, %w: Tensor[(2), float64]) { let %y = %x * %w; (%y, %y) }")
    inputs = np.float64(0), np.float64([30.76096814740705, 4.4463126746910836e-07])
    verdict = check_gradient(
        source,
        rs.vjp(source),
        [np.asarray(each) for each in inputs],
        SeededChoices(0),
        cotangent_mode=CotangentMode.PARAMETER,
        upstream=(np.float64([0.5, 3]), np.float64([-0.5, 1.75])),
    )
    assert verdict.status == "passed"
