"""What the workflow runs, and therefore replays. It imports `protocol` and `model`, and never a user's graph.

`driver` is the main loop. `scheduler` decides what comes next, with `node_jobs`, `action_jobs`, `asking` and `waits`.
A signal goes from `signal_parser` to `signal_handler`. A message or an event goes on to `message_handler`, and a
decision through `open_requests` to `review`, which has the rules that a policy sets, with `eligibility`, `revision`,
`reassignment` and `comments`. `grant_counter` is the workflow of an action's standing approvals.
The same history must give the same commands and events, down to their wording. So a change of behaviour goes behind
`RunState.upgrade`: see docs/changing-the-engine.md.
"""
