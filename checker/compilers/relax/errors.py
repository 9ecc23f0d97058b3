"""What an error from TVM means: a limit that it states, or a failure of one stage."""

from __future__ import annotations

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Final

from ....spec.errors import LimitError, RelayError, Unsupported
from ...subjects.subject import Crash, TranslationError

# The words in which TVM states a limit, and ours for it.
LIMITS: Final = {
    r"only support one dataflow block": "Gradient takes one dataflow block, with no branch or call",
    r"FPrimalGradient has not been registered": "an operator has no gradient rule",
    r"only support \w+ \w+ layout": "the gradient of a convolution takes NCHW and OIHW only",
    r"(?s)CodeGenVM cannot emit.*R\.(nn|grad)\.": "TVM has no kernel for such a layout or dilation",
    r"layer_norm: only support": "layer_norm takes float32 and float16 only",
    r"Cannot reduce a 0 dim Tensor": "argmax and argmin take no scalars",
}

WRONG_GRADIENT_TYPE: Final = "Gradient: a gradient has the wrong type"

# Which of these is raised depends only on what the value is used for.
_UNTYPED: Final = re.compile(r"given .*(R\.Any|AnyType)|must contains a function type")

_WORDS_KEPT: Final = 14
_LONGEST_MESSAGE: Final = 600


@contextmanager
def blaming(stage: str, failure: type[RelayError] = Crash) -> Iterator[None]:
    """Whatever is raised in here is the doing of `stage`."""
    try:
        yield
    except (MemoryError, RelayError):
        raise
    except Exception as error:
        text = re.sub(r'ir\.Op\(.*?name="([\w.]+)".*?support_level=\d+\)', r"\1", str(error)).strip()
        for pattern, limit in LIMITS.items():
            if re.search(pattern, text):
                raise Unsupported(limit) from None
        frame = traceback.extract_tb(error.__traceback__)[-1]
        file = Path(frame.filename).name
        message = f"{type(error).__name__}: {text[:_LONGEST_MESSAGE]}\nraised at {file}:{frame.lineno}"
        gist = (
            "a value has lost its type"
            if _UNTYPED.search(text)
            else f"{file}: {_essence(text) or frame.name}"
        )
        raise failure(message, rule=f"{stage}: {gist}") from None


@contextmanager
def ours() -> Iterator[None]:
    """Whatever goes wrong in here is our translation's doing."""
    try:
        yield
    except (Unsupported, LimitError, TranslationError):
        raise
    except Exception as error:
        raise TranslationError(f"{type(error).__name__}: {error}") from error


def _essence(text: str) -> str:
    """The opening words, without the names, numbers and expressions that vary with the program."""
    opening = re.split(r"\n|However|\b[RT]\.\w", re.sub(r": *\n", ": ", text))[0]
    words = [
        word
        for word in re.findall(r"\w[\w.']*\w", opening)
        if not re.search(r"\d|^(bool|[lg]v)\b|^(tirx|relax)\.|^m(in|ax)_value", word)
    ]
    return " ".join(words[:_WORDS_KEPT])
