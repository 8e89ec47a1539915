"""Which stock components are known to stay on this machine. Any other counts as outside."""

from collections.abc import Mapping
from typing import Any

from harness.benches.audit.pipe_file import Entry

NATIVE = {"parse": ("text", "table", "image", "audio", "video"), "hash": ("tags",)}
"""They are part of the engine's executable, and send on these lanes."""
_RETURNED = "text", "table", "questions", "answers", "documents", "image", "audio", "video", "json"
UNWATCHED = {*NATIVE, "response", *(f"response_{lane}" for lane in _RETURNED)}
"""They are local, and run as they are."""

# Read in the source of 3.2.1. They call no service, fetch no model and write no lasting file.
_LOCAL = {
    *("agent_deepagent", "agent_deepagent_subagent", "agent_langchain", "agent_rocketride"),
    *("dictionary", "extract_data", "guardrails", "prompt", "question", "summarization"),
    *("frame_grabber", "image_cleanup", "thumbnail"),
    *("memory_internal", "preprocessor_code", "preprocessor_llm", "tool_chartjs", "tool_pipe"),
}
# These are local under the default profile, the listed profiles, and the listed values of a field.
_LOCAL_WITH = {
    "memory_persistent": {"profile": ["memory"], "backend": ["memory"]},
    "preprocessor_langchain": {
        "profile": ["default", "recursive", "character", "markdown", "latex", "custom"],
        "splitter": [
            *("RecursiveCharacterTextSplitter", "CharacterTextSplitter"),
            *("MarkdownTextSplitter", "LatexTextSplitter"),
        ],
    },
}


def is_local(provider: str, config: Mapping[str, Any]) -> bool:
    if (allowed := _LOCAL_WITH.get(provider)) is None:
        return provider in _LOCAL
    # A field counts whether it stands beside the profile or inside it.
    in_force = [x for x in (config, config.get(str(config.get("profile")))) if isinstance(x, dict)]
    return all(x[key] in allowed[key] for x in in_force for key in allowed.keys() & x.keys())


def is_language_model(component: Entry) -> bool:
    called_as = [link.kind for link in component.control]
    return component.provider.startswith("llm_") or "llm" in called_as
