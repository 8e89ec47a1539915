"""The evidence of one audit, as it is stored. It holds no result, and may come from a stranger."""

import enum
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

RUNS = "node-runs"
ROTATION = "node-survives-rotation"
THREADS = "node-survives-threads"
APART = "node-keeps-documents-apart"
ONCE = "node-sends-once"
KEYS = {RUNS: "control", ROTATION: "rotation", THREADS: "threads", APART: "leak", ONCE: "twice"}
"""How the metrics of each claim begin."""
CLAIMS = tuple(KEYS)


class Reason(enum.StrEnum):
    """Why an experiment could not decide."""

    OBSTACLE = "obstacle"
    NEEDS_ENGINE = "needs_engine"
    NEVER_RAN = "never_ran"
    NO_CONTROL = "no_control"
    NOT_REPEATABLE = "not_repeatable"
    NO_OUTPUT = "no_output"
    SWALLOWED = "swallowed"
    NO_OVERLAP = "no_overlap"
    UNKNOWN_LANE = "unknown_lane"
    SLOW_PATTERN = "slow_pattern"
    TOO_NOISY = "too_noisy"


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Comparison(_Part):
    """One history against its control."""

    note: Literal["comparison"] = "comparison"
    claim: str
    history: str
    control: str = ""
    plays: int = 1
    witness: str = ""
    """Set if the history went wrong each time that it was replayed, and its control never."""
    component: str = ""
    fix: list[str] = []


class Doubt(_Part):
    note: Literal["doubt"] = "doubt"
    claim: str
    reason: Reason
    words: str


class Output(_Part):
    """What a component sent on one lane for one document alone, to compare with other runs."""

    note: Literal["output"] = "output"
    input: str
    """A digest of the document."""
    document: str
    component: str
    """Empty for a node that is audited alone."""
    lane: str
    position: tuple[int, ...]
    digests: str


class Ending(_Part):
    """The last note, without which the record is cut short."""

    note: Literal["ending"] = "ending"
    id: str
    documents: int
    histories: int
    unseen: list[str] = []


Note = Annotated[Comparison | Doubt | Output | Ending, Field(discriminator="note")]
