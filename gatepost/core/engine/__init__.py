"""What the workflow runs, and therefore replays. It imports `protocol` and `model`, and never a user's graph.

`driver` is the main loop, and `scheduler` decides what comes next, with `node_jobs`, `action_jobs` and `asking`.
A signal goes from `signal_parser` through `signal_handler` and `open_requests` to `review`, which has the rules that a
policy sets, with `eligibility`, `revision`, `reassignment` and `comments`.
The same history must give the same commands and events, down to their wording. So a change of behaviour goes behind
`RunState.upgrade`: see docs/changing-the-engine.md.
"""
