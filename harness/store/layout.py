"""Find the runs among a folder's files, however deep they are wrapped."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from harness import limits
from harness.benches.registry import BENCHES
from harness.store.files import Files
from harness.store.records import RESULTS_FILE, TRIAL_FILE

EARLIER_LOG, EARLIER_TRACES = "run.log", "trace"

_REP_FOLDER = re.compile(r"run-([0-9]{1,4})(?:\.([0-9]{1,6}))?")
_TRIAL_FOLDER = re.compile(r"(windows|macos|linux)-.+")

RepFolders = dict[PurePosixPath, tuple[int, int]]
"""The rep and the attempt that each folder holds."""


def rep_folder(rep: int, attempt: int) -> str:
    return f"run-{rep:02}" + (f".{attempt}" if attempt > 1 else "")


@dataclass
class Root:
    """A folder that one harness wrote to."""

    path: PurePosixPath
    part: str
    """Its path below the folder that all roots share."""
    trials: dict[PurePosixPath, RepFolders] = field(default_factory=dict)
    """Ours: `<bench>/<trial>/run-NN/`."""
    benches: dict[PurePosixPath, RepFolders] = field(default_factory=dict)
    """The earlier harness's: `<bench>/run-NN/`, or `<bench>/` itself."""

    def shown(self, path: PurePosixPath) -> str:
        return "/".join(filter(None, [self.part, *path.parts[len(self.path.parts) :]]))


def roots(files: Files) -> list[Root]:
    trials, benches = _folders(files)
    paths = {trial.parent.parent for trial in trials} | {bench.parent for bench in benches}
    shared = _shared_depth(paths)
    found = {path: Root(path, "/".join(path.parts[shared:])) for path in sorted(paths)}
    for trial, reps in trials.items():
        found[trial.parent.parent].trials[trial] = _in_order(reps)
    ours = {trial.parent for trial in trials}
    for bench, reps in benches.items():
        if reps or bench not in ours:
            found[bench.parent].benches[bench] = _in_order(reps) or {bench: (1, 1)}
    return list(found.values())


def _folders(files: Files) -> tuple[dict[PurePosixPath, RepFolders], ...]:
    """Our trials' folders and the earlier harness's benches' folders, with their reps."""
    trials: dict[PurePosixPath, RepFolders] = defaultdict(dict)
    benches: dict[PurePosixPath, RepFolders] = defaultdict(dict)
    names_in: dict[PurePosixPath, set[str]] = defaultdict(set)
    for path in files:
        names_in[path.parent].add(path.name)

    def is_trial(folder: PurePosixPath) -> bool:
        # The name alone won't do: someone's own `linux-box/run-1/` is no rep.
        is_ours = TRIAL_FILE in names_in.get(folder, ()) or folder.parent.name in BENCHES
        return is_ours and bool(_TRIAL_FOLDER.fullmatch(folder.name))

    for holder, names in names_in.items():
        folder = holder.parent if holder.name == EARLIER_TRACES else holder
        if TRIAL_FILE in names and is_trial(folder):
            trials.setdefault(folder, {})
        elif folder.name in BENCHES and names & {RESULTS_FILE, EARLIER_LOG}:
            benches.setdefault(folder, {})
        elif (numbers := _numbers(folder)) and folder.parent.name in BENCHES:
            benches[folder.parent][folder] = numbers
        elif numbers and is_trial(folder.parent):
            trials[folder.parent][folder] = numbers
    return trials, benches


def _numbers(folder: PurePosixPath) -> tuple[int, int] | None:
    found = _REP_FOLDER.fullmatch(folder.name)
    return (int(found[1]), int(found[2] or 1)) if found and int(found[1]) <= limits.REPS else None


def _in_order(reps: RepFolders) -> RepFolders:
    return dict(sorted(reps.items(), key=lambda entry: entry[1]))


def _shared_depth(paths: Collection[PurePosixPath]) -> int:
    levels = [set(names) for names in zip(*(path.parts for path in paths), strict=False)]
    return next((depth for depth, names in enumerate(levels) if len(names) > 1), len(levels))
