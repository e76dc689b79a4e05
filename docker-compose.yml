# Temporal on PostgreSQL, its UI, and this app's worker and inbox. See docs/servers.md.
name: gatepost

x-admin: &admin
  image: temporalio/admin-tools:1.30.1
  entrypoint: ["/bin/sh"]
  volumes: ["./docker:/setup:ro"]
  restart: on-failure:5

x-probe: &probe
  interval: 5s
  timeout: 5s
  retries: 12
  start_period: 30s

# A setting with no value in this file is passed on from .env, if it is there.
x-settings: &settings
  TEMPORAL_ADDRESS: temporal:7233
  GATEPOST_URL: ${GATEPOST_URL:-http://localhost:8000}
  GATEPOST_TASK_QUEUE:
  GATEPOST_DATA_CONVERTER:
  GATEPOST_PAYLOAD_STORE:  # A directory must be under /data.
  GATEPOST_MAX_POLLS:
  GATEPOST_LOG_FORMAT:
  GATEPOST_LOG_LEVEL:
  GATEPOST_WEBHOOK_HOSTS:
  GATEPOST_SLACK_BOT_TOKEN:
  GATEPOST_SLACK_CHANNEL:
  GATEPOST_SLACK_MAPPING:  # The file must be under /data.
  GATEPOST_SLACK_API_URL:

services:
  postgres:
    image: postgres:16.10-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: &password ${POSTGRES_PASSWORD:-temporal}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *probe
      # Over TCP: while the image initialises, a temporary server already answers on the Unix socket.
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "temporal"]

  schema:
    <<: *admin
    command: ["/setup/schema.sh"]
    environment:
      SQL_PASSWORD: *password
    depends_on:
      postgres: {condition: service_healthy}

  temporal:
    image: temporalio/server:1.30.1
    restart: unless-stopped
    environment:
      DB: postgres12  # The name of Temporal's driver for PostgreSQL 12 and later.
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: *password
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/config/dynamicconfig/gatepost.yaml
    volumes: ["./docker/dynamic-config.yaml:/etc/temporal/config/dynamicconfig/gatepost.yaml:ro"]
    ports: ["127.0.0.1:7233:7233"]
    healthcheck:
      <<: *probe
      test: ["CMD", "nc", "-z", "127.0.0.1", "7233"]
    depends_on:
      schema: {condition: service_completed_successfully}

  namespace:
    <<: *admin
    command: ["/setup/namespace.sh"]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_NAMESPACE: default
      RETENTION: 87672h  # Ten years. A run's history is its audit trail, and goes when this runs out.
    depends_on:
      temporal: {condition: service_healthy}

  ui:
    image: temporalio/ui:2.34.0
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports: ["127.0.0.1:8233:8080"]
    healthcheck:
      <<: *probe
      test: ["CMD", "wget", "-q", "-O", "/dev/null", "http://127.0.0.1:8080/"]
    depends_on:
      temporal: {condition: service_healthy}

  worker:
    build: .
    restart: unless-stopped
    init: true
    stop_grace_period: 1m  # The worker finishes its running steps on SIGTERM.
    environment:
      <<: *settings
      GATEPOST_ROLLOVER_EVENTS:
      GATEPOST_INDEX_INBOX:
      GATEPOST_TRUSTED_KEYS:  # A path in the container.
      GATEPOST_WEBHOOK_SECRET:
      GATEPOST_WEBHOOK_URL:
      GATEPOST_WEBHOOK_KINDS:
      GATEPOST_NOTIFY_URLS:
      GATEPOST_MODEL:
      GATEPOST_MODEL_URL:
      GATEPOST_MODEL_KEY:
    volumes: ["app:/data"]
    healthcheck:
      <<: *probe
      interval: 30s
      timeout: 15s
      retries: 3
      test: ["CMD", "python", "docker/worker_health.py"]
    depends_on:
      namespace: {condition: service_completed_successfully}

  # The inbox, REST, A2A and /mcp.
  # Other containers can reach it, so it refuses to start until there is a token or an identity provider:
  #   docker compose build server
  #   docker compose run --rm --no-deps -T server gatepost token ana --scope start,review,audit --print >> .env
  server:
    build: .
    command: ["gatepost", "serve", "--host", "0.0.0.0"]
    restart: unless-stopped
    init: true
    stop_grace_period: 20s
    environment:
      <<: *settings
      GATEPOST_TEMPORAL_UI: http://localhost:8233
      GATEPOST_TOKENS:
      GATEPOST_SECRET_KEY:
      GATEPOST_SIGNING_KEY:  # Mount it in this service alone: the worker shares /data.
      GATEPOST_OIDC_ISSUER:
      GATEPOST_OIDC_CLIENT_ID:
      GATEPOST_OIDC_CLIENT_SECRET:
      GATEPOST_OIDC_AUDIENCE:
      GATEPOST_OIDC_SCOPE:
      GATEPOST_OIDC_NAME_CLAIM:
      GATEPOST_OIDC_GROUPS_CLAIM:
      GATEPOST_OIDC_STARTERS:
      GATEPOST_OIDC_REVIEWERS:
      GATEPOST_OIDC_AUDITORS:
      GATEPOST_SESSION_HOURS:
      GATEPOST_MAX_BODY_BYTES:
      GATEPOST_REQUESTS_PER_MINUTE:
      GATEPOST_MAX_STREAMS:
      GATEPOST_MAX_STREAMS_PER_CALLER:
      GATEPOST_MCP_HOLD:
      GATEPOST_SLACK_APP_TOKEN:
      GATEPOST_SLACK_SIGNING_SECRET:
    volumes: ["app:/data"]
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      <<: *probe
      test: ["CMD", "python", "-c", "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/readyz')"]
    depends_on:
      namespace: {condition: service_completed_successfully}

volumes:
  app:
  postgres:
