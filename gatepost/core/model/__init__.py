"""The values that users and the wire see. It imports nothing else of gatepost.

A policy's fields are in `policy`, the signals in `signals`, the kinds of audit event in `events`, and the stated
limits in `limits`. `request` has a request's state table, and `request_kind` how a question differs from an approval.
`places` says who reviews which stage, `feasibility` if they are enough, and `tightening` what an edit does to a policy.
The workflow calls much of this, so the wording of what it calls replays: see `engine`.
"""
