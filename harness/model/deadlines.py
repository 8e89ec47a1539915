"""How long we wait for each condition."""

from typing import Annotated

from pydantic import Field

from harness.model.section import Section

Seconds = Annotated[float, Field(gt=0, le=86_400)]


class Deadlines(Section):
    """In seconds. Past one, the attempt is `invalid`."""

    first_start: Seconds = 900
    """For an engine's first start, which installs Python packages."""
    start: Seconds = 60
    """For any later start, and for LangChain to be imported."""
    pipe: Seconds = 120
    """For one pipe to start."""
    document: Seconds = 60
    """For one document."""
    markers: Seconds = 15
    """For the last marker, after the last document."""
    langchain: Seconds = 300
    """For one LangChain experiment."""
