"""Read a report's Markdown as GitHub first shows it."""

import re


def open_part(markdown):
    """Of each fold, only its name."""
    return re.sub(r"(?s)</summary>.*?</details>", "", markdown).replace("<br>", " ")
