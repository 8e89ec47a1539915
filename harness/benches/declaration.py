"""A bench, as its module declares it. Each layer sees only the part that it needs."""

from collections.abc import Mapping
from dataclasses import dataclass

from harness.judge.finding import Diagnosis
from harness.model.bench import Experiment
from harness.report.parts import Presentation


@dataclass(frozen=True)
class Bench(Experiment, Diagnosis, Presentation):
    pass


Benches = Mapping[str, Bench]
