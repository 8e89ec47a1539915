"""Where the files that ship with rrmatrix lie, in a checkout and in a wheel."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
ROOT = _PACKAGE / "_shipped" if (_PACKAGE / "_shipped").is_dir() else _PACKAGE.parent

MATRIX = ROOT / "matrix.yaml"
NODE = ROOT / "nodes" / "workload"
AUDITOR = ROOT / "nodes" / "auditor"
DISPATCHER = ROOT / "nodes" / "dispatcher"
TEMPLATES = ROOT / "templates"
SAMPLES = _PACKAGE / "benches" / "samples"
