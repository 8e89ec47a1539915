"""The program of a LangChain child: say which LangChain this is, then run one experiment."""

import json
import os
import pkgutil
import sys
from collections.abc import Mapping
from pathlib import Path

PREFIX = "RRMATRIX\t"


def _say(metrics: Mapping[str, object]) -> None:
    sys.stderr.write(PREFIX + json.dumps(metrics) + "\n")
    sys.stderr.flush()


def _main(request: Path) -> None:
    import importlib.metadata

    from harness import imports

    experiment, arguments = json.loads(request.read_text(encoding="utf-8"))
    with imports.uncollected():
        import langchain_core

        installed = importlib.metadata.distribution("langchain-core")
        own_file = Path(str(installed.locate_file("langchain_core/__init__.py")))
        genuine = own_file.exists() and own_file.samefile(langchain_core.__file__)
        _say({"lc_version": installed.version, "genuine": genuine})
        run = pkgutil.resolve_name(experiment)
    _say(run(**arguments))
    os._exit(0)  # Unloading LangChain takes a while and shows nothing.


if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[2]))  # The `harness` that started us.
    _main(Path(sys.argv[1]))
