"""From a node's folder to what is audited: each service and profile, with its cases."""

import json
import mimetypes
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from harness import limits, text
from provision import node_folder
from provision.node_folder import BadNode, Service

MEDIA_LANES = ("image", "audio", "video")
_TEXT_LANES = ("text", "tags", "questions", "answers", "documents", "table")
_LANES = (*_TEXT_LANES, *MEDIA_LANES, "classifications")
_CREDENTIALS = {"KEY": "apikey", "SECRET_KEY": "secretKey", "ACCESS_KEY": "accessKey"}

# Model-written. They have some of all that text nodes commonly look for.
_GENERATED = (
    "Harbour report for 14 March 2021.\n\nMaria Okafor counted 37 boats at the north pier. "
    "Was the tide late? Write to maria@example.com, or call 555-0142.",
    "The kiln reached 1,260 degrees on Tuesday, and two bowls cracked!\n"
    "Prices start at $18.50: see https://example.org/pots or ask Jonas Lindqvist in Uppsala.",
)


@dataclass(frozen=True)
class Case:
    name: str
    lane: str
    content: Any
    """Text, a JSON value for a structured lane, or bytes that hold no text."""
    mime_type: str | None = None
    expect: dict[str, Any] | None = None


@dataclass(frozen=True)
class Subject:
    """One service of a node, with one config."""

    name: str
    folder: Path
    service: Service
    config: Mapping[str, Any] = field(default_factory=dict)
    cases: Sequence[Case] = ()
    inputs: Literal["test block", "sample", "generated"] = "generated"
    outputs: Sequence[str] = ()
    remembers: bool = False
    timeout_s: float | None = None
    obstacle: str | None = None
    """Why it can't be audited on any engine."""


class _TestBlock(BaseModel, defer_build=True):
    cases: list[dict[str, Any]] = Field([], max_length=limits.NODE_CASES)
    profiles: list[str] | None = None
    requires: list[str] | None = None
    controls: list[str] | None = None
    chain: list[str] | None = None
    outputs: list[str] | None = None
    timeout: float | None = Field(None, gt=0, le=86_400)
    remembers: bool = False


def read(
    folder: Path,
    samples: Sequence[Path] = (),
    config: Mapping[str, Any] | None = None,
    *,
    remembers: bool = False,
) -> list[Subject]:
    """It reads definitions and inputs, and imports nothing."""
    services = node_folder.services(folder)
    # A source or a tool takes no documents. It is named only if the folder has nothing else.
    services = [each for each in services if _input_lanes(each)] or services
    subjects = [
        replace(subject, remembers=subject.remembers or remembers)
        for service in services
        for subject in _of_service(folder, service, samples, config)
    ]
    if len(subjects) > limits.NODES:
        raise BadNode(f"it has more than {limits.NODES} services and profiles. Give --config.")
    return subjects


def _of_service(
    folder: Path, service: Service, samples: Sequence[Path], config: Mapping[str, Any] | None
) -> Iterator[Subject]:
    blocks = _test_blocks(service)
    lanes = service.definition.get("lanes") or {}
    declared = [output for outputs in lanes.values() for output in outputs]
    for number, block in enumerate(blocks, 1):
        cases, inputs = _cases(folder, service, block, samples)
        expected = [lane for case in cases for lane in case.expect or {}]
        outputs = dict.fromkeys([*declared, *(block.outputs or []), *expected])
        profiles = (config is None and block.profiles) or [""]
        for profile in dict.fromkeys(profiles):
            parts = [service.provider, len(blocks) > 1 and number, len(profiles) > 1 and profile]
            yield Subject(
                "-".join(str(part) for part in parts if part),
                folder,
                service,
                _config(service, block, profile) if config is None else config,
                cases,
                inputs,
                [lane for lane in outputs if lane in _LANES and lane != "tags"],
                block.remembers,
                block.timeout,
                _obstacle(service, block, cases, inputs),
            )


def _test_blocks(service: Service) -> list[_TestBlock]:
    written = service.definition.get("test") or {}
    try:
        blocks = written if isinstance(written, list) else [written]
        return [_TestBlock.model_validate(block) for block in blocks]
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, ["test", *first["loc"]]))
        raise BadNode(f"{service.file}: `{where}`: {first['msg']}. Fix that block.") from error


def _input_lanes(service: Service) -> list[str]:
    return [lane for lane in service.definition.get("lanes") or {} if lane in _LANES]


def _obstacle(service: Service, block: _TestBlock, cases: list[Case], inputs: str) -> str | None:
    if service.definition.get("node", "python") != "python":
        return "it is not a Python node."
    if not _input_lanes(service):
        return f"it takes no documents: {service.file} has no input lane under `lanes`."
    if not cases:
        return "no input can be generated for its lanes. Add a `test` block, or give --sample."
    if unset := [name for name in block.requires or [] if not os.environ.get(name)]:
        return f"its `test` block requires {text.listed(unset)}. Set that, and audit again."
    others = [name for name in [*(block.chain or []), *(block.controls or [])] if name != "*"]
    if others and inputs == "test block":
        return (
            f"its cases need other nodes ({text.listed(others)}), and an audit runs a node alone. "
            "Give --sample with what the node itself receives."
        )
    return None


def _config(service: Service, block: _TestBlock, profile: str) -> dict[str, Any]:
    """As in RocketRide's tests, ROCKETRIDE_<PROVIDER>_<FIELD> sets a field of the profile."""
    if not profile:
        return {}
    fields = {}
    for variable in block.requires or []:
        for name in service.provider, service.provider.partition("_")[2]:
            if (key := variable.removeprefix(f"ROCKETRIDE_{name.upper()}_")) != variable:
                # The engine fills it in, so the secret is in none of our files.
                fields[_CREDENTIALS.get(key, key.lower())] = f"${{{variable}}}"
    return {"profile": profile, profile: fields} if fields else {"profile": profile}


def _cases(
    folder: Path, service: Service, block: _TestBlock, samples: Sequence[Path]
) -> tuple[list[Case], Literal["test block", "sample", "generated"]]:
    lanes = _input_lanes(service)
    if not lanes:
        return [], "generated"
    if samples:
        numbered_samples = ((n, _sample(path, lanes)) for n, path in enumerate(samples, 1))
        return [replace(x, name=f"sample {n}, {x.name}") for n, x in numbered_samples], "sample"
    if block.cases:
        numbered = enumerate(block.cases, 1)
        return [_written(folder, service, *each) for each in numbered], "test block"
    return [
        Case(f"generated {lane} {number}", lane, _for_lane(lane, content))
        for lane in lanes
        for number, content in enumerate(_GENERATED, 1)
        if lane in _TEXT_LANES
    ], "generated"


def _written(folder: Path, service: Service, number: int, case: dict[str, Any]) -> Case:
    if "inputLane" in case:  # The older spelling.
        case = {str(case["inputLane"]): case.get("inputData", ""), **case}
    key = next((key for key in case if key in _LANES), None)
    expect = case.get("expect")
    if key is None or not isinstance(expect, dict | None):
        raise BadNode(
            f"{service.file}: test case {number} needs an input lane, and any `expect` must be an "
            'object, as in {"text": "Hello", "expect": {"text": {"contains": "Hello"}}}.'
        )
    lanes = _input_lanes(service)
    lane, content = key if key in lanes else lanes[0], case[key]
    name = f"case {number}" + (f", {case['name']!s:.60}" if case.get("name") else "")
    file = content.get("file") if isinstance(content, dict) else None
    if isinstance(content, str) and key in (*MEDIA_LANES, "documents"):
        file = content
    if file is None:
        return Case(name, lane, _for_lane(lane, content), None, expect)
    places = [folder, *(parent / "testdata" for parent in (folder, *folder.parents))]
    path = next(filter(os.path.isfile, (place / str(file) for place in places)), None)
    if path is None:
        raise BadNode(
            f"{service.file}: test case {number} names {file}, which is neither in the node's "
            "folder nor in a testdata folder in or above it. Put it there, or give --sample."
        )
    return replace(_from_file(path, lane), name=name, expect=expect)


def _sample(path: Path, lanes: list[str]) -> Case:
    kind = (mimetypes.guess_type(path.name)[0] or "").partition("/")[0]
    fitting = (kind, "tags") if isinstance(_content(path), bytes) else _TEXT_LANES
    lane = next((lane for lane in fitting if lane in lanes), None)
    if lane is None:
        raise BadNode(f"it takes {text.listed(lanes)}, and the sample {path} fits none of those.")
    return _from_file(path, lane)


def _from_file(path: Path, lane: str) -> Case:
    mime_type = mimetypes.guess_type(path.name)[0] if lane in MEDIA_LANES else None
    return Case(path.name, lane, _for_lane(lane, _content(path)), mime_type)


def _content(path: Path) -> str | bytes:
    try:
        if path.stat().st_size > limits.SAMPLE_BYTES:
            raise BadNode(f"{path} has more than {limits.SAMPLE_BYTES:,} bytes. Use a smaller one.")
        content = path.read_bytes()
    except OSError as error:
        raise BadNode(f"{path} can't be read: {error.strerror}. Check its path.") from error
    try:
        decoded = text.decode(content)
    except UnicodeError:
        return content
    return content if "\0" in decoded or decoded.startswith("%PDF") else decoded


def _for_lane(lane: str, content: Any) -> Any:
    """Text in the structure that the lane takes, unless it is that structure's JSON already."""
    if not isinstance(content, str) or lane not in ("questions", "answers", "documents"):
        return content
    if (structure := as_structure(content)) is not None:
        return structure
    return {
        "questions": {"questions": [{"text": content}]},
        "answers": {"answer": content},
        "documents": [{"page_content": content}],
    }[lane]


def as_structure(content: str) -> Any:
    """The JSON object or array that a text spells, or `None`."""
    try:
        value = json.loads(content)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict | list) else None
