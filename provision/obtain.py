"""From an engine's entry in the matrix to a bundle whose build we know."""

import dataclasses
import os
import subprocess
from pathlib import Path

from rich.console import Console

from harness.model.provenance import Build, read_version_line
from provision import advice, cache, extracted, host
from provision.engine import Bundle, Dispatch, EngineSpec
from provision.errors import Unavailable

_VERSION_S = 120  # A virus scanner reads the whole executable first.


def obtain(spec: EngineSpec, console: Console) -> Bundle:
    if spec.reference:
        bundle = _reference(spec.reference)
    elif spec.dir:
        bundle = _users_folder(spec.dir, spec.sha256.get(host.OS))
    else:
        bundle = extracted.bundle(spec, console)
    forced = {"ROCKETRIDE_FORCE_DISPATCH": spec.dispatch} if spec.dispatch else {}
    return dataclasses.replace(bundle, build=_identified(bundle), env={**bundle.env, **forced})


def _reference(dispatch: Dispatch) -> Bundle:
    folder = cache.root() / "reference"
    try:
        (folder / "nodes").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Unavailable(
            f"can't write to {folder}: {error.strerror}. Set RRMATRIX_CACHE to a writable folder."
        ) from error
    python, env = host.python_command()
    return Bundle(
        folder,
        (python, "-m", "provision.reference", f"--dispatch={dispatch}"),
        Build(source="reference"),
        {**env, "PYTHONPATH": str(Path(__file__).parents[1])},
    )


def _users_folder(folder: Path, pin: str | None) -> Bundle:
    executable = folder / host.EXECUTABLE
    if not (executable.is_file() and (folder / "nodes").is_dir()):
        raise Unavailable(
            f"{folder} does not hold {host.EXECUTABLE} and nodes/. Point `dir` or ENGINE_DIR at "
            "an extracted bundle for this OS."
        )
    sha256 = extracted.verify(executable, pin)
    build = Build("dir", executable=executable.name, sha256=sha256, verified=pin is not None)
    return Bundle(folder, (str(executable),), build)


def _identified(bundle: Bundle) -> Build:
    """Ask the executable what it is, which is also the cheap check for missing libraries."""
    try:
        output = subprocess.run(
            [*bundle.command, "--version"],
            cwd=bundle.folder,
            env={**os.environ, **bundle.env},
            input=b"",
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=_VERSION_S,
            check=False,
        ).stdout.decode("utf-8", errors="replace")
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Unavailable(
            f"can't run {bundle.command[0]}: {error}. Check that it is executable and was built "
            "for this OS and processor."
        ) from error
    said = read_version_line(output)
    if said is None:
        raise Unavailable(*advice.explain("`engine --version` named no version", output).args)
    return dataclasses.replace(bundle.build, version=said.version, hash=said.hash, stamp=said.stamp)
