"""Load the earlier harness's folders into the model that ours load into."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any

from pydantic import RootModel, TypeAdapter

from harness import text
from harness.benches import code_size
from harness.errors import Fault
from harness.model.evidence import Metrics
from harness.model.provenance import Host, Provenance, Setup
from harness.model.run import Attempt, Series
from harness.model.section import os_word
from harness.model.trial import Trial
from harness.store.files import Files
from harness.store.layout import Root
from harness.store.records import RESULTS_FILE
from provision import host
from provision.engine import read_version_line

Json = Mapping[str, Any]
_Results = RootModel[dict[str, Any]]
_PATHS = {"lc_python", "langchain_core_file", "file", "kind", "status", "note", "decisions"}
_PROGRAMS = {"percall": "per_call"}
_CONTROL_DOCS = 32


@dataclasses.dataclass(frozen=True)
class _Entry:
    """One of the several experiments that a results.json of the earlier harness holds."""

    variant: str
    values: Json
    status: Any = None
    on_engine: bool = False
    m: Any = None
    case: str | None = None
    params: Json = dataclasses.field(default_factory=dict)
    trace: str | None = None


def series_of(files: Files, root: Root) -> list[Series]:
    attempts = []
    for bench, folders in root.benches.items():
        for folder, (rep, _) in folders.items():
            shown = root.shown(folder / RESULTS_FILE)
            unread = Attempt(Trial(bench.name, "engine", None), rep, shown, imported=True)
            try:
                attempts += _attempts(files, root, folder, unread)
            except Fault as fault:
                why = f"{fault}{_end_of_log(files, folder)}"
                attempts.append(dataclasses.replace(unread, fault=why))
    return list(_grouped(attempts, root))


def _attempts(files: Files, root: Root, folder: PurePosixPath, unread: Attempt) -> list[Attempt]:
    results = files.record(folder / RESULTS_FILE, _Results, unread.path).root
    if results.get("parity_gate", "PASS") != "PASS":
        raise Fault(f"{unread.path} failed its parity gate")
    try:
        os, setup, provenance = _provenance(results.get("provenance") or {})
        engine = provenance.engine and "v" + ".".join(str(provenance.engine.version).split(".")[:3])
        attempts = []
        for entry in _READERS[unread.trial.bench](results):
            on = engine or "unknown" if entry.on_engine else None
            trial = Trial(unread.trial.bench, entry.variant, os, on, None, entry.m, entry.case)
            trace = folder / "trace" / f"rr.{entry.trace}.jsonl.gz"
            values = {key: value for key, value in entry.values.items() if key not in _PATHS}
            own = dataclasses.replace(setup if on else Setup(), python=setup.python)
            attempt = dataclasses.replace(
                unread,
                trial=_TRIAL.validate_python(vars(trial) | {"params": entry.params}),
                setup=dataclasses.replace(own, langchain=_langchain_version(results)),
                provenance=provenance if on else dataclasses.replace(provenance, engine=None),
                metrics=_METRICS.validate_python(values),
                trace=files.trace(trace, root.shown) if entry.trace else None,
                recorded_status=None if entry.status is None else str(entry.status),
            )
            attempts.append(attempt)
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise Fault(f"{unread.path} is not as expected ({error!r:.80})") from error
    return attempts


def _concurrent_processing(results: Json) -> Iterator[_Entry]:
    params = {"docs": results["params"]["n_docs"], "io_s": results["params"]["io_s"]}
    previous = None
    for cell in results["rocketride"]:
        values, m = {**cell, "previous_cell_rows": previous}, cell["M"]
        yield _Entry("engine", values, cell["status"], True, m, params=params, trace=f"m{m}")
        previous = cell["sqlite_rows"]
    if control := results.get("rr_appendix_threads4"):
        values = {**control, "max_tids": control["distinct_tids"]}
        files = {**params, "docs": _CONTROL_DOCS}
        yield _Entry("threads4", values, on_engine=True, params=files, trace="appendix_t4")
    for idiom, values in results.get("langchain", {}).items():
        yield _Entry(idiom, values, values["status"], params=params)


def _data_isolation(results: Json) -> Iterator[_Entry]:
    pool = results["rocketride"]
    params = {"docs": pool["n_docs"]}
    yield _Entry("engine", pool, pool["status"], True, pool["M"], params=params, trace="iso")
    for values in results.get("langchain", []):
        gap, m = values["gap_iters"], values["max_concurrency"]
        params = {"docs": values["expected"], "gap": gap}
        yield _Entry("shared_dict", values, m=m, case=f"gap{gap}", params=params)


def _fault_isolation(results: Json) -> Iterator[_Entry]:
    status = "ok" if results["verdict_metrics"]["rr_isolation_holds"] else "check"
    yield _Entry("engine", results["rocketride"], status, on_engine=True)
    if baseline := results.get("in_process_baseline"):
        yield _Entry("langchain", baseline, m=baseline["tasks"])


def _authoring_effort(results: Json) -> Iterator[_Entry]:
    pipe = dict(results["rocketride"])
    validation = pipe.pop("validate")
    valid = validation["ok"] if validation["ran"] else None
    yield _Entry("engine", {**pipe, "pipe_valid": valid}, on_engine=True)
    for program in results["langchain"]:
        idiom = PurePosixPath(program["file"]).stem.rpartition("_")[2]
        yield _Entry("langchain", program, case=_PROGRAMS.get(idiom, idiom))


def _lines_of_code(results: Json) -> Iterator[_Entry]:
    sides = [(build["rocketride"], build["langchain"]) for build in results["builds"]]
    pipes = [code_size.Size(pipe["pipe_lines"], pipe["chars"]) for pipe, _ in sides]
    programs = [code_size.Size(each["loc_total"], each["chars"], each["sloc"]) for _, each in sides]
    yield _Entry("engine", code_size.compare(pipes, programs), case="published")


_READERS = {
    "concurrent-processing": _concurrent_processing,
    "data-isolation": _data_isolation,
    "fault-isolation": _fault_isolation,
    "authoring-effort": _authoring_effort,
    "lines-of-code": _lines_of_code,
}
_TRIAL, _PROVENANCE = TypeAdapter(Trial), TypeAdapter(Provenance)
_METRICS: TypeAdapter[Metrics] = TypeAdapter(Metrics, config={"allow_inf_nan": False})


def _provenance(said: Json) -> tuple[Any, Setup, Provenance]:
    machine = said.get("machine", "")
    os = os_word(machine) if os_word(machine) in {"windows", "macos", "linux"} else None
    system = host.windows_name(machine.split("-")[2]) if os == "windows" else machine
    machine_facts = (
        said.get(key) for key in ("arch", "cpu_brand", "logical_cores", "total_ram_gib")
    )
    build = read_version_line(said.get("engine_version") or "")
    build = build and dataclasses.replace(build, sha256=said.get("engine_sha256"))
    unchecked = Provenance(Host(system or None, *machine_facts), engine=build)
    provenance = _PROVENANCE.validate_python(dataclasses.asdict(unchecked))
    python = str(said["python"]) if "python" in said else None
    setup = Setup(
        build=build.identity if build else None, reference=False, dispatch="shipped", python=python
    )
    return os, setup, provenance


def _langchain_version(results: Json) -> str | None:
    said = results.get("langchain_provenance") or results.get("in_process_baseline") or {}
    return str(said["lc_version"]) if "lc_version" in said else None


def _end_of_log(files: Files, folder: PurePosixPath) -> str:
    try:
        lines = text.decode(files.start_of(folder / "run.log", "")).strip().splitlines()
    except (Fault, UnicodeDecodeError):
        return ""
    return f"; its log ends: {lines[-1][:200]}" if lines else ""


def _grouped(attempts: list[Attempt], root: Root) -> Iterator[Series]:
    """A file that names no OS or engine has those of the files around it."""
    os = next((each.trial.os for each in attempts if each.trial.os), None)
    on_engine = next((each for each in attempts if each.trial.engine), None)
    readable = [each for each in attempts if not each.fault]
    groups: dict[tuple[Trial, Setup], list[Attempt]] = defaultdict(list)
    for attempt in readable:
        trial = dataclasses.replace(attempt.trial, os=os)
        groups[trial, attempt.setup or Setup()].append(dataclasses.replace(attempt, trial=trial))
    for attempt in (each for each in attempts if each.fault):
        # It takes the place of its bench's first experiment, so that one file is one invalid rep.
        like = next((key for key in groups if key[0].bench == attempt.trial.bench), None)
        engine, setup = (on_engine.trial.engine, on_engine.setup) if on_engine else (None, None)
        key = like or (dataclasses.replace(attempt.trial, os=os, engine=engine), setup or Setup())
        groups[key].append(dataclasses.replace(attempt, trial=key[0]))
    for (trial, setup), group in groups.items():
        folder = root.shown(root.path / trial.bench)
        yield Series(trial, setup, max(each.rep for each in group), folder, group, root.part)
