"""What can go wrong with an engine. Each message names the cause and the mend."""


class Unavailable(Exception):
    """An engine can't be had on this machine, and trying again now won't help."""

    output = ""
    """What it printed, if it got as far as running."""


class StartFailed(Exception):
    """An engine did not come up this time. Another attempt may succeed."""
