"""Judge run folders in this process, and return what summary.json would hold."""

import dataclasses

from harness.judge.summary import summarise
from harness.model.run import Run
from harness.report import data
from harness.runner.reporting import judging_rules
from harness.store.load import load_runs


def summary_of(*runs, claims=None, baseline=None, published=None, **options):
    """By default, by the runs' own claims."""

    def load(*sources):
        if all(isinstance(source, Run) for source in sources):
            return sources
        return load_runs([getattr(source, "path", source) for source in sources if source])

    rules = dataclasses.replace(judging_rules(None), claims=claims)
    others = {"baseline": load(baseline), "published": load(published)}
    return summarise(load(*runs), rules, **others, **options)


def judged(*runs, **options):
    return data.document(summary_of(*runs, **options))


def ruling(summary, claim, **wanted):
    (found,) = [
        each for each in summary["claims"] if ({"id": claim} | wanted).items() <= each.items()
    ]
    return found


def reps(summary, **wanted):
    return [rep for rep in summary["reps"] if wanted.items() <= rep.items()]
