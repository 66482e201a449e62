# Two replicas that share Redis and PostgreSQL, in front of the sample backend.
#
#   docker compose up --build --detach
#   docker compose exec gateway-1 metergate account create acme
#   docker compose exec gateway-1 metergate token create acme
#   docker compose exec gateway-1 metergate account portal-link acme
#   curl -i -H "Authorization: Bearer SECRET" "http://127.0.0.1:8080/v1/search?q=rust&limit=500"
#
# Set METERGATE_ADMIN_TOKEN, here or in .env, to switch on the admin API and console.
name: metergate

x-metergate: &metergate
  build: .
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-gateway: &gateway
  <<: *metergate
  environment:
    DATABASE_URL: postgres://metergate:${POSTGRES_PASSWORD:-metergate}@postgres/metergate
    REDIS_URL: redis://redis:6379
    UPSTREAM_URL: ${UPSTREAM_URL:-http://backend:3000}
    METERGATE_ADMIN_TOKEN: ${METERGATE_ADMIN_TOKEN:-}
    METERGATE_PORTAL_LISTEN: 0.0.0.0:8081
    PORTAL_URL: ${PORTAL_URL:-http://127.0.0.1:8082}
    API_URL: ${API_URL:-http://127.0.0.1:8080}
  # The folder, not the file: an editor that saves by renaming would leave a mounted file stale.
  volumes: ["./config:/etc/metergate:ro"]
  networks: [default, stores]
  # Longer than the longest route timeout, so that requests in flight can finish and settle.
  stop_grace_period: 130s
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_healthy }
    backend: { condition: service_started }

services:
  gateway-1:
    <<: *gateway
    ports: ["8080:8080", "8082:8081", "127.0.0.1:9090:9090"]

  gateway-2:
    <<: *gateway
    ports: ["8081:8080", "8083:8081", "127.0.0.1:9091:9090"]

  backend:
    <<: *metergate
    command: [demo, --backend-only, "0.0.0.0:3000"]
    init: true
    # The image's check asks a gateway's admin port.
    healthcheck: { disable: true }

  redis:
    image: docker.io/library/redis:8-alpine
    # It holds nothing that cannot be rebuilt, so it needs no disk.
    command: [redis-server, --save, "", --appendonly, "no"]
    restart: unless-stopped
    networks: [stores]
    healthcheck: { test: [CMD, redis-cli, ping], interval: 2s, retries: 30 }

  postgres:
    image: docker.io/library/postgres:17-alpine
    environment:
      POSTGRES_USER: metergate
      # It goes into a URL above, so use letters and digits.
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-metergate}
    volumes: ["postgres:/var/lib/postgresql/data"]
    restart: unless-stopped
    networks: [stores]
    # Over TCP, because the server that sets up a new database listens on its socket only.
    healthcheck: { test: [CMD, pg_isready, --host=127.0.0.1, --username=metergate], interval: 2s, retries: 30 }

  prometheus:
    image: docker.io/prom/prometheus:v3.5.0
    volumes: ["./config/monitoring:/etc/prometheus:ro", "prometheus:/prometheus"]
    ports: ["127.0.0.1:9092:9090"]
    restart: unless-stopped

  grafana:
    image: docker.io/grafana/grafana:12.1.0
    # Read-only and without accounts, so there is no default password to change.
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/metergate.json
    volumes: ["./config/monitoring/grafana:/etc/grafana/provisioning:ro"]
    ports: ["127.0.0.1:9093:3000"]
    restart: unless-stopped

networks:
  stores: { internal: true }

volumes:
  postgres:
  prometheus:
