# Prepaid credits charged by outcome, token buckets per account, and capacity that all accounts share.
listen: ${METERGATE_LISTEN:-127.0.0.1:8080}
admin: { listen: "${METERGATE_ADMIN_LISTEN:-127.0.0.1:9090}", token: "${METERGATE_ADMIN_TOKEN:-}" }
portal: # on once PORTAL_URL is set
  listen: ${METERGATE_PORTAL_LISTEN:-}
  url: ${PORTAL_URL:-}
  name: Scraper API
  api_url: ${API_URL:-}
  oidc: { issuer: "${OIDC_ISSUER:-}", client_id: "${OIDC_ID:-}", client_secret: "${OIDC_SECRET:-}" }
  sign_up: ${PORTAL_SIGN_UP:-false}
database: { url: "${DATABASE_URL:-sqlite://metergate.db}" }
redis: { url: "${REDIS_URL:-}" }
upstreams:
  default: { url: "${UPSTREAM_URL:-http://127.0.0.1:3000}" }

buckets:
  account: { per: account, kind: token_bucket, limit: 120/min }
  endpoint: { per: account, kind: token_bucket, limit: unlimited, each_route: true }
  reads: { per: account, kind: token_bucket, limit: 120/min }
  budget: { per: token, kind: window, counts: credits, limit: unlimited }  # customers set it in the portal
  scrapers: { per: gateway, kind: concurrency, limit: "${SCRAPER_SLOTS:-500}" }

defaults:
  buckets: [account, endpoint, scrapers, budget]
  cost: 1
  timeout: 120s
  max_body: 64KiB

routes:
  profile: { match: POST /scrape/profile }
  post: { match: POST /scrape/post }
  posts: { match: POST /scrape/posts }
  audience: { match: POST /scrape/tiktok/audience, cost: 25 }
  # An operation needs a route of its own to get a limit of its own.
  tiktok: { match: "POST /scrape/tiktok/{*operation}" }
  instagram: { match: "POST /scrape/instagram/{*operation}" }
  balance: { match: GET /balance, buckets: [reads], serve: balance }
  usage: { match: GET /usage, buckets: [reads], serve: usage }
  requests: { match: GET /requests, buckets: [reads], serve: requests }
  quote: { match: GET /quote, buckets: [reads], serve: quote }

outcomes:
  - { body: { error: SCRAPER_SYSTEM_BUSY }, then: busy }
  - { status: 404, body: { error: [PROFILE_NOT_FOUND, POST_NOT_FOUND] }, then: charge }
  - { status: 2xx, then: charge }

prices:
  currency: USD
  minimum: 1000
  tiers:
    - { up_to: 100000, per_1000: 1.50 }
    - { up_to: 500000, per_1000: 1.00 }
    - { per_1000: 0.80 }

wire:
  auth: ["header:x-api-key"]
  headers:
    limit: X-Scraper-RateLimit-Limit
    remaining: X-Scraper-RateLimit-Remaining
    reset: X-Scraper-RateLimit-Reset
    credits_charged: X-Scraper-Credits-Charged
    credits_remaining: null
  error: { error: <code>, message: <message>, request_id: <request_id> }
  errors:
    invalid_request: { code: INVALID_INPUT }
    insufficient_credits: { code: INSUFFICIENT_SCRAPER_CREDITS }
    not_found: { code: ENDPOINT_NOT_FOUND }
    rate_limited: { code: SCRAPER_RATE_LIMITED }
    busy: { code: SCRAPER_SYSTEM_BUSY, status: 429 }
    unavailable: { code: UPSTREAM_ERROR, status: 502 }  # this contract's clients do not retry a 503
    upstream_error: { code: UPSTREAM_ERROR }
    upstream_timeout: { code: UPSTREAM_TIMEOUT }
  success_fields:
    meta: { credits_charged: <credits_charged>, credits_remaining: <credits_remaining> }
