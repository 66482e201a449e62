# The demo's configuration. The gateway reads it again when it changes.
listen: "<listen>"
admin: { listen: "<admin_listen>", token: "<admin_token>" }
portal: { listen: "<portal>", url: "http://<portal>", name: Sample API }
log: { access: false, level: warn }

upstreams:
  default: { url: "http://<backend>" }

buckets:
  create: { per: token, kind: token_bucket, limit: 60/min }
  poll: { per: token, kind: window, limit: 60/min }
  account: { per: account, kind: token_bucket, limit: 120/min }
  budget: { per: token, kind: window, counts: credits, limit: unlimited }
  crawls: { per: account, kind: concurrency, limit: 5 }

plans:
  free: {}
  pro:
    limits: { create: 300/min, poll: 300/min, account: 600/min, crawls: 20 }

defaults:
  buckets: [create, account, budget]
  timeout: 10s

routes:
  search:
    match: GET|POST /v1/search
    clamp: { limit: { max: 5, extended: 50 } }
  scrape:
    match: POST /v1/scrape
    cost:
      each:
        - { when: { render_js: true }, credits: 15 }
        - { credits: 5 }
  crawl:
    match: POST /v1/crawl
    buckets: [create, account, crawls, budget]
    clamp: { limit: { max: 100, extended: 1000, default: 10 } }
    cost: { each: 1, reserve: limit, count: pages }
    starts_job: crawl
  job: { match: "GET /v1/jobs/{id}", buckets: [poll], reads_job: crawl }
  balance: { match: GET /v1/balance, buckets: [poll], serve: balance }
  usage: { match: GET /v1/usage, buckets: [poll], serve: usage }
  limits: { match: GET /v1/limits, buckets: [poll], serve: limits }

jobs:
  crawl: { id: jobId, poll: "/v1/jobs/{id}", state: status, done: [completed], failed: [failed] }

prices:
  currency: USD
  minimum: 1000
  tiers: [{ up_to: 100000, per_1000: 1.50 }, { per_1000: 1.00 }]
