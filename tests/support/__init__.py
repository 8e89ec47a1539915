"""Parts that several tests share."""

from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"

needs_shared = pytest.mark.skipif(
    not (SHARED / "recorded").is_dir(),
    reason="the recorded runs and engine transcripts (../shared) are not here",
)
