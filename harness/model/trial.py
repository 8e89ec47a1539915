"""A cell is a point of the matrix. A trial is one thing that a bench measures there."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Os = Literal["windows", "macos", "linux"]
OS_NAMES = {"windows": "Windows", "macos": "macOS", "linux": "Linux"}
Param = int | float | str


@dataclass(frozen=True)
class Cell:
    """`None` on an axis means that the cell's benches don't depend on it."""

    os: Os
    engine: str | None = None
    conn: str | None = None
    m: int | None = None
    venv: str | None = None
    """Every bench depends on it. `None` in a matrix without this axis."""

    @property
    def id(self) -> str:
        engine, venv = _not_a_number(self.engine or "no-engine"), _not_a_number(self.venv or "")
        return _joined(self.os, engine, self.conn, self.m and f"m{self.m}", venv)


@dataclass(frozen=True)
class Trial:
    """Equal trials are run once, however many cells ask for them."""

    bench: str
    variant: str
    os: Os | None
    engine: str | None = None
    conn: str | None = None
    m: int | None = None
    case: str | None = None
    """Tells apart a variant's trials that no axis does, such as `gap20000`."""
    params: Mapping[str, Param] = field(default_factory=dict, hash=False)
    venv: str | None = None
    """Its cell's. The planner fills it in, so a bench need not."""

    @property
    def folder(self) -> str:
        """Where its reps lie in a run folder."""
        m = self.m and f"m{self.m}"
        name = _joined(self.os, self.variant, self.engine, self.conn, m, self.case, self.venv)
        return f"{self.bench}/{name}"

    def same_work(self, other: "Trial") -> bool:
        """On any OS, engine and venv. What the earlier harness did not record is taken to fit."""
        if (self.bench, self.variant, self.case) != (other.bench, other.variant, other.case):
            return False
        pairs: list[tuple[object, object]] = [(self.conn, other.conn), (self.m, other.m)]
        pairs += [(value, other.params.get(name)) for name, value in self.params.items()]
        return all(None in pair or pair[0] == pair[1] for pair in pairs)

    @property
    def written_params(self) -> str:
        return " ".join(f"{name}={value}" for name, value in sorted(self.params.items()))

    @property
    def title(self) -> str:
        m = self.m and f"M={self.m}"
        venv = self.venv and f"in venv {self.venv}"
        return _joined(self.bench, self.variant, self.engine, self.conn, m, self.case, venv, by=" ")


def _not_a_number(name: str) -> str:
    """Nox compares ids as Python expressions, in which 3.10 equals 3.1."""
    return f"v{name}" if name[:1].isdigit() else name


def _joined(*parts: object, by: str = "-") -> str:
    return by.join(str(part) for part in parts if part)
