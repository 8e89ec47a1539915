"""Find the benches: each module or folder here that defines `BENCH`, and the user's plug-ins."""

import importlib
import pkgutil
import re
import traceback
from pathlib import Path
from typing import Any

from pydantic import Field, create_model

from harness import benches, imports
from harness.benches.declaration import Bench, Benches
from harness.errors import BadInput
from harness.model.bench import Settings
from harness.model.section import Section, fold

_MODULES = (
    importlib.import_module(f"{benches.__name__}.{found.name}")
    for found in pkgutil.iter_modules(benches.__path__)
    if found.name != "registry"
)
BENCHES: Benches = {
    module.BENCH.name: module.BENCH for module in _MODULES if hasattr(module, "BENCH")
}
EARLIER_METRICS = (
    *("M", "n", "n_docs", "max_concurrency", "previous_cell_rows", "distinct_tids", "expected"),
    *("pipes_reporting", "pipes_with_clean_partition", "components", "tasks", "died"),
    *("server_pid_before", "healthy_before_ok", "crash_run_completed"),
)
"""What only the earlier harness recorded. A claim may name these too."""


def load_plugin(path: Path, known: Benches) -> Bench:
    try:
        bench = getattr(imports.from_path(path), "BENCH", None)
    except (Exception, SystemExit) as error:
        raise BadInput(f"the plug-in {_where(path, error)} can't be imported: {error!r}") from error
    if not isinstance(bench, Bench):
        raise BadInput(f"the plug-in {path} defines no `BENCH`. Set it to an `rrmatrix.Bench`.")
    if not re.fullmatch(r"[a-z][a-z0-9-]{0,39}", bench.name) or bench.name in {*known, "report"}:
        raise BadInput(
            f"the plug-in {path} can't name its bench {bench.name!r}. Use up to 40 small letters, "
            "digits and `-`, and no other bench's name."
        )
    return bench


def settings_model(known: Benches) -> Any:
    """The `benches:` section of a matrix file."""
    fields: dict[str, Any] = {
        fold(name): (bench.settings, Field(default_factory=bench.settings, alias=name))
        for name, bench in known.items()
    }
    return create_model("BenchSettings", __base__=Section, **fields)


def settings_of(known: Benches, *sections: Section) -> dict[str, Settings]:
    """Each bench's default settings, under those that each section spells out in turn."""
    merged = {name: bench.settings() for name, bench in known.items()}
    for section in sections:
        for name, settings in merged.items():
            if given := getattr(section, fold(name), None):
                changes = {key: getattr(given, key) for key in given.model_fields_set}
                merged[name] = settings.model_copy(update=changes)
    return merged


def _where(path: Path, error: BaseException) -> str:
    """The innermost line of the user's own that the error passed."""
    if isinstance(error, SyntaxError):
        return f"{error.filename}:{error.lineno}"
    folder = (path if path.is_dir() else path.parent).absolute()
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename).parent == folder]
    return f"{own[-1].filename}:{own[-1].lineno}" if own else str(path)
