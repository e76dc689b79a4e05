# Temporal on PostgreSQL, its UI, and this app's worker. See docs/servers.md.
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
      TEMPORAL_ADDRESS: temporal:7233
    healthcheck:
      <<: *probe
      interval: 30s
      timeout: 15s
      retries: 3
      test: ["CMD", "python", "docker/worker_health.py"]
    depends_on:
      namespace: {condition: service_completed_successfully}

volumes:
  postgres:
