"""Turn exceptions into failures of a stage, or of our own translation."""

from __future__ import annotations

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Final

from ....spec.errors import LimitError, RelayError, TranslationError, TypeCheckError, Unsupported
from ...subjects.failure import Crash

WRONG_GRADIENT_TYPE: Final = "Gradient: a gradient has the wrong type"

# Which of these is raised depends only on what the value is used for.
_UNTYPED: Final = re.compile(r"(given .*|has type )(R\.Any|AnyType)|must contains a function type")

# The files with a function for each operator. These fail in the same words, each for its own reason.
_OPERATOR_RULES: Final = re.compile(r"_op_gradient\.py$|legalize_ops.(?!common)")
# This file refuses operands for reasons that are the same for every operator.
_SHARED_BY_RULES: Final = re.compile(r"relax.utils\.py$")

_WORDS_KEPT: Final = 14
_LONGEST_MESSAGE: Final = 600


@contextmanager
def as_failure_of(stage: str, failure: type[RelayError] = Crash) -> Iterator[None]:
    """Reports an exception from TVM as a failure of `stage`, with a symptom that minimising keeps."""
    try:
        yield
    except (MemoryError, RelayError):
        raise
    except Exception as error:
        text = re.sub(r'ir\.Op\(.*?name="([\w.]+)".*?support_level=\d+\)', r"\1", str(error)).strip()
        frames = traceback.extract_tb(error.__traceback__)
        frame, file = frames[-1], Path(frames[-1].filename).name
        blamed = [] if _SHARED_BY_RULES.search(frame.filename) else frames
        rules = (f" in {each.name}" for each in blamed if _OPERATOR_RULES.search(each.filename))
        message = f"{type(error).__name__}: {text[:_LONGEST_MESSAGE]}\nraised at {file}:{frame.lineno}"
        gist = (
            "a value has lost its type"
            if _UNTYPED.search(text)
            else f"{file}: {_opening_words(text) or frame.name}{next(rules, '')}"
        )
        raise failure(message, rule=f"{stage}: {gist}") from None


@contextmanager
def as_our_failure() -> Iterator[None]:
    """Reports an exception as a failure of our own translation."""
    try:
        yield
    except (Unsupported, LimitError, TranslationError, TypeCheckError):
        raise
    except Exception as error:
        raise TranslationError(f"{type(error).__name__}: {error}") from error


def _opening_words(text: str) -> str:
    """The opening words, without the names, numbers and expressions that vary with the program."""
    opening = re.split(r"\n|However|, not '|\b[RT]\.\w", re.sub(r": *\n", ": ", text))[0]
    opening = re.sub(r"\b(\w*Var|[Vv]ariable|[Ff]unction) [\w.]+ (?=is|was|has|must)", r"\1 ", opening)
    words = [
        word
        for word in re.findall(r"\w[\w.']*\w", opening)
        if not re.search(r"\d|^[A-Z]+$|^(bool|[lg]v)\b|^(tirx|relax)\.|^m(in|ax)_value", word)
    ]
    return " ".join(words[:_WORDS_KEPT])
