"""Drives many runs while processes are killed and connections stall. `python -m tests.chaos --help`."""
