# Windows by plan, weighted routes, separate buckets per account, batch jobs, and credits shown in each body.
listen: ${METERGATE_LISTEN:-127.0.0.1:8080}
admin: { listen: "${METERGATE_ADMIN_LISTEN:-127.0.0.1:9090}", token: "${METERGATE_ADMIN_TOKEN:-}" }
database: { url: "${DATABASE_URL:-sqlite://metergate.db}" }
redis: { url: "${REDIS_URL:-}" }
upstreams:
  default: { url: "${UPSTREAM_URL:-http://127.0.0.1:3000}" }
  logos: { url: "${LOGO_URL:-http://127.0.0.1:3001}" }

buckets:
  core: { per: token, kind: window, limit: 30/min }
  batch: { per: account, kind: window, limit: 1000/min }
  monitors: { per: account, kind: window, limit: 1000/min }
  logos: { per: account, kind: window, limit: 10000/month }

plans:
  free: {}
  developer: { limits: { core: 60/min } }
  pro: { limits: { core: 300/min } }
  scale: { limits: { core: 700/min } }

defaults:
  buckets: [core]

routes:
  brand: { match: GET|POST /v1/brand/retrieve, cost: 10 }
  prefetch: { match: POST /v1/utility/prefetch }
  scrape:
    match: [POST /v1/web/scrape, "GET /v1/web/scrape/{format}"]
    cost: 1
  crawl:
    match: POST /v1/web/crawl
    weight: 10
    clamp: { maxPages: { max: 500, default: 100 } }
    cost: { each: 1, reserve: maxPages, count: results }
  batch-submit:
    match: POST /v1/batch/submit
    buckets: [batch]
    weight: 50
    starts_job: batch
    cost: { each: 1, reserve: input.data.urls, count: progress.succeeded }
  batch-list: { match: GET /v1/batch/list, buckets: [batch] }
  batch:
    match:
      - GET|DELETE /v1/batch/{id}
      - GET /v1/batch/{id}/results
      - POST /v1/batch/{id}/cancel
    buckets: [batch]
    reads_job: batch
  monitors:
    match: [ANY /v1/monitors, "ANY /v1/monitors/{*rest}"]
    buckets: [monitors]
  logo:
    match: GET /logo/{domain}
    upstream: logos
    buckets: [logos]
    auth: ["query:key"]  # for tokens made with `--routes logo`, which are safe to put in a page

jobs:
  batch:
    id: id
    poll: /v1/batch/{id}
    state: status
    done: [completed]
    failed: [failed, cancelled]
    deadline: 24h

wire:
  auth: [bearer]
  headers: { credits_charged: X-Credits-Used, credits_remaining: null }
  error:
    message: <message>
    error_code: <code>
    key_metadata: &metadata
      credits_consumed: <credits_charged>
      credits_remaining: <credits_remaining>
  errors:
    rate_limited: { code: RATE_LIMITED, message: Rate limit exceeded }
    unauthorized: { code: UNAUTHORIZED }
    insufficient_credits: { code: USAGE_EXCEEDED }
    forbidden: { code: FORBIDDEN }
  success_fields:
    key_metadata: *metadata
