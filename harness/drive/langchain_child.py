"""The program of a LangChain child: say which LangChain this is, wait, and run one experiment."""

import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path

PREFIX = "RRMATRIX\t"
READY = b"LangChain is imported."
REQUEST = "experiment.json"
"""In the folder where the child starts. A line on its input says that it is there."""


def _say(line: str) -> None:
    sys.stderr.write(line + "\n")
    sys.stderr.flush()


def _report(metrics: Mapping[str, object]) -> None:
    _say(PREFIX + json.dumps(metrics))


def _import_langchain() -> None:
    import importlib.metadata

    import langchain_core

    installed = importlib.metadata.distribution("langchain-core")
    own_file = Path(str(installed.locate_file("langchain_core/__init__.py")))
    genuine = own_file.exists() and own_file.samefile(langchain_core.__file__)
    _report({"lc_version": installed.version, "genuine": genuine})

    from langchain_core.runnables import RunnableLambda

    # The first call imports LangChain's tracers, which is no part of any document's work.
    RunnableLambda(bool).invoke(None)


def _main() -> None:
    from harness import imports

    with imports.gc_paused():
        _import_langchain()
    _say(READY.decode())
    if sys.stdin.readline():
        experiment, arguments, folder = json.loads(Path(REQUEST).read_text(encoding="utf-8"))
        os.chdir(folder)
        _report(imports.resolve(experiment)(**arguments))
    os._exit(0)  # Unloading LangChain takes a while and shows nothing.


if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[2]))  # The `harness` that started us.
    _main()
