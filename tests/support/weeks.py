"""Made-up runs with dates, for a history."""

import datetime
import json

from tests.support.runs import MadeUpRun

FIRST_MONDAY = datetime.datetime(2026, 1, 5, 3, 17, tzinfo=datetime.UTC)


def dated(run, week):
    for path in run.path.rglob("results.json"):
        record = json.loads(path.read_bytes())
        record["started"] = (FIRST_MONDAY + datetime.timedelta(weeks=week)).isoformat()
        path.write_text(json.dumps(record), encoding="utf-8")
    return run.path


def a_year(folder, oses=("windows",), cpu="A CPU"):
    """A release in week 20 makes pipes change thread, and a processor in week 40 slows them."""
    for week in range(52):
        version = "3.3.0" if week >= 20 else "3.2.1"
        for os in oses:
            place, processor = folder / f"week-{week}" / os, cpu if week >= 40 else "An old CPU"
            run = MadeUpRun(place, os, version=f"{version}.30", cpu=processor)
            wall_s = (2 if week >= 40 else 0.5) * (1 + week * 7 % 10 / 50)
            run.pool(rotates=week >= 20, wall_s=wall_s, engine=f"v{version}").serial()
            dated(run, week)
    return sorted(folder.glob("week-*"))
