# The configuration of the image and of docker-compose.yml. Its routes are those of the sample backend.
listen: 0.0.0.0:8080
admin:
  listen: 0.0.0.0:9090 # publish this port on loopback only
  token: ${METERGATE_ADMIN_TOKEN:-}
portal: # on once PORTAL_URL is set
  listen: ${METERGATE_PORTAL_LISTEN:-}
  url: ${PORTAL_URL:-}
  api_url: ${API_URL:-}
database:
  url: ${DATABASE_URL:-sqlite:///var/lib/metergate/metergate.db}
redis:
  url: ${REDIS_URL:-}
upstreams:
  default:
    url: ${UPSTREAM_URL:-http://backend:3000}

buckets:
  create: { per: token, kind: window, limit: 60/min }
  poll: { per: token, kind: window, limit: 60/min }
  account: { per: account, kind: token_bucket, limit: 120/min }
  crawls: { per: account, kind: concurrency, limit: 2 }

plans:
  free: {}
  pro:
    limits: { create: 300/min, poll: 300/min, account: 600/min, crawls: 10 }

defaults:
  buckets: [create, account]

routes:
  search:
    match: GET|POST /v1/search
    clamp: { limit: { max: 20, extended: 50 } }
  # These two need credits: metergate credits add ACCOUNT 1000 --ref welcome
  scrape:
    match: POST /v1/scrape
    cost: 1
  crawl:
    match: POST /v1/crawl
    buckets: [create, account, crawls]
    clamp: { limit: { max: 100, extended: 1000, default: 10 } }
    cost: { each: 1, reserve: limit, count: pages }
    starts_job: crawl
  job: { match: "GET /v1/jobs/{id}", buckets: [poll], reads_job: crawl }
  balance: { match: GET /v1/balance, buckets: [poll], serve: balance }
  usage: { match: GET /v1/usage, buckets: [poll], serve: usage }
  limits: { match: GET /v1/limits, buckets: [poll], serve: limits }

jobs:
  crawl:
    id: jobId
    poll: /v1/jobs/{id}
    state: status
    done: [completed]
    failed: [failed, cancelled]
