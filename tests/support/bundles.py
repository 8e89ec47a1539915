"""Stand-ins for a real engine's bundle, sound or broken. `faulty_engine.py` lists the faults."""

import json
from pathlib import Path

import websockets
from distlib.scripts import ScriptMaker, enquote_executable

from provision import host
from tests.support import ROOT
from tests.support.faulty_engine import FAULTS

NEEDED_REQUIREMENTS = (
    "ai/requirements.txt",
    "ai/web/requirements.txt",
    "nodes/requirements.txt",
    "nodes/webhook/requirements.txt",
)
UNNEEDED_REQUIREMENTS = (
    "ai/common/torch/requirements.txt",
    "nodes/ocr/requirements.txt",
    "nodes/ocr/requirements_gpu.txt",
)

# It finds its bundle from its own path, so it still works once packed and extracted elsewhere.
_EXECUTABLE = """\
import os, runpy, sys
os.chdir(os.path.dirname(os.path.abspath(sys.argv[0])))
sys.path[:0] = {path!a}
sys.argv.insert(1, {settings!a})
runpy.run_path({program!a}, run_name="__main__")
"""


def make_bundle(
    folder: Path,
    *,
    fault: str | None = None,
    once: bool = False,
    spare: int = 0,
    version: str = "9.9.9.1",
    dispatch: str = "pool",
) -> Path:
    """Fill `folder` and return it.

    A fault spares the first `spare` documents named `doc0003.txt`, and with `once` it strikes only
    the next. `cache/struck` exists from then on.

    Every Python process that the engine starts has the bundle as its cwd. On Windows `engine.exe`
    is only a launcher: the server is its child, and the pipes are its grandchildren.
    """
    if fault is not None and fault not in FAULTS:
        raise ValueError(f"{fault!r} is not one of {', '.join(FAULTS)}")
    files = {
        "ai/eaas.py": "# The real engine's server. The stand-in never reads it.\n",
        **dict.fromkeys(NEEDED_REQUIREMENTS, "fastapi\nuvicorn\n"),
        **dict.fromkeys(UNNEEDED_REQUIREMENTS, "torch\n"),
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")

    settings = {"fault": fault, "once": once, "spare": spare}
    settings |= {"version": version, "dispatch": dispatch}
    script = _EXECUTABLE.format(
        path=[str(ROOT), str(Path(websockets.__file__).parents[1])],
        settings=json.dumps(settings),
        program=str(Path(__file__).with_name("faulty_engine.py")),
    )
    write_executable(folder, script)
    return folder


def write_executable(folder: Path, script: str) -> None:
    maker = ScriptMaker(None, str(folder))
    maker.executable = enquote_executable(host.python_command()[0])
    maker.script_template = script.replace("%", "%%")
    maker.variants = {""}
    maker.clobber = True
    # Like the real engine, it ignores the PYTHON* variables.
    maker.make("engine = unused:unused", {"interpreter_args": ["-I"]})
