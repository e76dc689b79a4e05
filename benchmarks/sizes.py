"""What Temporal stores for a run."""


async def executions(temporal, run_id):
    """The description of each execution of a run, from the first through all its rollovers."""
    latest = await temporal.get_workflow_handle(run_id).describe()
    execution_id, found = latest.run_id, []
    while execution_id:
        handle = temporal.get_workflow_handle(run_id, run_id=execution_id)
        found.append(await handle.describe())
        started = await anext(handle.fetch_history_events(page_size=1))
        execution_id = started.workflow_execution_started_event_attributes.continued_execution_run_id
    return found[::-1]


async def history_bytes(temporal, run_id):
    """The server's own count."""
    return sum(each.raw_info.history_size_bytes for each in await executions(temporal, run_id))
