"""The audit as a bench: a trial for each service and profile of each node that is named."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PrivateAttr, ValidationError, model_validator

from harness import limits, shipped, text
from harness.benches.audit import record, subjects, telling, verdicts
from harness.benches.audit.subjects import Subject
from harness.benches.declaration import Bench
from harness.drive.rig import Rig
from harness.errors import BadInput, Fault
from harness.model.bench import Metric, Settings, Variant, amount
from harness.model.evidence import Evidence
from harness.model.section import MatrixPath, OneOrMore, Section, folder_key, mistake
from harness.model.trace import NOTE
from harness.model.trial import Cell, Trial
from provision import node_folder

_NAME_CHARACTERS = 40
_FAILURES = {"passes": 0, "fails": 1}


def _json_object(written: object) -> object:
    """Not YAML, whose values reach us as text: the node's config has no schema to give types."""
    if not isinstance(written, str) or not isinstance(subjects.as_structure(written), dict):
        raise mistake("""`config` must be a JSON object in single quotes, as in '{"size": 10}'.""")
    return written


class Node(Section):
    """A node to audit. A path alone stands for `{path: ...}`."""

    path: MatrixPath
    """The folder that holds its services.json."""
    samples: Annotated[OneOrMore[MatrixPath], Field(max_length=limits.NODE_CASES)] = ()
    """Files to send in place of the cases of its `test` block."""
    config: Annotated[str, BeforeValidator(_json_object)] | None = None
    """Its whole config as JSON in single quotes, in place of the profiles of its `test` block."""
    remembers: bool = False
    """It remembers documents on purpose, which waives `node-keeps-documents-apart`."""

    @model_validator(mode="before")
    @classmethod
    def _path_alone(cls, given: Any) -> Any:
        return {"path": given} if isinstance(given, str) else given


class Audit(Settings):
    """The nodes are named under `nodes`, at the top of the file."""

    _subjects: dict[str, tuple[Subject, str]] = PrivateAttr(default_factory=dict)
    """By the name of its trial: a subject, and a hash of all that its audit depends on."""

    def of(self, nodes: Iterable[Node]) -> Self:
        settings = self.model_copy()
        settings._subjects = {}
        for node in nodes:
            folder, config = node.path.resolve(), json.loads(node.config or "null")
            try:
                found = subjects.read(folder, node.samples, config, remembers=node.remembers)
                files = node_folder.files(folder)
            except node_folder.BadNode as error:
                raise BadInput(f"can't audit {node.path}: {error}") from error
            for subject in found:
                name = subject.name if len(found) > 1 else folder.name
                unused = _trial_name(name, settings._subjects)
                settings._subjects[unused] = subject, _digest(subject, files)
        return settings


def _trial_name(name: str, taken: Iterable[str]) -> str:
    """It is part of a folder's name."""
    stem = re.sub(r"[^A-Za-z0-9_-]+", "_", name)[:_NAME_CHARACTERS].strip("_-") or "node"
    keys = set(map(folder_key, taken))
    numbered = (f"{stem}-{number}" for number in range(2, len(keys) + 2))
    return next(each for each in (stem, *numbered) if folder_key(each) not in keys)


def _digest(subject: Subject, files: Mapping[str, bytes]) -> str:
    """A rep of a node as it used to be must not count for the node as it is."""
    inputs = subject.name, subject.cases, json.dumps(subject.config), subject.obstacle
    digest = hashlib.sha256(ascii(inputs).encode())
    for name, content in files.items():
        digest.update(ascii(name).encode() + content.replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:12]


def _plan(settings: Audit, cell: Cell) -> Iterator[Trial]:
    for name, (subject, digest) in settings._subjects.items():
        variant = "remembering" if subject.remembers else "node"
        yield Trial("audit", variant, cell.os, cell.engine, case=name, params={"content": digest})


async def _run(rig: Rig) -> None:
    from harness.benches.audit import drive  # Slow to import, and `plan` imports every bench.

    assert isinstance(rig.settings, Audit)
    assert rig.server
    subject, _ = rig.settings._subjects[str(rig.trial.case)]
    rig.clock.enter("measured")
    try:
        made = await drive.audit(subject, rig.server, rig.provider, rig.scratch, rig.deadlines)
    finally:
        for output in rig.scratch.glob("*/output.txt"):
            if printed := output.read_bytes():
                (rig.logs / f"node-{output.parent.name}.log").write_bytes(printed)
    for note in record.to_notes(made):
        rig.capture.keep({"event": NOTE, "body": note})


def _assess(evidence: Evidence) -> None:
    notes = evidence.trace.notes if evidence.trace else []
    evidence.require(notes, "the audit left no record")
    try:
        made = record.from_notes(notes)
    except (ValidationError, LookupError, TypeError) as error:
        raise Fault("the audit's record is not as expected") from error
    judged = verdicts.judge(made)
    evidence.metrics |= {
        "events": len(notes),
        "first_token": made.documents[0].token if made.documents else "",
        "documents": len(made.documents),
        "notes": judged.notes,
    }
    for claim, outcome in judged.outcomes.items():
        key = telling.KEYS[claim]
        failed = outcome.verdict == "fails"
        evidence.metrics |= {
            f"{key}_failures": _FAILURES.get(outcome.verdict),
            f"{key}_witness": [f"{evidence.trial.case}: {outcome.reason}"] if failed else [],
            f"{key}_outcome": [outcome.verdict, outcome.reason, *(outcome.fix or ())],
        }
    for verdict, words in ("fails", "it fails"), ("inconclusive", "inconclusive:"):
        claims = [claim for claim, each in judged.outcomes.items() if each.verdict == verdict]
        evidence.expect(not claims, f"{words} {text.listed(claims)}")


def _metrics() -> Iterator[tuple[str, Metric]]:
    yield "events", amount("Events in the record", from_trace=True)
    yield "first_token", Metric("The first document's token", kind=str, from_trace=True)
    yield "documents", amount("Documents in each pipe")
    yield "notes", Metric("What the audit did not see", kind=list)
    for claim, key in telling.KEYS.items():
        yield f"{key}_failures", Metric(f"Failures of {claim}", items=(f"{key}_witness",))
        yield f"{key}_witness", Metric(f"Witness against {claim}", kind=list)
        yield f"{key}_outcome", Metric(f"Verdict, reason and fix of {claim}", kind=list)


BENCH = Bench(
    "audit",
    axes=("engine",),
    settings=Audit,
    plan=_plan,
    variants=dict.fromkeys(
        ("node", "remembering"), Variant(_run, _assess, role="subject", deterministic=True)
    ),
    figures=("documents",),
    metrics=dict(_metrics()),
    diagnose=telling.diagnose,
    sections=telling.sections,
    headlines=telling.headlines,
    node=shipped.AUDITOR,
    optional=True,
)
