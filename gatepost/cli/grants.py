"""The commands for standing approvals."""


def grant() -> None:
    """Make a standing approval."""


def grants() -> None:
    """List standing approvals."""


def revoke() -> None:
    """End a standing approval."""
