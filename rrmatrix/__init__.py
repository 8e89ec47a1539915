"""The public Python API of rrmatrix. docs/python-api.md is its manual."""

from harness import __version__
from harness.api import Claim, Plan, Summary, audit, plan, report, run
from harness.benches.declaration import Bench
from harness.drive import langchain
from harness.drive.pipes import Pipes, open_pipes
from harness.drive.rig import Rig
from harness.errors import BadInput, Error, Exit, Fault
from harness.judge.finding import Finding, Kind
from harness.model.bench import Metric, Settings, Variant
from harness.model.evidence import Evidence
from harness.model.section import Docs, OneOrMore
from harness.model.trial import Cell, Trial
from harness.report.parts import Chart, Headline, Line, Section, Table

__all__ = [
    "BadInput",
    "Bench",
    "Cell",
    "Chart",
    "Claim",
    "Docs",
    "Error",
    "Evidence",
    "Exit",
    "Fault",
    "Finding",
    "Headline",
    "Kind",
    "Line",
    "Metric",
    "OneOrMore",
    "Pipes",
    "Plan",
    "Rig",
    "Section",
    "Settings",
    "Summary",
    "Table",
    "Trial",
    "Variant",
    "__version__",
    "audit",
    "langchain",
    "open_pipes",
    "plan",
    "report",
    "run",
]
