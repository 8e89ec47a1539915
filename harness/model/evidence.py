"""What a bench sees when it assesses a rep, whether the rep is ours or imported."""

from dataclasses import dataclass, field

from harness.errors import Fault
from harness.model.trace import Trace
from harness.model.trial import Trial

Value = bool | int | float | str | list[float] | list[str] | None
Metrics = dict[str, Value]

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
    imported: bool = False
    """Whether the earlier harness recorded it."""
    troubles: list[str] = field(default_factory=list)
    seen: Metrics = field(default_factory=dict)
    """Counts of failures that more evidence could only raise. They stand even if the rep is
    `invalid`, so that a retry can't hide them."""
    untested: str | None = None
    """Why this rep, though sound, did not put its trial to the test. A further rep may."""
    misfit: float = 0
    """How badly the trace fits the recorded times. Of two traces, the better fit is used."""

    def number(self, name: str) -> float:
        """A metric or parameter without which the rep can't be judged."""
        value = as_number(self.metrics.get(name, self.trial.params.get(name)))
        if value is None:
            raise Fault(f"{name} was not recorded, or is not a number")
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
        """Every document that reached the node has its marker, and just one."""
        expected = self.number("receipts") if self.has("receipts") else sent
        markers = self.number("markers")
        counted = f"{markers:g} markers arrived where {expected:g} were expected"
        self.require(markers >= expected, counted)
        self.require(markers, "no document reached the node")
        self.expect(markers == expected, counted)
