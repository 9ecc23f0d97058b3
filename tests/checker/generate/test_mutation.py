import pytest

from relayspec.checker.compare.trial import draw_trial, observe
from relayspec.checker.generate import Options, generate, mutate
from relayspec.interp.evaluator import Evaluator
from relayspec.spec.errors import TypeCheckError
from relayspec.spec.operators.choices import SeededChoices
from relayspec.spec.syntax import OpCall, RefNew, walk
from relayspec.spec.text import parse
from relayspec.spec.typecheck import typecheck

NETWORK = """
def @g1(%t: Tensor[(8, 100), float32]) { nn.softmax(%t, axis=1) }
def @main(%x: Tensor[(8, 64), float32], %w: Tensor[(100, 64), float32]) {
  %0 = nn.dense(%x, %w);
  @g1(add(nn.relu(%0), %0))
}
"""


def nodes(module):
    return [node for function in module.functions.values() for node in walk(function)]


def test_mutants_of_generated_programs_differ_keep_their_type_and_mostly_return():
    changed = returned = 0
    for seed in range(100):
        choices = SeededChoices(seed)
        module = generate(choices)
        text = str(module)
        mutant = mutate(module, choices)
        assert str(module) == text
        assert typecheck(mutant) == typecheck(module)
        changed += str(mutant) != text
        returned += observe(Evaluator(mutant, 1000), draw_trial(mutant, choices)).stop is None
    assert changed > 94
    assert returned > 85


def test_a_network_gains_effects_and_keeps_its_own_globals():
    module = parse(NETWORK)
    mutants = [mutate(module, SeededChoices(seed)) for seed in range(40)]
    assert any(isinstance(node, RefNew) for mutant in mutants for node in nodes(mutant))
    for mutant in mutants:
        assert mutant.typing.signatures["g1"] == module.typing.signatures["g1"]


def test_edits_obey_the_filters():
    module = parse(NETWORK)
    options = Options(operators=["tanh", "subtract"]).without("references")
    found = [node for seed in range(40) for node in nodes(mutate(module, SeededChoices(seed), options))]
    assert not any(isinstance(node, RefNew) for node in found)
    added = {node.op for node in found if isinstance(node, OpCall)} - {
        "nn.softmax",
        "nn.dense",
        "add",
        "nn.relu",
    }
    assert added == {"tanh", "subtract"}


def test_a_long_chain_is_no_deeper_than_a_short_one():
    lets = "".join(f"let %v{at + 1} = negative(%v{at});\n" for at in range(1500))
    module = parse(f"def @main(%v0: int32) {{ {lets} %v1500 }}")
    assert str(mutate(module, SeededChoices(1))) != str(module)


def test_an_ill_typed_module_is_refused():
    with pytest.raises(TypeCheckError):
        mutate(parse("def @main(%x: int32) { add(%x, 1f) }"), SeededChoices(0))
