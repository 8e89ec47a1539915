"""Before anything runs: refuse what can't work here, and write down what is due."""

import itertools
import time
from collections.abc import Sequence
from pathlib import Path

from harness import text
from harness.errors import BadInput
from harness.model.section import PIPE_MIB
from harness.plan.matrix_file import claims_of
from harness.plan.selection import Selection
from harness.plan.selectors import Selectors
from harness.runner.provenance import planned_setup
from harness.store.folder import RunFolder
from provision import host

_RESERVED_MIB = 1024


def refuse_what_wont_fit(selection: Selection, memory_bytes: int) -> None:
    usable = memory_bytes / 2**20 - _RESERVED_MIB
    for trial in selection.trials:
        if trial.engine and trial.m:
            each = PIPE_MIB["reference" if selection.engines[trial.engine].reference else "real"]
            if trial.m * each > usable:
                raise BadInput(
                    f"{trial.title} won't fit in memory: {trial.m} pipes of about {each} MiB need "
                    f"{trial.m * each / 1024:.1f} GiB, and this machine can spare "
                    f"{usable / 1024:.1f} GiB. Lower M to {int(usable // each)} or less."
                )


def new_folder(*, wine: bool = False) -> Path:
    """Made here and now, so that two runs that start together get two."""
    stem = f"{'wine' if wine or host.under_wine() else host.OS}-{time.strftime('%Y%m%d-%H%M%S')}"
    for number in itertools.count(1):
        folder = Path("runs", stem + f"-{number}" * (number > 1))
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            continue
        except OSError as error:
            raise BadInput(
                f"can't make {folder}: {error.strerror}. Give --out a folder."
            ) from error
        break
    return folder


def nox_command(session: str, selectors: Selectors, out: Path, *flags: str) -> list[str]:
    return ["nox", "-s", session, "--", *flags, *selectors.arguments(), "--out", str(out)]


def how_to_resume(command: Sequence[str], selection: Selection) -> str:
    names = list(selection.variables.in_force)
    keeping = f", with {text.listed(names, len(names))} set as now" if names else ""
    return f"Stopped. To resume{keeping}: {host.quote_command(command)}"


def declare(selection: Selection, folder: RunFolder) -> None:
    setups = {
        trial: planned_setup(selection.engines[trial.engine] if trial.engine else None)
        for trial in selection.trials
    }
    folder.declare(claims_of(selection.matrix), setups, selection.reps)
