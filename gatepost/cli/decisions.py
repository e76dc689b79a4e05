"""The report of decisions."""


def decisions() -> None:
    """List settled requests."""
