listen: ${LISTEN}
admin: { listen: "${ADMIN_LISTEN}", token: "${ADMIN_TOKEN}" }
database: { url: "${DATABASE_URL}" }
upstreams: { default: { url: "${UPSTREAM_URL}" } }

buckets:
  quota: { per: account, kind: window, limit: 1000/month }
  steady: { per: token, kind: token_bucket, limit: 10/day }
  running: { per: account, kind: concurrency, limit: 1 }
plans:
  free: {}
  pro: { limits: { quota: 2000/month } }
jobs:
  crawl: { id: id, poll: "/jobs/{id}", state: status, done: [completed], failed: [failed], deadline: 6h }
routes:
  work: { match: POST /work, buckets: [quota], cost: 3 }
  ping: { match: GET /ping, buckets: [steady] }
  crawl:
    match: POST /crawl
    buckets: [running]
    starts_job: crawl
    cost: { each: 1, reserve: limit, count: pages }
  job: { match: "GET /jobs/{id}", reads_job: crawl }
  balance: { match: GET /balance, serve: balance }
