"""Keeps one Slack message for a request in each of its channels. `server/slack` takes the clicks.

`listener` decides what a channel should show, from the request's `trail`, and `channel` finds and writes messages
through `api`, with `hints` to save searches. `message` puts one together from the `subject` that is approved and its
`status`, and `replies` words its thread, all from `blocks`. `settings` and `mapping` are what the operator writes.
Importing it needs no extra.
"""
