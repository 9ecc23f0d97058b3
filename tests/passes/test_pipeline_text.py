import pytest

from relayspec.passes.pipeline_text import PassCall, parse_calls
from relayspec.spec.errors import InputError


def test_a_pipeline_is_split_outside_its_arguments():
    first, second, third = parse_calls("""A('),', b=("c", "d")), a.b:C , Layout({"x:y": [1, (2, 3)]})""")
    assert first.literal_arguments() == (["),"], {"b": ("c", "d")})
    assert second == PassCall("a.b:C")
    assert (third.name, third.is_users) == ("Layout", False)


@pytest.mark.parametrize("place", ["my-pass.py", "/tmp/a (1)/it's.py", "C:\\passes\\p.py", "package.module"])
def test_any_file_can_hold_a_pass(place):
    assert parse_calls(f"anf,{place}:Make(n='a:b'),dce")[1] == PassCall(f"{place}:Make", "(n='a:b')")


@pytest.mark.parametrize("text", ["", "A,,B", "A(", "A B", "A(f())", "A(1)(2)"])
def test_a_bad_pipeline_is_refused(text):
    with pytest.raises(InputError):
        for call in parse_calls(text):
            call.literal_arguments()
