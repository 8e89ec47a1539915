"""Find the runs among a folder's files, however deep they are wrapped."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from harness import limits
from harness.benches.registry import BENCHES
from harness.store.files import Files
from harness.store.records import RESULTS_FILE, TRIAL_FILE

_REP_FOLDER = re.compile(r"run-(\d{1,4})(?:\.(\d{1,6}))?")
_TRIAL_FOLDER = re.compile(r"(windows|macos|linux)-.+")

RepFolders = dict[PurePosixPath, tuple[int, int]]
"""The rep and the attempt that each folder holds."""


def rep_folder(rep: int, attempt: int) -> str:
    return f"run-{rep:02}" + (f".{attempt}" if attempt > 1 else "")


@dataclass
class Root:
    """A folder that one harness wrote to."""

    path: PurePosixPath
    trials: dict[PurePosixPath, RepFolders] = field(default_factory=lambda: defaultdict(dict))
    """Ours: `<bench>/<trial>/run-NN/`."""
    benches: dict[PurePosixPath, RepFolders] = field(default_factory=lambda: defaultdict(dict))
    """The earlier harness's: `<bench>/run-NN/`, or `<bench>/` itself."""
    part: str = ""
    """Its path below the folder that all roots share."""

    def shown(self, path: PurePosixPath) -> str:
        return (self.part / path.relative_to(self.path)).as_posix()


def roots(files: Files) -> Iterator[Root]:
    found: dict[PurePosixPath, Root] = {}

    def root(path: PurePosixPath) -> Root:
        return found.setdefault(path, Root(path))

    for path in files:
        folder, above = path.parent, path.parent.parent
        numbered = _REP_FOLDER.fullmatch(folder.name)
        if path.name == TRIAL_FILE and _TRIAL_FOLDER.fullmatch(folder.name):
            root(above.parent).trials.setdefault(folder, {})
        elif numbered and int(numbered[1]) <= limits.REPS:
            numbers = int(numbered[1]), int(numbered[2] or 1)
            if above.name in BENCHES:
                root(above.parent).benches[above][folder] = numbers
            elif _TRIAL_FOLDER.fullmatch(above.name):
                root(above.parent.parent).trials[above][folder] = numbers
        elif path.name in {RESULTS_FILE, "run.log"} and folder.name in BENCHES:
            root(above).benches[folder][folder] = 1, 1
    shared = min((_shared_depth(each, next(iter(found))) for each in found), default=0)
    for each in found.values():
        each.part = "/".join(each.path.parts[shared:])
        yield each


def _shared_depth(one: PurePosixPath, other: PurePosixPath) -> int:
    pairs = zip(one.parts, other.parts, strict=False)
    return next(
        (i for i, (a, b) in enumerate(pairs) if a != b), min(map(len, (one.parts, other.parts)))
    )
