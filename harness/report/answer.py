"""The opening of every report: what was tested, the answer in five sentences, and what to do."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from harness import text
from harness.judge import faults, finding
from harness.judge.claims import Ruling
from harness.judge.diff import Row
from harness.judge.reps import JudgedRun, Label, Subject
from harness.judge.summary import Summary
from harness.report import comparisons, names
from harness.report.parts import Headline, presentations

_MOST_SENTENCES = 5
_MOST_ADVICE = 3
_GAPS = {"inconclusive": "too little evidence", "no_data": "no result"}
_TALLY = 20
"""The tally's rank. What comes before it is never left out."""


def question(summary: Summary) -> str:
    if _is_about_nodes(summary):
        return "Does the node survive RocketRide's threads?"
    titles = {rep.bench.title if rep.bench else "" for run in summary.runs for rep in run.reps}
    if len(titles) == 1 and all(titles) and not any(ruling.reps for ruling in summary.rulings):
        return text.sentence(titles.pop()).removesuffix(".")
    return "Do the published results of the RocketRide pipeline engine against LangChain hold?"


def sentences(summary: Summary) -> list[str]:
    """What was tested, and then the answer."""
    of_benches = [h for bench in presentations(summary) for h in bench.headlines(summary)]
    told = {name for headline in of_benches for name in headline.covers}
    urgent = {name for each in of_benches if each.rank <= _TALLY for name in each.covers}
    own = (_failed_gates(summary, urgent), _baseline(summary), _gaps(summary), _tally(summary))
    every = [*of_benches, *(each for part in own for each in part), *_differences(summary, told)]
    answer: list[str] = []
    for headline in sorted(every, key=lambda headline: headline.rank):
        words = list(filter(None, [headline.text, headline.follow_up]))
        if len(answer) + len(words) <= _MOST_SENTENCES:
            answer += words
    return [_tested(summary), *(answer or [_otherwise(summary)])]


def advice(summary: Summary) -> list[str]:
    featured = names.featured(summary)
    rulings = [each for each in summary.rulings if each.claim.gates or each.subject in featured]
    rulings.sort(key=lambda ruling: not ruling.claim.gates)
    causes = [cause for ruling in rulings for cause in summary.causes(ruling)]
    causes += [each for each in summary.findings if each.kind.fault]
    by_kind = {each.kind: each.advice for each in reversed(causes) if each.advice}
    in_order = dict.fromkeys(by_kind[each.kind] for each in causes if each.advice)
    return list(in_order)[:_MOST_ADVICE]


def is_stand_in(summary: Summary) -> bool:
    """Whether all the engines of our own runs are the bundled reference engine."""
    subjects = [subject for subject in _ran(summary) if subject.run.sets_exit_code]
    return bool(subjects) and all(subject.setup.reference for subject in subjects)


def _ran(summary: Summary) -> list[Subject]:
    """Those whose engine gave a result: a valid rep, or a failure in an invalid one."""
    failed = {r.subject for r in summary.rulings if any(rep.trial.engine for rep in r.failures)}
    subjects = (subject for run in summary.runs for subject in run.subjects)
    return [s for s in subjects if s in failed or any(rep.valid for rep in s.engine_reps)]


def _is_about_nodes(summary: Summary) -> bool:
    return {ruling.claim.group for ruling in summary.rulings if ruling.reps} == {"node"}


def _tested(summary: Summary) -> str:
    subjects = _ran(summary)
    products = text.listed(map(_product, sorted(subjects, key=lambda s: bool(s.setup.reference))))
    valid = [rep for run in summary.runs for rep in run.reps if rep.valid]
    peers = (r for r in valid if not r.trial.engine and r.bench and "engine" in r.bench.axes)
    versions = text.listed(sorted(filter(None, (rep.series.setup.langchain for rep in peers))))
    what = " against ".join(filter(None, [products, versions and f"LangChain {versions}"]))
    machines = text.listed((_machine(run, summary) for run in summary.runs), 4)
    if not what:
        return (
            f"This ran on {machines}, with no engine."
            if valid
            else f"No test finished on {machines}."
        )
    if all(rep.imported for run in summary.runs for rep in run.reps):
        return f"This judges runs of RocketRide's own test scripts: {what} on {machines}."
    return f"This tests {what} on {machines}."


def _product(subject: Subject) -> str:
    if subject.setup.reference:
        return "rrmatrix's bundled stand-in engine (not RocketRide)"
    built = " built from source" if Label.SOURCE_BUILD in subject.labels else ""
    return names.product(subject) + built


def _machine(run: JudgedRun, summary: Summary) -> str:
    facts = ["Wine is not Windows, so its times are left out"] if run.wine else []
    for host in run.hosts[:1]:
        # Windows may name a processor only by its family and stepping.
        is_named = host.cpu and "Stepping" not in host.cpu
        facts += [str(host.cpu)] if is_named else [f"{host.cores} cores"] if host.cores else []
    facts += [f"{date.day} {date:%B %Y}" for date in run.dates[:1]]
    name = names.machine(run, summary)
    opening = f"{name[:-1]}, " if name.endswith(")") else f"{name} ("
    return f"{opening}{', '.join(facts)})" if facts else name


def _failed_gates(summary: Summary, told: set[str]) -> Iterator[Headline]:
    failed = [
        ruling
        for ruling in summary.rulings
        if ruling.claim.gates and ruling.verdict == "not_reproduced" and ruling.id not in told
    ]
    if failed:
        first = [ruling for ruling in failed if ruling.id == failed[0].id]
        where = names.place((ruling.subject for ruling in first), summary)
        words = f"The claim {names.quoted(first[0].claim.wording)} failed on {where}"
        if others := len({ruling.id for ruling in failed}) - 1:
            words += f", and {text.count(others, 'other claim')} failed too"
        yield Headline(f"{words}.", 10)


def _baseline(summary: Summary) -> Iterator[Headline]:
    if not (baseline := summary.baseline):
        return
    if changes := baseline.changes:
        which = text.listed((names.quoted(each.after.claim.wording) for each in changes), 2)
        words = f"{text.count(len(changes), 'verdict')} changed against the baseline, for {which}"
    elif baseline.compared:
        words = f"No verdict changed against the baseline, of the {baseline.compared} compared"
    else:
        words = "Nothing could be compared with the baseline"
    if summary.fail_on_change and baseline.gaps and (baseline.changes or baseline.compared):
        words += f"; but {'; '.join(comparisons.baseline_gaps(baseline)[:2])}"
    if unpaired := comparisons.unpaired(baseline):
        words += f"; there was no counterpart for {text.listed(unpaired, 4)}"
    yield Headline(f"{words}.", 11)


def _gaps(summary: Summary) -> Iterator[Headline]:
    """All that is wrong with the evidence, in one sentence."""
    runs = summary.runs
    clauses = [f"no run arrived for {text.listed(summary.absent, 12)}"] if summary.absent else []
    causes = (str(rep.series.unavailable) for run in runs for rep in run.reps if rep.unavailable)
    clauses += [cause.split(". ")[0].rstrip(".") for cause in dict.fromkeys(causes)][:2]
    if lost := sum(len(faults.lost_attempts(run)) for run in runs):
        were = "was" if lost == 1 else "were"
        clauses.append(f"{text.count(lost, 'attempt')} {were} lost when the engine died or hung")
    if retried := sum(len(faults.other_retries(run)) for run in runs):
        clauses.append(f"{text.count(retried, 'attempt')} left too little evidence to count")
    if others := sum(len(run.other_setups) for run in runs):
        attempts = text.count(others, "earlier attempt")
        clauses.append(f"this leaves out {attempts} with other settings or versions")
    stops = (series.stop for run in runs for series in run.run.series)
    if short := sum(bool(stop and stop.why == "budget") for stop in stops):
        clauses.append(f"the time budget ran out with {text.count(short, 'test')} unfinished")
    if any(run.run.lacks_files for run in runs):
        clauses.append("some of the run's files are missing or damaged")
    if any(each.kind is finding.COPIES for each in summary.findings):
        clauses.append("some results are copies of others, and prove nothing more")
    if any(run.run.has("merged") for run in runs):
        clauses.append("several folders that tested one engine were merged")
    lacking = [
        ruling.claim.wording
        for ruling in summary.rulings
        if ruling.claim.gates and ruling.lacks_evidence and ruling.verdict != "not_reproduced"
        if not _topic(ruling, summary)
    ]
    if lacking and not summary.gaps:
        clauses.append(f"evidence is missing for {text.listed(map(names.quoted, lacking), 2)}")
    if clauses:
        yield Headline(text.sentence("; ".join(clauses)), 12)


def _topic(ruling: Ruling, summary: Summary) -> str:
    """The plain name of the published result that a ruling is about, if it is about one."""
    bench = summary.rules.benches.get(ruling.id)
    is_shipped = bench and ruling.claim.group == "published" and summary.is_shipped(ruling.id)
    return bench.title if bench and is_shipped and ruling.reps else ""


def _tally(summary: Summary) -> Iterator[Headline]:
    featured = names.featured(summary)
    rulings = [
        each for each in summary.rulings if each.subject in featured and _topic(each, summary)
    ]
    # A result that needs no engine says nothing of an engine on which no other was run.
    tested = {each.subject for each in rulings if any(rep.trial.engine for rep in each.reps)}
    published = [each for each in rulings if each.subject in tested and summary.is_published(each)]
    others = [r for r in rulings if r not in published and any(rep.trial.engine for rep in r.reps)]
    clauses = [_counts(published, summary, featured)] if published else []
    if held := [ruling for ruling in others if ruling.verdict == "reproduced"]:
        caveat = "in a test that is not the published one"
        if held[0].subject.setup.reference:
            caveat = f"on {names.STAND_IN}, which says nothing of RocketRide"
        clauses.append(f"{_topics(held, summary, featured)} held {caveat}")
    every = [*published, *others]
    if failed := [ruling for ruling in every if ruling.verdict == "not_reproduced"]:
        clauses.append(f"{_topics(failed, summary, featured)} failed")
    gaps = [
        f"{words} for {_topics(own, summary, featured)}"
        for verdict, words in _GAPS.items()
        if (own := [ruling for ruling in every if ruling.verdict == verdict])
    ]
    if gaps:
        start = "none was contradicted, but " if clauses and not failed else ""
        clauses.append(f"{start}there is {', and '.join(gaps)}")
    if clauses:
        yield Headline(text.sentence("; ".join(clauses)), _TALLY)


def _counts(rulings: Sequence[Ruling], summary: Summary, featured: Sequence[Subject]) -> str:
    """`4 of 5 published results reproduced on macOS, and 3 of 5 on Windows`"""
    alike = defaultdict(list)
    for subject in dict.fromkeys(ruling.subject for ruling in rulings):
        verdicts = [ruling.verdict for ruling in rulings if ruling.subject is subject]
        alike[verdicts.count("reproduced"), len(verdicts)].append(subject)
    parts: list[str] = []
    for (held, total), subjects in list(alike.items())[:4]:
        of = str(total) if parts else f"{text.count(total, 'published result')} reproduced"
        parts.append(f"{held} of {of} on {names.place(subjects, summary, featured)}")
    return ", and ".join(parts)


def _topics(rulings: Sequence[Ruling], summary: Summary, featured: Sequence[Subject]) -> str:
    """Each topic, and where, unless that is everywhere that it was tested."""
    topics = []
    for name in dict.fromkeys(ruling.id for ruling in rulings):
        own = [ruling for ruling in rulings if ruling.id == name]
        tested = [r for r in summary.rulings if r.id == name and r.reps and r.subject in featured]
        where = names.place((ruling.subject for ruling in own), summary, featured)
        topic = _topic(own[0], summary)
        is_everywhere = len(own) == len(tested)
        topics.append(
            topic if is_everywhere and own[0].verdict != "inconclusive" else f"{topic} on {where}"
        )
    return text.listed(sorted(topics, key=lambda topic: " on " in topic))


def _differences(summary: Summary, told: set[str]) -> Iterator[Headline]:
    rows = [row for row in summary.diff if len(row.rulings) > 1]
    differing = [row for row in rows if row.state == "diverge" or row.verdicts_differ]
    if untold := [row for row in differing if row.id not in told]:
        row = untold[0]
        held, failed = (
            names.place((each.subject for each in row.rulings if each.verdict == verdict), summary)
            for verdict in ("reproduced", "not_reproduced")
        )
        how = f"holds on {held} but not on {failed}" if held and failed else "came out differently"
        words = f"The claim {names.quoted(row.rulings[0].claim.wording)} {how}"
        if row.state != "diverge":
            words += ", though they did not do the same work"
        if untold[1:]:
            words += f", and {len(untold) - 1} more differ too"
        yield Headline(f"{words}.", 25)
    if differing:
        yield from _cause([row for row in differing if row.state == "diverge"])
    elif agreeing := [row for row in rows if row.state == "agree"]:
        verdicts = f"on the {text.count(len(agreeing), 'verdict')} that can be compared"
        found = [each for row in agreeing for each in row.differences if each.bears]
        if {each.axis for each in found} - {"OS"}:
            yield Headline(
                f"The tests differ in {names.versions(found)}, and agree {verdicts}.", 25
            )
        else:
            yield Headline(f"They agree {verdicts}.", 55)
    elif rows or len(summary.runs) > 1:
        cause = "no work in common that gave a verdict" if rows else "no engine in common"
        sides = "runs" if len(summary.runs) > 1 else "tests"
        yield Headline(f"The {sides} have {cause}, so nothing is compared between them.", 25)


def _cause(diverging: Sequence[Row]) -> Iterator[Headline]:
    """Other sentences say on which OS a claim fails, so the OS alone needs no more words."""
    clear = [each for row in diverging for each in row.differences if each.axis in row.about]
    # Times differ between machines anyway, so their causes are left to the claim's own account.
    unclear = [
        row
        for row in diverging
        if not (row.about or row.rulings[0].is_timing) and any(d.bears for d in row.differences)
    ]
    clauses = []
    if {each.axis for each in clear} - {"OS"}:
        clauses.append(f"the verdict changes with {names.versions(clear)}")
    if unclear:
        differ = names.versions(each for each in unclear[0].differences if each.bears)
        claim = names.quoted(unclear[0].rulings[0].claim.wording)
        clauses.append(f"for {claim} the cause can't be assigned, as the tests differ in {differ}")
    if clauses:
        yield Headline(text.sentence("; ".join(clauses)), 26)


def _otherwise(summary: Summary) -> str:
    verdicts = [ruling.verdict for ruling in summary.rulings if ruling.reps]
    if not verdicts:
        return "No claim applies to the work that was run."
    return f"{verdicts.count('reproduced')} of {text.count(len(verdicts), 'claim')} held."
