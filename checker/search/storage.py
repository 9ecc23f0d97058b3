"""What a search keeps between runs: for each subject, its best programs and how many it has tried."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Final

from ...spec.errors import InputError
from ..findings.files import write_file
from .feedback import Feedback
from .guide import guide_from

FORMAT: Final = "relayspec-search"
VERSION: Final = 1

_MAX_FAILED: Final = 20


@dataclass(frozen=True)
class Progress:
    """The programs are checked again at the start of a run, since the pass may have changed."""

    tried: int = 0
    programs: tuple[str, ...] = ()

    def after(self, feedback: Feedback) -> Progress:
        """The progress after a run that started from this one. It loses no program that the run left out."""
        failed = [each.text for each in sorted(feedback.failed_examples.values())[:_MAX_FAILED]]
        kept = [each.text for pool in guide_from(feedback).pools.values() for each in pool.parents]
        kept += [each.stored for each in sorted(feedback.native.examples.values())]
        tried = feedback.total("tried") + feedback.native.programs
        return Progress(self.tried + tried, tuple(dict.fromkeys([*failed, *kept, *self.programs[tried:]])))


def load_progress(path: Path) -> dict[str, Progress]:
    """Each subject's progress, by name. A file that does not exist yet holds none."""
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] != FORMAT:
            raise ValueError("it has another format")
        if stored["version"] != VERSION:
            raise InputError(
                f"{path} is a search state of version {stored['version']}; this release reads {VERSION}"
            )
        subjects = stored["subjects"].items()
        return {
            name: Progress(int(each["tried"]), tuple(map(str, each["programs"]))) for name, each in subjects
        }
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
        raise InputError(f"{path} is not a search state that relayspec wrote; name another file") from None


def save_progress(path: Path, progress: Mapping[str, Progress]) -> None:
    subjects = {name: asdict(each) for name, each in progress.items()}
    write_file(path, json.dumps({"format": FORMAT, "version": VERSION, "subjects": subjects}, indent=1))
