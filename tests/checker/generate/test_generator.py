import pickle
from collections import Counter
from functools import cache

import pytest
from hypothesis import HealthCheck, given, settings

import relayspec as rs
from relayspec.checker.compare.mismatch import Mismatch
from relayspec.checker.compare.run_both import compare_observations
from relayspec.checker.compare.trial import draw_trial, observe
from relayspec.checker.generate import FEATURES, PROFILES, Options, example, generate, new_test_case, programs
from relayspec.checker.generate.inputs import draw_inputs
from relayspec.checker.reports.reach import Reach
from relayspec.interp.evaluator import Evaluator
from relayspec.interp.sizes import SizeChecker
from relayspec.passes import PASSES
from relayspec.spec import syntax
from relayspec.spec.errors import InputError, OutOfFuel, Trap
from relayspec.spec.module import size
from relayspec.spec.operators import OPERATORS, Attribute, Choice, Operand, Operator
from relayspec.spec.operators.choices import Choices, SeededChoices
from relayspec.spec.text import parse
from relayspec.spec.typecheck import typecheck
from relayspec.spec.types import (
    DTYPES,
    FLOATS,
    HAS_ANY,
    NUMPY_DTYPES,
    DataType,
    FunctionType,
    RefType,
    TensorType,
    TupleType,
    subtypes,
)

FUEL = 5000


def sample(count, **settings):
    options = Options(**settings)
    return [example(seed, options) for seed in range(count)]


@cache
def corpus():
    return sample(450)


def nodes(module):
    return [node for function in module.functions.values() for node in syntax.walk(function)]


def types(module):
    everything = [*nodes(module), *(var for node in nodes(module) for var in syntax.binders(node))]
    return {
        inner for each in {module.typing.type_of(node) for node in everything} for inner in subtypes(each)
    }


def has_node(*kinds):
    return lambda module: any(isinstance(node, kinds) for node in nodes(module))


def in_signature(kind):
    def test(module):
        parts = typecheck(module).parts
        return any(isinstance(each, kind) for part in parts for each in module.types_within(part))

    return test


def is_recursive(module):
    def calls(name):
        return {node.name for node in syntax.walk(module.functions[name]) if isinstance(node, syntax.Global)}

    reached = {name: calls(name) for name in module.functions}
    for _ in module.functions:
        reached = {
            name: callees.union(*(reached[each] for each in callees)) for name, callees in reached.items()
        }
    lets = [node for node in nodes(module) if isinstance(node, syntax.Let)]
    return any(name in reached[name] for name in reached) or any(n.var in syntax.walk(n.value) for n in lets)


def passes_functions(module):
    parts = (part for each in types(module) for part in each.parts)
    return any(isinstance(part, FunctionType) for part in parts)


def shadows(module):
    def names_within(root):
        return {var.name for node in syntax.walk(root) for var in syntax.binders(node)}

    return any(param.name in names_within(module.main.body) for param in module.main.params)


# How to see each construct in a finished program, without asking the generator.
DETECTORS = {
    "let": has_node(syntax.Let),
    "tuples": has_node(syntax.Tuple, syntax.Projection),
    "if": has_node(syntax.If),
    "references": lambda module: any(isinstance(each, RefType) for each in types(module)),
    "closures": lambda module: (
        sum(isinstance(n, syntax.Function) for n in nodes(module)) > len(module.functions)
    ),
    "globals": lambda module: len(module.functions) > 1,
    "recursion": is_recursive,
    "higher_order": passes_functions,
    "data": lambda module: bool(module.data_types) or has_node(syntax.Match, syntax.Construct)(module),
    "partial_match": lambda module: any(
        isinstance(n, syntax.Match) and not n.complete for n in nodes(module)
    ),
    "polymorphism": lambda module: any(
        each.type_params for each in (*module.functions.values(), *module.data_types.values())
    ),
    "dynamic": lambda module: any(each.contains & HAS_ANY for each in types(module)),
    "empty": lambda module: any(isinstance(each, TensorType) and 0 in each.shape for each in types(module)),
    "sharing": lambda module: any(each.shared for each in module.typing.sharing.values()),
    "shadowing": shadows,
    "checkpoint": lambda module: any(getattr(n, "op", "") == "annotation.checkpoint" for n in nodes(module)),
    "main_references": in_signature(RefType),
    "main_functions": in_signature(FunctionType),
    "main_data": in_signature(DataType),
}


def has_type(module, value, type_):
    if isinstance(type_, TensorType):
        return value.dtype == type_.dtype and not SizeChecker(module).mismatch(value, type_)
    if isinstance(type_, RefType):
        return has_type(module, value.value, type_.contents)
    if isinstance(type_, FunctionType):
        return callable(value)
    is_tuple = isinstance(type_, TupleType)
    fields = type_.fields if is_tuple else module.variants(type_)[value.constructor]
    parts = value if is_tuple else value.fields
    return len(parts) == len(fields) and all(
        has_type(module, *pair) for pair in zip(parts, fields, strict=True)
    )


def test_programs_are_well_typed_end_and_give_a_value_of_their_type():
    traps = 0
    for seed, module in enumerate(corpus()):
        evaluator = Evaluator(module, FUEL)
        try:
            value = evaluator.call(evaluator.global_value("main"), draw_inputs(module, SeededChoices(seed)))
        except Trap:
            traps += 1
        else:
            assert has_type(module, value, typecheck(module).result), str(module)
    assert traps < 0.03 * len(corpus())


def test_returned_and_stored_functions_end_too():
    for seed, module in enumerate(sample(120, profiles=["effects", "functions"])):
        seen = observe(Evaluator(module, FUEL), draw_trial(module, SeededChoices(seed)))
        assert not isinstance(seen.stop, OutOfFuel), str(module)


def test_printing_and_parsing_keeps_text_type_and_meaning():
    for seed, module in enumerate(corpus()[:150]):
        text = str(module)
        again = parse(text)
        assert (str(again), typecheck(again)) == (text, typecheck(module))
        trial = draw_trial(module, SeededChoices(seed))
        before, after = (observe(Evaluator(each, FUEL), trial) for each in (module, again))
        assert not isinstance(compare_observations(before, after), Mismatch), text


def test_each_variable_is_bound_once():
    for module in corpus():
        bound = [var for node in nodes(module) for var in syntax.binders(node)]
        assert len(bound) == len(set(bound))


def test_equal_choices_give_equal_programs_of_a_useful_size():
    assert [str(each) for each in sample(20)] == [str(each) for each in corpus()[:20]]
    sizes = sorted(map(size, corpus()))
    assert sizes[len(sizes) // 10] >= 12
    assert sizes[len(sizes) * 8 // 10] <= 90


@pytest.mark.parametrize("feature", DETECTORS)
def test_a_feature_appears_unless_it_is_excluded(feature):
    assert any(map(DETECTORS[feature], corpus()))
    for module in sample(35, features=set(FEATURES) - {feature}):
        assert not DETECTORS[feature](module), str(module)


def test_any_combination_of_filters_is_obeyed():
    for seed in range(200):
        choices = new_test_case(seed)
        share = choices.pick((0, 30, 70, 90))
        options = Options(
            features=[each for each in FEATURES if choices.chance(70)],
            operators=[each for each in OPERATORS if choices.chance(share)],
            dtypes=[choices.pick(DTYPES), *(each for each in DTYPES if choices.chance(share))],
        )
        module = generate(choices, options)
        assert {node.op for node in nodes(module) if isinstance(node, syntax.OpCall)} <= options.operators
        assert {each.dtype for each in types(module) if isinstance(each, TensorType)} <= set(options.dtypes)
        assert not [name for name, seen in DETECTORS.items() if name not in options.features and seen(module)]


def test_every_operator_attribute_and_dtype_is_reached():
    def reached(modules):
        calls = [node for each in modules for node in nodes(each) if isinstance(node, syntax.OpCall)]
        return {(node.op, name) for node in calls for name in (None, *node.attrs)}

    wanted = {
        (name, each and each.name) for name in OPERATORS for each in (None, *OPERATORS[name].attributes)
    }
    missed = wanted - reached(sample(450, profiles=["operators"]) + corpus())
    assert len(missed) < len(wanted) / 20
    rare = {name for name, _ in missed}
    assert not missed - reached(sample(12 * len(rare), profiles=["operators"], focus=rare))
    dtypes = {each.dtype for module in corpus() for each in types(module) if isinstance(each, TensorType)}
    assert dtypes == set(NUMPY_DTYPES)


@pytest.mark.parametrize("name", [name for name, each in PASSES.items() if each.gradient_mode is None])
def test_each_pass_changes_a_quarter_of_the_programs_that_it_is_given(name):
    assert rs.check(name, programs=60, jobs=0).total.changed >= 15


def test_any_construct_is_the_body_of_a_let():
    lets = [
        node
        for each in sample(150, profiles=["nesting"])
        for node in nodes(each)
        if isinstance(node, syntax.Let)
    ]
    bodies = Counter(type(each.body) for each in lets)
    assert all(
        bodies[each] >= 3
        for each in (syntax.If, syntax.Match, syntax.Call, syntax.Projection, syntax.RefRead)
    )
    assert bodies[syntax.If] > len(lets) / 25


def test_a_users_operator_needs_only_its_table_entry():
    def relation(require, attrs, data):
        require("matrix", data.rank == 2)
        return data

    mirror = Operator(
        name="mirror",
        summary="Flips a matrix.",
        operands=(Operand("data"),),
        attributes=(Attribute("side", Choice("left", "top")),),
        relation=relation,
        kernel=lambda attrs, data: data[::-1] if attrs.side == "top" else data[:, ::-1],
    )
    modules = sample(30, table=OPERATORS.extend(mirror), focus=["mirror"])
    calls = [node for module in modules for node in nodes(module) if getattr(node, "op", "") == "mirror"]
    assert {node.attrs["side"] for node in calls} == {"left", "top"}
    assert all(typecheck(module) for module in modules)


def test_differentiable_programs_take_and_give_floats_and_nothing_that_is_refused():
    for module in sample(100, differentiable=True):
        signature = typecheck(module)
        inside = [each for part in signature.parts for each in module.types_within(part)]
        assert not any(isinstance(each, RefType | FunctionType) or each.contains & HAS_ANY for each in inside)
        for side in (TupleType(signature.parameters), signature.result):
            assert any(getattr(each, "dtype", "") in FLOATS for each in subtypes(side))


@pytest.mark.parametrize("extreme", [min, max])
@pytest.mark.parametrize("profile", PROFILES)
def test_generation_ends_on_the_most_lopsided_choices(extreme, profile):
    class Lopsided(Choices):
        def integer(self, low, high):
            return extreme(low, high)

    module = generate(Lopsided(), Options(profiles=[profile]))
    assert typecheck(module)
    assert size(module) < 4000


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"features": ["refrences"]}, "no feature `refrences`; did you mean references"),
        ({"operators": ["nn.rellu"]}, "did you mean nn.relu"),
        ({"dtypes": ["complex"]}, "no dtype `complex`; there are float32"),
        ({"dtypes": []}, "at least one dtype"),
        ({"profiles": ["zzz"]}, "no profile"),
        ({"dtypes": ["int32"], "differentiable": True}, "need a float dtype"),
        ({"size": 0}, "from 1 to"),
    ],
)
def test_bad_options_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        Options(**settings)


def test_options_narrow_and_travel():
    options = (
        Options(operators=["add", "exp"]).without("if").within(operators=["add", "log"], dtypes=["int8"])
    )
    assert (options.operators, options.dtypes, "if" in options.features) == ({"add"}, ("int8",), False)
    assert pickle.loads(pickle.dumps(options)) == options


@settings(
    max_examples=40,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
@given(programs(dtypes=["float32", "bool"]))
def test_the_strategy_gives_well_typed_programs(module):
    assert {each.dtype for each in types(module) if isinstance(each, TensorType)} <= {"float32", "bool"}


def test_reach_counts_what_a_known_program_does():
    module = parse("""
        def @main(%used: int32, %idle: int32) {
          let %cell = ref(0);
          let %dead = negative(%idle);
          let %lost = ref_write(%cell, 1);
          let %kept = ref_write(%cell, %used);
          if (True) { ref_read(%cell) } else { abs(%idle) }
        }""")
    reach, other = Reach(), Reach()
    reach.add(module, (4, 5))
    other.add(module, (40, 5))
    reach.merge(pickle.loads(pickle.dumps(other)))
    summary = reach.summary()
    assert (summary["programs"], summary["distinct_programs"]) == (2, 1)
    assert (summary["parameters_influencing"], summary["parameters"]) == (2, 4)
    assert (summary["bindings_influencing"], summary["bindings"]) == (0, 4)
    assert (summary["writes_read"], summary["writes"]) == (2, 4)
    assert summary["operators"] == {"negative": 2}
    assert "abs" in summary["operators_not_reached"]


def test_programs_execute_every_construct_and_most_of_it_matters():
    reach = Reach()
    for seed, module in enumerate(corpus()[:180]):
        reach.add(module, draw_inputs(module, SeededChoices(seed)))
    summary = reach.summary()
    kinds = {kind.__name__ for kind in syntax.Expr.__subclasses__()}
    events = {"PartialMatch", "SharedNode", "HoistedNode", "RecursiveCall", "PolymorphicCall", "SizeCheck"}
    assert set(summary["constructs"]) == kinds | events
    assert summary["distinct_programs"] >= 179
    assert summary["parameters_influencing"] > 0.6 * summary["parameters"]
    assert summary["bindings_influencing"] > 0.55 * summary["bindings"]
    assert summary["writes_read"] > 0.5 * summary["writes"]
