"""The JSON files of a run folder. docs/run-format.md describes them."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import from_json

from harness import limits, text
from harness.errors import BadInput, Fault
from harness.model.claim import Claim
from harness.model.evidence import Metrics
from harness.model.provenance import Provenance, Setup
from harness.model.trial import Trial

FORMAT = 1
RUN_FILE, TRIAL_FILE, RESULTS_FILE = "run.json", "trial.json", "results.json"
TRACE_FILE = "trace.jsonl.gz"

_Model = TypeVar("_Model", bound=BaseModel)


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)
    format: Annotated[int, Field(ge=1)]


class RunRecord(Record):
    claims: dict[str, Claim]
    phases: dict[str, Annotated[float, Field(ge=0, le=1e9)]]
    """Seconds in each phase, over every command that added to the run."""


class TrialRecord(Record):
    trial: Trial
    reps: Annotated[int, Field(ge=1, le=limits.REPS)]
    setup: Setup
    unavailable: str | None = None


class AttemptRecord(Record):
    trial: Trial
    rep: int
    attempt: int
    started: str
    setup: Setup
    provenance: Provenance
    fault: str | None = None
    status: str = "invalid"
    """As judged when it ended. A report judges afresh."""
    reason: str | None = None
    phases: dict[str, float] = Field(default_factory=dict)
    metrics: Metrics = Field(default_factory=dict)


def parse(content: bytes, model: type[_Model], path: str) -> _Model:
    """Raises `Fault` for a corrupt file, and `BadInput` for one from a later rrmatrix."""
    try:
        data: Any = from_json(text.decode(content), allow_inf_nan=False)
    except ValueError as error:
        raise Fault(f"{path} is not valid JSON ({error})") from error
    version = data.get("format") if isinstance(data, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise BadInput(
            f"{path} is in run format {version}, and this rrmatrix reads up to {FORMAT}. "
            "Upgrade rrmatrix."
        )
    try:
        return model.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"][:3]))
        raise Fault(f"{path} is not as expected ({key}: {first['msg']})") from error
