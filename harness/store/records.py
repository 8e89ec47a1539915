"""The JSON files of a run folder. docs/run-format.md describes them."""

from collections.abc import Iterator
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import from_json

from harness import limits, text
from harness.errors import BadInput, Fault
from harness.model.claim import Claim
from harness.model.evidence import Metrics
from harness.model.provenance import Provenance, Setup
from harness.model.section import Name
from harness.model.trial import Trial

FORMAT = 1
RUN_FILE, TRIAL_FILE, RESULTS_FILE = "run.json", "trial.json", "results.json"
TRACE_FILE = "trace.jsonl.gz"

_Model = TypeVar("_Model", bound=BaseModel)
_LARGEST = 1e15
_NAME_CHARACTERS = 100
_TIMES = ("_s", "_ms")


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)
    format: Annotated[int, Field(ge=1, le=FORMAT)]


class RunRecord(Record):
    claims: Annotated[dict[Name, Claim], Field(max_length=2 * limits.CLAIMS)]
    """A matrix file's own and the shipped ones."""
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
    if isinstance(version, int | float) and FORMAT < version < _LARGEST:
        raise BadInput(
            f"{path} is in run format {version}, and this rrmatrix reads up to {FORMAT}. "
            "Upgrade rrmatrix."
        )
    try:
        record = model.model_validate(data)
    except ValidationError as error:
        raise unexpected(path, first_problem(error)) from error
    # A claim's bounds may be any number.
    for problem in () if isinstance(record, RunRecord) else _impossible("", data):
        raise unexpected(path, problem)
    if isinstance(record, TrialRecord | AttemptRecord):
        require_possible(record.trial, path)
    return record


def first_problem(error: ValidationError) -> str:
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc'][:3])) or 'the whole'}: {first['msg']}"


def unexpected(path: str, problem: str) -> Fault:
    return Fault(f"{path} is not as expected ({text.printable(problem[:160])})")


def require_possible(trial: Trial, path: str) -> None:
    """No matrix gives any other trial, and a report repeats its names for every rep."""
    if trial.m is not None and not 1 <= trial.m <= limits.M:
        raise unexpected(path, f"M is not from 1 to {limits.M}")
    for name in (trial.bench, trial.variant, trial.engine, trial.conn, trial.case):
        if name is not None and not (0 < len(name) <= _NAME_CHARACTERS and name.isprintable()):
            raise unexpected(path, f"{name[:40]!r} is not a name")


def _impossible(key: str, value: object) -> Iterator[str]:
    """What no run can have recorded: every number is a count, a size, an id or a time."""
    if isinstance(value, dict) and not key.endswith(_TIMES):
        for inner, each in value.items():
            if inner != "phases":  # Differences of two clocks, and no report reads a rep's.
                yield from _impossible(inner, each)
    elif isinstance(value, list) and (key == "latencies_ms" or not key.endswith(_TIMES)):
        are_numbers = value and set(map(type, value)) <= {int, float}
        for each in (min(value), max(value)) if are_numbers else value:
            yield from _impossible(key, each)
    elif isinstance(value, int | float) and not isinstance(value, bool):
        # A process that a signal ended has a negative code.
        if not (abs(value) < _LARGEST and (value >= 0 or key.endswith("exit_code"))):
            yield f"{key} is out of range"
    elif key.endswith(_TIMES) and value is not None:
        yield f"{key} is not a time"
