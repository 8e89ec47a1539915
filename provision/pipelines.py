"""The pipelines that we hand to an engine: a source, and at most one node after it."""

import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

Node = tuple[str, Mapping[str, object]]
"""A provider and its config."""


def webhook(node: Node | None = None) -> Any:
    return _pipeline("webhook", {"hideForm": True, "parameters": {}}, node)


def filesys(folder: Path, node: Node) -> Any:
    """The engine scans `folder`'s parent too, so keep that small."""
    return _pipeline("filesys", {"key": "filesys://*", "include": [{"path": str(folder)}]}, node)


def with_side_node(pipeline: Any, node: Node) -> Any:
    """The pipeline with a leaf on its source's `tags` lane, which shares the pipe's process."""
    components = pipeline["components"]
    sources = (each["id"] for each in components if not each.get("input"))
    lanes = [{"from": pipeline.get("source") or next(sources), "lane": "tags"}]
    side = {"id": "rrmatrix_side", "provider": node[0], "config": node[1], "input": lanes}
    return {**pipeline, "components": [*components, side]}


def _pipeline(source: str, config: Mapping[str, object], node: Node | None) -> Any:
    components: list[dict[str, object]] = [
        {"id": "in", "provider": source, "config": {"mode": "Source", "type": source, **config}}
    ]
    if node:
        lanes = [{"from": "in", "lane": "tags"}]
        components.append({"id": "work", "provider": node[0], "config": node[1], "input": lanes})
    # A task's token derives from its project, so parallel pipes need distinct ones.
    return {"version": 1, "project_id": str(uuid.uuid4()), "source": "in", "components": components}
