"""Find the benches: every module of this package that defines `BENCH`."""

import importlib
import pkgutil
from typing import TYPE_CHECKING, Any

from pydantic import Field, create_model

from harness import benches
from harness.benches.bench import Bench, Settings
from harness.model.section import Section, fold

_MODULES = (
    importlib.import_module(f"{benches.__name__}.{found.name}")
    for found in pkgutil.iter_modules(benches.__path__)
    if found.name != "registry"
)
BENCHES: dict[str, Bench] = {
    module.BENCH.name: module.BENCH for module in _MODULES if hasattr(module, "BENCH")
}

EARLIER_METRICS = (
    *("M", "n", "n_docs", "max_concurrency", "previous_cell_rows", "distinct_tids", "expected"),
    *("pipes_reporting", "pipes_with_clean_partition", "components", "tasks", "died"),
    *("server_pid_before", "healthy_before_ok", "crash_run_completed"),
)
"""What only the earlier harness recorded. A claim may name these too."""

if TYPE_CHECKING:
    BenchSettings = Section
else:
    _fields: dict[str, Any] = {
        fold(name): (bench.settings, Field(default_factory=bench.settings, alias=name))
        for name, bench in BENCHES.items()
    }
    BenchSettings = create_model("BenchSettings", __base__=Section, **_fields)


def settings_of(base: BenchSettings, over: BenchSettings) -> dict[str, Settings]:
    """Each bench's settings in `base`, with those that `over` spells out in their place."""
    merged = {}
    for name in BENCHES:
        own, given = getattr(base, fold(name)), getattr(over, fold(name))
        changes = {key: getattr(given, key) for key in given.model_fields_set}
        merged[name] = own.model_copy(update=changes)
    return merged
