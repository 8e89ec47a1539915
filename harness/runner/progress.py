"""One line for each attempt, printed between reps so that no timed window is disturbed."""

from collections.abc import Mapping

from rich.console import Console
from rich.text import Text

from harness import text
from harness.judge.status import Assessment
from harness.model.trial import Trial
from harness.store.redact import redact

_STYLES = {"ok": "green", "check": "yellow", "invalid": "red"}


class Progress:
    def __init__(self, console: Console, left: Mapping[Trial, int], total: int) -> None:
        self._console = console
        self._left = dict(left)
        self._total = total
        self._took: dict[Trial, float] = {}

    def drop(self, trial: Trial) -> None:
        self._total -= self._left.pop(trial, 0)

    def show(
        self,
        trial: Trial,
        rep: int,
        result: Assessment,
        seconds: float,
        so_far: float,
        *,
        last: bool,
    ) -> None:
        """`so_far` is the time of all reps done, from which trials not yet seen are estimated."""
        self._left[trial] -= last
        self._took[trial] = seconds
        done = self._total - sum(self._left.values())
        usual = so_far / max(done, 1)
        left_s = sum(self._took.get(each, usual) * reps for each, reps in self._left.items())
        time_left = f"{left_s / 60:.0f} min" if left_s > 100 else f"{left_s:.0f} s"
        line = Text.assemble(
            (f"[{done}/{self._total}, about {time_left} left] ", "dim"),
            f"{trial.title}, rep {rep}: ",
            (result.status, _STYLES[result.status]),
            f" ({text.printable(redact(result.reason))})" if result.reason else "",
            "" if last else "; trying again",
        )
        self._console.print(line)
