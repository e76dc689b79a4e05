"""gatepost on Temporal: the workflow, its activities, the worker, the client and the history readers."""
