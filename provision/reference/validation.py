"""The rules that a pipeline must meet, and the answer to `rrext_validate`."""

import graphlib
from collections.abc import Iterator, Mapping
from typing import Any

from .protocol import Json

_INVALID_PARAMETER = 40
_LANES = (
    *("tags", "text", "table", "words", "audio", "video", "image", "questions", "answers"),
    *("documents", "classifications", "classificationContext"),
)


def validate(arguments: Json, services: Mapping[str, Json]) -> Json:
    """Echo the request with its first error, or else with the chain that would be loaded."""
    envelope = {"version": 1, **arguments.get("pipeline", {})}
    if source := arguments.get("source"):
        envelope["source"] = source

    # Engine 3.2.1 forgets to wrap the pipeline for its validator, so the caller has to.
    pipeline = envelope.get("pipeline")
    if not isinstance(pipeline, dict):
        return _rejected(envelope, {"components": None}, "'pipeline' is missing or invalid")
    pipeline = {"version": 1, **pipeline}
    if error := first_error(pipeline, services):
        return _rejected(envelope, pipeline, error)
    if source := pipeline.get("source"):
        known = [
            each["id"] for each in downstream(pipeline, source) if each["provider"] in services
        ]
        pipeline["chain"] = [*reversed(known), source]
    return {**envelope, "pipeline": pipeline}


def first_error(pipeline: Json, services: Mapping[str, Json]) -> str | None:
    """An unknown provider is no error here: only running the pipeline finds it."""
    return next(_errors(pipeline, services), None)


def downstream(pipeline: Json, source: str) -> list[Json]:
    """The components that a valid pipeline's source reaches, nearest first."""
    reached = {source: Json()}
    for _ in pipeline["components"]:
        for component in pipeline["components"]:
            if any(link["from"] in reached for link in component.get("input", [])):
                reached.setdefault(component["id"], component)
    return list(reached.values())[1:]


def _rejected(envelope: Json, pipeline: Json, error: str) -> Json:
    errors = [{"ccode": _INVALID_PARAMETER, "message": error}]
    return {**envelope, "pipeline": pipeline, "errors": errors}


def _errors(pipeline: Json, services: Mapping[str, Json]) -> Iterator[str]:
    """Each rule relies on those before it, so only the first error can be asked for."""
    if pipeline.get("version", 1) != 1:
        yield "'pipeline.version' must be 1"
    if not _is_list_of_objects(pipeline.get("components")):
        yield "'pipeline.components' must be an array of objects"

    components: dict[str, Json] = {}
    for component in pipeline["components"]:
        name = component.get("id")
        if not (isinstance(name, str) and name):
            yield "Component 'id' must be a non-empty string"
        if name in components:
            yield f"Duplicate component {name}"
        if not isinstance(component.get("provider"), str):
            yield f"Component {name} 'provider' must be a string"
        if not isinstance(component.get("config"), dict):
            yield f"Component {name} 'config' must be an object"
        if not _is_list_of_objects(component.get("input", [])):
            yield f"Component {name} 'input' must be an array of objects"
        components[name] = component

    names = list(components)
    if "source" in pipeline and pipeline["source"] not in names:
        yield f"'pipeline.source' references unknown component id: {pipeline['source']}"

    links = [(name, link) for name in names for link in components[name].get("input", [])]
    order: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
    for name, link in links:
        if link.get("from") not in names:
            yield f"Component {name} input references unknown component id: {link.get('from')}"
        if link.get("lane") not in _LANES:
            yield f"Component {name} input has unknown lane {link.get('lane')}"
        order.add(name, link["from"])

    feeders = {link["from"] for _, link in links}
    for name, link in links:
        service = services.get(components[name]["provider"])
        if name in feeders and service and link["lane"] not in service.get("lanes", {}):
            yield f"Component {name} does not take lane {link['lane']}"
    try:
        order.prepare()
    except graphlib.CycleError as cycle:
        yield f"Cycle detected in pipeline: {' -> '.join(cycle.args[1])}"


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)
