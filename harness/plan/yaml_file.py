"""Read YAML as people save it, without YAML's guesses.

Every scalar stays text, so `3.10` is not 3.1 and `no` is not false: the schema gives the types.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from harness import limits, text
from harness.errors import BadInput
from harness.model.section import fold

_NULL, _MERGE = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_QUOTED_PATH = re.compile(r'\b((?:dir|archive|builds)\s*:\s*)"([^"\n/]*)"', re.IGNORECASE)
_MEANT_ESCAPE = re.compile(r"(?<=.)\\\\|\\x[0-9A-F]{2}|\\u[0-9a-fA-F]{4}")


class YamlFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines: dict[tuple[str, ...], int] = {}
        self._values = 0
        source = _QUOTED_PATH.sub(_literal_backslashes, self._text())
        try:
            self._check_depth(source)
            root = yaml.compose(source, _LOADER)
        except yaml.YAMLError as error:
            raise self._syntax_error(source, error) from error
        self.data: dict[str, Any] = {} if root is None else self._value(root, ())
        if not isinstance(self.data, dict) or not self.data:
            problem = "is not a mapping of keys to values" if self.data else "is empty"
            raise self._error(1, f"the file {problem}. Start with `matrix: {{m: [8, 16]}}`.")

    def locate(self, keys: Sequence[object], message: str) -> str:
        """`message` behind the file and the line of the value at `keys`, or of what holds it."""
        path = tuple(map(fold, keys))
        while path and path not in self._lines:
            path = path[:-1]
        return f"{self.path}:{self._lines.get(path, 1)}: {message}"

    def _error(self, line: int, message: str) -> BadInput:
        return BadInput(f"{self.path}:{line}: {message}")

    def _text(self) -> str:
        try:
            with self.path.open("rb") as file:
                content = file.read(limits.MATRIX_BYTES + 1)
        except OSError as error:
            message = f"can't read {self.path}: {error.strerror}. Check the path after --matrix."
            raise BadInput(message) from error
        if len(content) > limits.MATRIX_BYTES:
            raise self._error(1, f"the file is over the limit of {limits.MATRIX_BYTES} bytes.")
        try:
            return text.decode(content)
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, error.start) + 1
            raise self._error(line, "this is not UTF-8 or UTF-16. Save it as UTF-8.") from error

    def _check_depth(self, source: str) -> None:
        """Before composing, which recurses."""
        depth = 0
        for event in yaml.parse(source, _LOADER):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > limits.MATRIX_DEPTH:
                raise self._too_deep(event.start_mark.line + 1 if event.start_mark else 1)

    def _too_deep(self, line: int) -> BadInput:
        return self._error(line, f"nesting is past the limit of {limits.MATRIX_DEPTH} levels.")

    def _syntax_error(self, source: str, error: yaml.YAMLError) -> BadInput:
        mark = getattr(error, "problem_mark", None)
        line = mark.line if mark else source.count("\n", 0, getattr(error, "position", 0))
        if "\t" in "".join(source.split("\n")[line : line + 1]):
            return self._error(line + 1, "YAML allows no tabs here. Indent with spaces.")
        problem = getattr(error, "problem", None) or getattr(error, "reason", "")
        mend = "Check the indentation, brackets and quotes on this line and the one before."
        return self._error(line + 1, f"this is not valid YAML ({problem}). {mend}")

    def _value(self, node: yaml.Node, path: tuple[str, ...], merges: int = 0) -> Any:
        line = node.start_mark.line + 1
        self._lines.setdefault(path, line)
        self._values += 1
        if self._values > limits.MATRIX_VALUES:
            message = f"its aliases expand past the limit of {limits.MATRIX_VALUES} values."
            raise self._error(line, message)
        if len(path) + merges > limits.MATRIX_DEPTH:
            raise self._too_deep(line)
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item, (*path, str(i)), merges) for i, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, path, merges)
        return None if node.tag == _NULL else node.value

    def _mapping(self, node: yaml.Node, path: tuple[str, ...], merges: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: list[yaml.Node] = []
        for key, value in node.value:
            line = key.start_mark.line + 1
            if key.tag == _MERGE:
                merged += value.value if isinstance(value, yaml.SequenceNode) else [value]
            elif not isinstance(key, yaml.ScalarNode):
                raise self._error(line, "a key must be a word, not a list or a mapping.")
            elif key.value in own:
                raise self._error(line, f"the key {key.value!r} is repeated. Keep one of them.")
            else:
                self._lines.setdefault((*path, fold(key.value)), line)
                own[key.value] = self._value(value, (*path, fold(key.value)), merges)
        for source in merged:
            if not isinstance(source, yaml.MappingNode):
                raise self._error(source.start_mark.line + 1, "`<<` can merge only mappings.")
            taken = set(map(fold, own))
            inherited = self._value(source, path, merges + 1)
            own |= {key: value for key, value in inherited.items() if fold(key) not in taken}
        return own


def _literal_backslashes(found: re.Match[str]) -> str:
    r"""In `dir: "C:\new\tools"` nobody means a newline and a tab."""
    key, path = found.groups()
    if "\\" not in _MEANT_ESCAPE.sub("", path):
        return found[0]
    return key + "'" + path.replace("'", "''") + "'"
