"""Documents that each need a SQLite write and a wait, over M warm pipes or M LangChain threads."""

import dataclasses

from harness.benches.concurrent_processing import diagnosis, experiment

BENCH = dataclasses.replace(experiment.BENCH, diagnose=diagnosis.diagnose)
