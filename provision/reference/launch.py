"""From an `execute` request to what a pipe needs in order to start."""

import json
import os
import re
import uuid
from collections.abc import Mapping

from . import validation
from .protocol import Json, Refused
from .services import RESPONSES, SOURCES

_DEFAULT_THREADS = 64


def read(arguments: Json, services: Mapping[str, Json]) -> Json:
    """Describe the pipe, or refuse a pipeline that is beyond this engine."""
    pipeline = _substitute(arguments["pipeline"], {**os.environ, **(arguments.get("env") or {})})
    if error := validation.first_error(pipeline, services):
        raise Refused(error)
    source = _source(pipeline, arguments.get("source") or pipeline.get("source"))
    nodes = validation.downstream(pipeline, source["id"])
    if source["provider"] not in SOURCES:
        raise Refused(
            f"The reference engine has no source {source['provider']}; use webhook or filesys"
        )
    return {
        "project_id": pipeline.get("project_id") or str(uuid.uuid4()),
        "source": source["id"],
        "provider": source["provider"],
        "include": [entry["path"] for entry in source["config"].get("include", [])],
        "threads": int(arguments.get("threads") or _DEFAULT_THREADS),
        "components": [_spec(each, nodes, services) for each in nodes],
    }


def _source(pipeline: Json, name: str | None) -> Json:
    candidates: list[Json] = [
        each
        for each in pipeline["components"]
        if (each["id"] == name if name else each["config"].get("mode") == "Source")
    ]
    if len(candidates) != 1:
        raise Refused("The pipeline's 'source' must name one of its components")
    return candidates[0]


def _spec(component: Json, others: list[Json], services: Mapping[str, Json]) -> Json:
    definition = services.get(component["provider"], {})
    links = (link for other in others for link in other["input"])
    return {
        **component,
        # The pipe reports an unknown provider, since the real engine's task begins and then fails.
        "module": definition.get("path"),
        "definition": definition,
        "responds": component["provider"] in RESPONSES,
        "heard": sorted({link["lane"] for link in links if link["from"] == component["id"]}),
    }


def _substitute(pipeline: Json, variables: Mapping[str, str]) -> Json:
    """Rewrite values as the real engine does, so that a caller meets the same surprises."""

    def variable(match: re.Match[str]) -> str:
        if not match[1].startswith("ROCKETRIDE_"):
            return "<REDACTED>"
        return json.dumps(str(variables[match[1]]))[1:-1] if match[1] in variables else match[0]

    def number(text: str) -> float:
        return int(value) if (value := float(text)).is_integer() else value

    text = re.sub(r'\$\{([^}"]+)\}', variable, json.dumps(pipeline))
    return Json(json.loads(text, parse_float=number))
