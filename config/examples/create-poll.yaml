# Two independent per-token windows, one for creating work and one for polling it, and ceilings on each call.
listen: ${METERGATE_LISTEN:-127.0.0.1:8080}
admin: { listen: "${METERGATE_ADMIN_LISTEN:-127.0.0.1:9090}", token: "${METERGATE_ADMIN_TOKEN:-}" }
database: { url: "${DATABASE_URL:-sqlite://metergate.db}" }
redis: { url: "${REDIS_URL:-}" }
upstreams:
  default: { url: "${UPSTREAM_URL:-http://127.0.0.1:3000}" }

buckets:
  create: { per: token, kind: window, limit: 60/min }
  poll: { per: token, kind: window, limit: 60/min }

# A submit may have a `webhookUrl`, which is told when its job ends. Match the other fields to your backend's.
jobs:
  scrape:
    id: jobId
    poll: /v1/public/jobs/{id}
    state: status
    done: [completed]
    failed: [failed]
    webhook: webhookUrl

defaults:
  buckets: [create]

routes:
  search:
    match: GET|POST /v1/public/search
    clamp: { limit: { max: 20, extended: 50 } }
  hackernews-search:
    match: POST /v1/public/scrape/hackernews/search
    clamp: { limit: { max: 20, extended: 100 } }
    starts_job: scrape
  channel:
    match: POST /v1/public/scrape/channel
    clamp: { limit: { max: 50, extended: 1000 }, deep: { only: extended } }
    starts_job: scrape
  mentions:
    match: POST /v1/public/scrape/mentions
    clamp: { limit: { max: 100, extended: 5000 } }
    starts_job: scrape
  social:
    match:
      - POST /v1/public/scrape/social/mentions
      - POST /v1/public/scrape/social/engagement
      - POST /v1/public/scrape/x/profile
    clamp: { limit: { max: 100, extended: 1000 } }
    starts_job: scrape
  linkedin-employees:
    match: POST /v1/public/scrape/linkedin/employees
    clamp: { limit: { max: 25, extended: 50 } }
    timeout: 6m
    starts_job: scrape
  linkedin-posts:
    match: POST /v1/public/scrape/linkedin/person-posts
    clamp: { limit: { max: 50, extended: 200 } }
    starts_job: scrape
  research:
    match: [POST /v1/public/scrape/research, POST /v1/public/scrape/company]
    timeout: 10m
    starts_job: scrape
  ads:
    match: POST /v1/public/scrape/ads
    timeout: 8m
    starts_job: scrape
  scrape:
    match: POST /v1/public/scrape/{*kind}
    starts_job: scrape
  webhook-replay:
    match: POST /v1/public/webhooks/deliveries/{id}/replay
    serve: replay

  job:
    match: GET /v1/public/jobs/{id}
    reads_job: scrape
    buckets: [poll]
  webhooks:
    match:
      - GET|POST /v1/public/webhooks
      - DELETE /v1/public/webhooks/{id}
    serve: webhooks
    buckets: [poll]
  webhook-deliveries:
    match: GET /v1/public/webhooks/deliveries
    serve: deliveries
    buckets: [poll]
  account-reads:
    match: [GET /v1/public/balance, GET /v1/public/usage, GET /v1/public/requests]
    buckets: [poll]
