"""What is needed to write an operator of your own."""

from .spec.operators import *  # noqa: F403
from .spec.operators import __all__ as __all__
