"""Judge run folders in this process, and return what summary.json would hold."""

import json

from harness.judge.summary import summarise
from harness.report import data
from harness.store.load import load_runs
from tests.support.runs import CLAIMS


def judged(*runs, claims=CLAIMS, baseline=None):
    def load(sources):
        return load_runs([getattr(source, "path", source) for source in sources])

    summary = summarise(load(runs), claims, baseline=load([baseline] if baseline else []))
    return json.loads(json.dumps(data.document(summary)))


def ruling(summary, claim, **wanted):
    (found,) = [
        each for each in summary["claims"] if ({"id": claim} | wanted).items() <= each.items()
    ]
    return found


def reps(summary, **wanted):
    return [rep for rep in summary["reps"] if wanted.items() <= rep.items()]
