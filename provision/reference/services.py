"""The providers that a pipeline can name: two sources, and the bundle's nodes."""

import json
import re
from pathlib import Path

from .protocol import Json

SOURCES: dict[str, Json] = {
    "webhook": {
        "protocol": "webhook://",
        "classType": ["source"],
        "lanes": {"_source": ["tags", "text"]},
    },
    "filesys": {"protocol": "filesys://", "classType": ["source"], "lanes": {"_source": ["tags"]}},
}

# The real engine's definitions may hold comments.
_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


def scan(nodes: Path) -> dict[str, Json]:
    """Definitions by provider. As in the real engine, one that is broken stops the start."""
    services = dict(SOURCES)
    for path in sorted(nodes.glob("[!.]*/services.json")):
        try:
            text = path.read_text(encoding="utf-8-sig")
            definition = json.loads(_STRING_OR_COMMENT.sub(r"\1", text))
            services[definition["protocol"].removesuffix("://")] = definition
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is not a service definition ({error!r})") from error
    return services
