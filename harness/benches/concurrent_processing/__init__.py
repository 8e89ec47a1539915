"""Documents that each need a SQLite write and a wait, over M warm pipes or M LangChain threads."""

import dataclasses

from harness.benches.concurrent_processing import affinity, experiment, sampler, speed, threads

BENCH = dataclasses.replace(
    experiment.BENCH,
    metrics={**experiment.BENCH.metrics, **sampler.METRICS},
    diagnose=lambda run, runs: [*affinity.diagnose(run, runs), *speed.diagnose(run)],
    sections=lambda summary: [*threads.sections(summary), *speed.sections(summary)],
    headlines=lambda summary: [*threads.headlines(summary), *speed.headlines(summary)],
)
