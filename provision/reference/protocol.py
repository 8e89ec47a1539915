"""What the parts of the engine say to each other."""

import json
from typing import Any

Json = dict[str, Any]

MAX_MESSAGE_BYTES = 250 * 2**20


class Refused(Exception):
    """A request fails. Where the real engine has words for the cause, the message uses them."""


def encode(message: Json) -> bytes:
    """One line of the talk between a task and its pipe."""
    return json.dumps(message, default=str).encode("ascii") + b"\n"
