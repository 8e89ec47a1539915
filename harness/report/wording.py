"""The one place that turns a verdict into words, for reports, histories and the terminal."""

from harness.judge.claims import Ruling, Verdict
from harness.judge.comparison import Shift
from harness.report.parts import Entry

NOT_JUDGED = Entry("not judged", "absent")
WAIVED = Entry("waived", "absent")


def verdict_entry(
    verdict: Verdict | None, group: str | None = None, *, published: bool = False
) -> Entry:
    """`None` was not run. `group` is the claim's. Only a `published` test can be reproduced."""
    yes, no = "holds", "does not hold"
    if group == "node":
        yes, no = "passes", "fails"
    elif published:
        yes, no = "reproduced", "not reproduced"
    return {
        # That LangChain fails as it was said to is no praise.
        "reproduced": Entry(yes, "neutral" if group == "langchain" else "good"),
        "not_reproduced": Entry(no, "bad"),
        "inconclusive": Entry("inconclusive", "unsure"),
        "no_data": Entry("no data", "absent"),
        None: Entry("not run", "absent"),
    }[verdict]


def shift_entry(shift: Shift) -> Entry:
    """What became of a verdict since the baseline."""
    return {
        Shift.BROKE: Entry("broke", "bad"),
        Shift.FIXED: Entry("fixed", "good"),
        Shift.UNPROVEN: Entry("unproven", "unsure"),
    }.get(shift, Entry("changed", "neutral"))


def entry_so_far(ruling: Ruling) -> Entry:
    """Until its last rep a claim is inconclusive, which hides whether it has held up to now."""
    found = {result.outcome for result in ruling.results} - {"measured"}
    if ruling.verdict == "inconclusive" and found == {"held"}:
        return Entry("holds so far", "neutral")
    return verdict_entry(ruling.verdict, ruling.claim.group)
