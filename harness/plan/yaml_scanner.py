"""PyYAML's loader, made to take what people paste and type. It changes no value's text."""

import re

import yaml

from harness.model.section import Quoted

# As pasted from a web page. To YAML they are letters, so a key indented with them moves to the top.
_OTHER_SPACES = frozenset(map(chr, [0xA0, *range(0x2000, 0x200B), 0x202F, 0x3000]))
# The escapes that YAML writers use for a backslash, a slash or an accent. `\x64` is a folder.
_REAL_ESCAPE = re.compile(r"\\[\\/]|\\x[A-F][0-9A-F]|\\u[0-9a-fA-F]{4}")
_QUOTED_ON_ONE_LINE = re.compile(r'"((?:[^"\\\r\n]|\\.)*+)"|"([^"\r\n]*\\[^"\r\n]*\\)"')
"""The second form is a folder that ends in a backslash, which YAML takes to escape the quote."""


class LenientLoader(yaml.SafeLoader):
    def peek(self, index: int = 0) -> str:
        """The character by which the scanner finds the structure. Values are read past this."""
        character: str = self.buffer[self.pointer + index]
        is_indentation = self.allow_simple_key and not self.flow_level
        if character in _OTHER_SPACES or (character == "\t" and not is_indentation):
            return " "
        # PyYAML would end a value at the question mark in `{wording: Does it hold?}`.
        return "x" if character == "?" and self.flow_level else character

    def scan_flow_scalar(self, style: str) -> yaml.ScalarToken:
        r"""In double quotes, YAML refuses `C:\Users` and finds a tab in `C:\tools`."""
        found = _QUOTED_ON_ONE_LINE.match(self.buffer, self.pointer)
        written = (found[1] or found[2] or "") if found else ""
        if not (found and "\\" in _REAL_ESCAPE.sub("", written)):
            return super().scan_flow_scalar(style)
        try:
            value = Quoted(yaml.safe_load(found[0]))
        except (yaml.YAMLError, ValueError, OverflowError):
            value = Quoted(written)
        value.as_path = written
        start = self.get_mark()
        self.forward(len(found[0]))
        return yaml.ScalarToken(value, False, start, start, style)
