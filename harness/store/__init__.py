"""Run folders, ours and the earlier harness's."""
