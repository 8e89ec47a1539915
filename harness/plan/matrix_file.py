"""Load a matrix file: check it, fill in what it leaves out, and say where it is wrong."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from harness import shipped
from harness.benches.registry import BENCHES, BenchSettings
from harness.errors import BadInput, suggest
from harness.model.claim import Claim, Where
from harness.model.section import fold
from harness.plan import cells
from harness.plan.schema import Matrix, Pattern
from harness.plan.yaml_file import YamlFile

Keys = tuple[str | int, ...]
_MISTAKES_SHOWN = 8
_MENDS = {
    "int_parsing": "Write a whole number.",
    "int_type": "Write a whole number.",
    "float_parsing": "Write a number, with a point for decimals.",
    "bool_parsing": "Write true or false.",
    "model_type": "Write keys and values, as in `{key: value}`.",
    "dict_type": "Write keys and values, as in `{key: value}`.",
    "string_type": "Write a single value.",
    "too_short": "Give at least one value, or remove the key.",
}


class _Mistake(Exception):
    def __init__(self, keys: Keys, message: str) -> None:
        self.keys, self.message = keys, message


def load(path: Path) -> Matrix:
    file = YamlFile(path)
    try:
        matrix = Matrix.model_validate(file.data, context={"folder": path.absolute().parent})
        matrix = _with_defaults(matrix, matrix if path == shipped.MATRIX else load(shipped.MATRIX))
        matrix = _with_engines_resolved(matrix)
        _check_benches(matrix)
        for index in cells.idle_excludes(matrix):
            message = "this `exclude` matches nothing in the matrix. Correct it or remove it."
            raise _Mistake(("matrix", "exclude", index), message)
    except ValidationError as error:
        mistakes = [_reworded(details) for details in error.errors()]
    except _Mistake as mistake:
        mistakes = [mistake]
    else:
        return matrix
    lines = (file.locate(_as_written(each.keys, file.data), each.message) for each in mistakes)
    raise BadInput("\n".join(list(dict.fromkeys(lines))[:_MISTAKES_SHOWN]))


def claims_of(matrix: Matrix) -> dict[str, Claim]:
    return {name: claim for name, claim in matrix.claims.items() if claim}


def _with_defaults(matrix: Matrix, base: Matrix) -> Matrix:
    engine = matrix.matrix.engine or tuple(matrix.engines) or base.profiles["quick"].engine
    spellings: dict[str, str] = {}
    for name in matrix.engines:
        # Nox and some file systems tell neither case nor punctuation apart.
        other = spellings.setdefault(re.sub(r"[\W_]+", "-", name.casefold()), name)
        if other != name:
            message = f"{name!r} and {other!r} differ only by case or punctuation. Rename one."
            raise _Mistake(("engines", name), message)
    own = set(map(fold, matrix.engines))
    inherited = {name: each for name, each in base.engines.items() if fold(name) not in own}
    pins = {name: version for name, version in matrix.venv if version}
    filled = {
        "engines": inherited | matrix.engines,
        "matrix": matrix.matrix.model_copy(update={"engine": engine}),
        "venv": base.venv.model_copy(update=pins),
        "claims": base.claims | matrix.claims,
    }
    return matrix.model_copy(update=filled)


def _with_engines_resolved(matrix: Matrix) -> Matrix:
    """Spell each engine's name as its definition does."""

    def resolved(section: Any, *keys: str | int) -> Any:
        names = _known("engine", section.engine, matrix.engines, (*keys, "engine"))
        return section.model_copy(update={"engine": names})

    def patterns(key: str) -> tuple[Pattern, ...]:
        entries = getattr(matrix.matrix, key)
        return tuple(resolved(entry, "matrix", key, i) for i, entry in enumerate(entries))

    axes = resolved(matrix.matrix, "matrix")
    axes = axes.model_copy(update={key: patterns(key) for key in ("include", "exclude")})
    profiles = {name: resolved(each, "profiles", name) for name, each in matrix.profiles.items()}
    return matrix.model_copy(update={"matrix": axes, "profiles": profiles})


def _check_benches(matrix: Matrix) -> None:
    """A misspelt bench or variant would otherwise select nothing, in silence."""
    sections: dict[Keys, BenchSettings] = {("benches",): matrix.benches}
    for name, profile in matrix.profiles.items():
        _exactly("bench", profile.bench, BENCHES, ("profiles", name, "bench"))
        sections["profiles", name, "benches"] = profile.benches
    for (keys, section), (name, bench) in itertools.product(sections.items(), BENCHES.items()):
        wanted = getattr(section, fold(name)).variants
        _exactly("variant", wanted, bench.variants, (*keys, name, "variants"))
    for keys, where in _wheres(matrix):
        _exactly("bench", where.bench, BENCHES, (*keys, "bench"))
        benches = [BENCHES[name] for name in where.bench or BENCHES]
        variants = [variant for bench in benches for variant in bench.variants]
        _exactly("variant", where.variant, variants, (*keys, "variant"))


def _wheres(matrix: Matrix) -> Iterator[tuple[Keys, Where]]:
    for name, claim in claims_of(matrix).items():
        yield ("claims", name, "where"), claim.where
        for index, check in enumerate(claim.checks):
            keys = ("claims", name, "checks", index)
            yield (*keys, "where"), claim.where.narrowed(check.where)
            if check.faster_than:
                yield (*keys, "faster_than"), check.faster_than


def _known(kind: str, names: Iterable[str], known: Iterable[str], keys: Keys) -> tuple[str, ...]:
    spelling = {fold(name): name for name in known}
    spelt = [spelling.get(fold(name), name) for name in names]
    _exactly(kind, spelt, spelling.values(), keys)
    return tuple(dict.fromkeys(spelt))


def _exactly(kind: str, names: Iterable[str], known: Iterable[str], keys: Keys) -> None:
    for index, name in enumerate(names):
        if name not in known:
            raise _Mistake((*keys, index), f"unknown {kind} {name!r}. {suggest(name, known)}")


def _reworded(details: ErrorDetails) -> _Mistake:
    context = details.get("ctx", {})
    keys = (*details["loc"], *context.get("below", ()))
    key = next((part for part in reversed(keys) if isinstance(part, str) and "[" not in part), "")
    if details["type"] == "mistake":
        return _Mistake(keys, details["msg"])
    if details["type"] == "missing":
        return _Mistake(keys, f"`{key}` is missing. Add it.")
    given = f"{details['input']!r:.60}"
    if details["type"] == "literal_error":
        mend = suggest(str(details["input"]), re.findall(r"'(\w+)'", context["expected"]))
    elif details["type"] == "string_pattern_mismatch":
        mend = "Write 64 hex digits." if "sha256" in keys else "Write a version, such as 3.2.1."
    else:
        mend = _MENDS.get(details["type"], details["msg"].replace("Input should", "It must") + ".")
    return _Mistake(keys, f"`{key}` can't be {given}. {mend}")


def _as_written(keys: Keys, top: Mapping[str, Any]) -> Keys:
    """`include` and `exclude` may stand at the top of the file."""
    at_top = keys[:1] == ("matrix",) and keys[1:2] in {("include",), ("exclude",)}
    return keys[1:] if at_top and keys[1] in set(map(fold, top)) else keys
