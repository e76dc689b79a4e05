# The embedded server's tuning: without it, every activity step waits for the next poll of a queue.
system.enableActivityEagerExecution:
  - value: true
history.transferProcessorMaxPollRPS:
  - value: 10000
