"""What a node is given on each lane, and what is recorded of what it sends."""

import importlib
import json
from typing import Any

import rocketlib

MEDIA = ("image", "audio", "video")
HOOKS = {
    "tags": "writeTag",
    **{
        lane: f"write{lane.title()}"
        for lane in (
            "text",
            "table",
            "questions",
            "answers",
            "documents",
            "classifications",
            *MEDIA,
        )
    },
}


def lane_of(method: str) -> str:
    """Also of a lane that only a later engine has."""
    return "tags" if method.startswith("writeTag") else method.removeprefix("write").lower()


def edge(hook: str, arguments: tuple[Any, ...]) -> str | None:
    """`open` or `close` for a write that the engine makes within that call."""
    if hook == "writeTag":
        ends = {"OBEG": "open", "SBGN": "open", "SEND": "close", "OEND": "close"}
        return ends.get(str(arguments[0].tagId).rpartition(".")[2])
    if lane_of(hook) in MEDIA:
        actions = rocketlib.AVI_ACTION
        ends_of_media = ((actions.BEGIN, "open"), (actions.END, "close"))
        return next((call for action, call in ends_of_media if arguments[0] == action), None)
    return None


def arguments_for(lane: str, mime_type: str, data: bytes) -> tuple[Any, ...]:
    """As the engine's webhook makes them, which can't deliver all of these lanes itself."""
    if lane in MEDIA:
        return rocketlib.AVI_ACTION.WRITE, mime_type, data
    if lane in ("text", "table"):
        return (data.decode("utf-8"),)
    value = json.loads(data)
    if lane == "classifications":
        keys = "classifications", "classificationPolicy", "classificationRules"
        return tuple(value.get(key, {}) for key in keys)
    schema = importlib.import_module("ai.common.schema")
    if lane == "questions":
        return (schema.Question.model_validate(value),)
    if lane == "documents":
        return ([*map(schema.Doc.model_validate, value if isinstance(value, list) else [value])],)
    value = value.get("answer", value) if isinstance(value, dict) else value
    answer = schema.Answer(expectJson=not isinstance(value, str))
    answer.setAnswer(value)
    return (answer,)


def items(lane: str, arguments: tuple[Any, ...]) -> list[Any]:
    """What one write adds to a reply, in the form that RocketRide's response node gives it."""
    first: Any = arguments[0] if arguments else None
    if lane in MEDIA:
        return [{"mime_type": arguments[1], lane: data} for data in arguments[2:] if data]
    if lane == "tags":
        # In 3.2.1 a tag's `data` is a copy of other memory.
        is_data = str(getattr(first, "tagId", "")).endswith("SDAT")
        data = first.asBytes[len(first) - first.size :] if is_data else first
        return [data.decode("utf-8", "backslashreplace")] if isinstance(data, bytes) else []
    if lane == "documents" and isinstance(first, list):
        return first
    if lane == "answers" and hasattr(first, "isJson"):
        return [first.getJson() if first.isJson() else first.getText()]
    if lane == "questions" and hasattr(first, "model_dump"):
        return [first.model_dump()]
    return list(arguments)
