# The app's worker, and with another command its HTTP server. It holds no Temporal server: TEMPORAL_ADDRESS names one.
FROM python:3.13.7-slim-bookworm

ENV PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1 TEMPORAL_ADDRESS=temporal:7233 GATEPOST_LEDGER=/data/ledger.db

# The library first, so that a change to a graph does not install it again.
COPY pyproject.toml constraints.txt README.md /src/
COPY gatepost /src/gatepost
RUN pip install --no-cache-dir --constraint /src/constraints.txt "/src[a2a,mcp,models,notify,server,signing,slack,webhooks]" \
    && useradd --uid 10001 --create-home worker \
    && install --directory --owner worker /data

WORKDIR /app
COPY docker/worker_health.py docker/
COPY activities activities
COPY workflows workflows
COPY worker.py ./

USER 10001
CMD ["python", "worker.py"]
