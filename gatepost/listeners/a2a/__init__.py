"""A run in A2A's terms. The server answers with it, and a worker pushes it, so it lies below both."""
