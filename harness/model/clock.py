"""A stopwatch that is always in exactly one phase, so that every second is accounted for."""

import time
from collections.abc import Mapping
from typing import Literal, get_args

Phase = Literal[
    "venv",
    "startup",
    "provision",
    "engine_start",
    "warm_up",
    "measured",
    "teardown",
    "store",
    "report",
]
PHASES: tuple[Phase, ...] = get_args(Phase)


class Clock:
    def __init__(self, phase: Phase, *already: Mapping[str, float]) -> None:
        self._totals = {each: sum(part.get(each, 0.0) for part in already) for each in PHASES}
        self._phase = phase
        self._since = time.perf_counter()

    def enter(self, phase: Phase) -> float:
        """Switch phase. Returns the seconds since the last switch."""
        now = time.perf_counter()
        lap, self._since = now - self._since, now
        self._totals[self._phase] += lap
        self._phase = phase
        return round(lap, 4)

    def move(self, seconds: float, source: Phase, target: Phase) -> None:
        """Book time that a child process measured for itself."""
        self._totals[source] -= seconds
        self._totals[target] += seconds

    def totals(self) -> dict[str, float]:
        running = {self._phase: time.perf_counter() - self._since}
        totals = {phase: self._totals[phase] + running.get(phase, 0) for phase in PHASES}
        return {phase: round(seconds, 3) for phase, seconds in totals.items()}
