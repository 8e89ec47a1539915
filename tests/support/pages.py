"""Read a report without depending on its words."""

import re


def open_part(markdown):
    """Of each fold, only its name."""
    return re.sub(r"(?s)</summary>.*?</details>", "", markdown).replace("<br>", " ")


def numbers(sentence):
    """The whole numbers that stand in it by themselves, whatever words are around them."""
    return [int(each) for each in re.findall(r"(?<![\w.])\d+(?![\w]|\.\d)", sentence)]
