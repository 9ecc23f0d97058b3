"""Choosing the next program from what a subject did to the earlier ones.

A worker turns each checked program into `Feedback`. The campaign merges it, and sums it up as a `Guide`,
from which `propose` draws further programs.
"""

from .feedback import Feedback, Origin
from .guide import Concern, Guide, guide_from
from .mentions import Mentions
from .observer import Observer, mentions_of
from .pools import expected_variants
from .proposal import propose
from .storage import Progress, load_progress, save_progress

__all__ = [
    "Concern",
    "Feedback",
    "Guide",
    "Mentions",
    "Observer",
    "Origin",
    "Progress",
    "expected_variants",
    "guide_from",
    "load_progress",
    "mentions_of",
    "propose",
    "save_progress",
]
