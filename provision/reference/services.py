"""The providers that a pipeline can name: two sources, a response, and the bundle's nodes."""

import json
import re
from pathlib import Path
from typing import Any

from .protocol import Json

SOURCES: dict[str, Json] = {
    "webhook": {
        "protocol": "webhook://",
        "classType": ["source"],
        "lanes": {"_source": ["tags", "text"]},
    },
    "filesys": {"protocol": "filesys://", "classType": ["source"], "lanes": {"_source": ["tags"]}},
}
RESPONSES: dict[str, Json] = {
    name: {"protocol": f"{name}://", "lanes": {"text": []}}
    for name in ("response", "response_text")
}

DEFINITION_FILES = "services.*json"
_STRING = r'("(?:\\.|[^"\\])*")'
_STRING_OR_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*.*?\*/", re.DOTALL)
_STRING_OR_LAST_COMMA = re.compile(_STRING + r"|,(?=\s*[]}])", re.DOTALL)


def parse(text: str) -> Any:
    """JSON as the real engine reads it: with comments and trailing commas."""
    for extra in _STRING_OR_COMMENT, _STRING_OR_LAST_COMMA:
        # Blanked rather than cut, so that an error names the right line and column.
        text = extra.sub(lambda found: found[1] or re.sub(r".", " ", found[0]), text)
    return json.loads(text, strict=False)


def scan(nodes: Path) -> dict[str, Json]:
    """Definitions by provider. As in the real engine, one that is broken stops the start."""
    services = SOURCES | RESPONSES
    for path in sorted(nodes.glob(f"[!.]*/{DEFINITION_FILES}")):
        try:
            definition = parse(path.read_text(encoding="utf-8-sig"))
            if protocol := definition.get("protocol"):  # Without one, it only defines fields.
                services[protocol.partition(":")[0]] = definition
        except (AttributeError, ValueError) as error:
            raise ValueError(f"{path} is not a service definition ({error!r})") from error
    return services
