"""What a bench sees when it assesses a rep, whether the rep is ours or imported."""

from dataclasses import dataclass, field

from harness.errors import Fault
from harness.model.trace import Trace
from harness.model.trial import Trial

Metric = bool | int | float | str | list[float] | list[str] | None
Metrics = dict[str, Metric]

_LARGEST = 1e15


def as_number(value: object) -> float | None:
    """The value, if it is one that can be computed with."""
    return value if isinstance(value, int | float) and abs(value) < _LARGEST else None


@dataclass
class Evidence:
    trial: Trial
    metrics: Metrics
    """What was recorded. A bench adds what follows from it."""
    trace: Trace | None
    troubles: list[str] = field(default_factory=list)

    def number(self, name: str) -> float:
        """A metric or parameter without which the rep can't be judged."""
        value = as_number(self.metrics.get(name, self.trial.params.get(name)))
        if value is None or value < 0:
            raise Fault(f"{name} was not recorded, or is not a count or a time")
        return value

    def has(self, name: str) -> bool:
        return self.metrics.get(name) is not None

    def require(self, sound: object, otherwise: str) -> None:
        """Without this the evidence can't be trusted: the rep is `invalid`."""
        if not sound:
            raise Fault(otherwise)

    def expect(self, well: object, otherwise: str) -> None:
        """Without this the evidence shows errors or loss: the rep is `check`."""
        if not well:
            self.troubles.append(otherwise)

    def require_all_markers(self, sent: float) -> None:
        """Every document that reached the node has its marker."""
        due = self.number("receipts") if self.has("receipts") else sent
        markers = self.number("markers")
        self.require(markers == due, f"{markers:g} markers arrived where {due:g} were due")
        self.require(markers, "no document reached the node")
