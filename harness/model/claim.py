"""A claim, as a matrix file declares it: data, with no expression to evaluate."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from harness.model.section import OneOrMore, Os, Section, fold, mistake, number_or_name

Bound = Annotated[float | str, Field(union_mode="left_to_right"), BeforeValidator(number_or_name)]
"""A number, or the name of another metric of the same rep."""
ClaimConn = Annotated[
    Literal["module", "thread_local", "per_call", "unrecorded"], BeforeValidator(fold)
]
ClaimDispatch = Annotated[Literal["pinned", "pool", "rotating", "shipped"], BeforeValidator(fold)]


class Where(Section):
    """Which reps a check looks at. A key left out allows any value."""

    bench: OneOrMore[str] = ()
    variant: OneOrMore[str] = ()
    case: OneOrMore[str] = ()
    os: OneOrMore[Os] = ()
    conn: OneOrMore[ClaimConn] = ()
    m: OneOrMore[int] = ()
    dispatch: OneOrMore[ClaimDispatch] = ()
    """`shipped` is a real engine with no dispatch forced."""

    def narrowed(self, by: "Where") -> "Where":
        return self.model_copy(update={key: value for key, value in by if value})


class Check(Section):
    """One test of one metric."""

    metric: str
    says: str = ""
    """What a passing rep shows, in words that the verdict's sentence can use."""
    where: Where = Where()
    """Keys that replace those of the claim's `where`."""
    equals: Bound | None = None
    at_least: Bound | None = None
    at_most: Bound | None = None
    reps: Literal["all", "any"] = "all"
    """How many reps must be within the bounds."""
    unrecorded: Literal["inconclusive", "skip"] = "inconclusive"
    """What to make of a valid rep that lacks the metric, as an imported one without a trace may."""
    faster_than: Where | None = None
    """The metric is a time, clearly shorter than in these reps of the same host."""
    report: Literal["rate", "range"] | None = None
    """Only measure: in how many reps the metric is above zero, or its least and greatest."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        bounded = any(bound is not None for bound in (self.equals, self.at_least, self.at_most))
        if [bounded, self.faster_than is not None, self.report is not None].count(True) != 1:
            raise mistake(
                "a check takes either bounds (`equals`, `at_least`, `at_most`), or `faster_than`, "
                "or `report`."
            )
        return self


class Claim(Section):
    wording: str
    published: str | None = None
    """The published value, if there is one."""
    gates: bool = False
    """Whether its verdict sets the exit code."""
    control: bool = False
    """It says that a control fails. If not, the experiment is at fault and not the engine."""
    where: Where = Where()
    checks: Annotated[OneOrMore[Check], Field(min_length=1, max_length=50)]
