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

defaults:
  buckets: [create]

routes:
  search:
    match: GET|POST /v1/public/search
    clamp: { limit: { max: 20, extended: 50 } }
  hackernews-search:
    match: POST /v1/public/scrape/hackernews/search
    clamp: { limit: { max: 20, extended: 100 } }
  channel:
    match: POST /v1/public/scrape/channel
    clamp: { limit: { max: 50, extended: 1000 }, deep: { only: extended } }
  mentions:
    match: POST /v1/public/scrape/mentions
    clamp: { limit: { max: 100, extended: 5000 } }
  social:
    match:
      - POST /v1/public/scrape/social/mentions
      - POST /v1/public/scrape/social/engagement
      - POST /v1/public/scrape/x/profile
    clamp: { limit: { max: 100, extended: 1000 } }
  linkedin-employees:
    match: POST /v1/public/scrape/linkedin/employees
    clamp: { limit: { max: 25, extended: 50 } }
    timeout: 6m
  linkedin-posts:
    match: POST /v1/public/scrape/linkedin/person-posts
    clamp: { limit: { max: 50, extended: 200 } }
  research:
    match: [POST /v1/public/scrape/research, POST /v1/public/scrape/company]
    timeout: 10m
  ads:
    match: POST /v1/public/scrape/ads
    timeout: 8m
  scrape:
    match: POST /v1/public/scrape/{*kind}
  webhook-replay:
    match: POST /v1/public/webhooks/deliveries/{id}/replay

  job:
    match: GET /v1/public/jobs/{id}
    buckets: [poll]
  webhooks:
    match:
      - ANY /v1/public/webhooks
      - ANY /v1/public/webhooks/{*rest}
    buckets: [poll]
  account-reads:
    match: [GET /v1/public/balance, GET /v1/public/usage, GET /v1/public/requests]
    buckets: [poll]
