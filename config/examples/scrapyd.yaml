# Scrapyd 1.5 or later, whose crawls are jobs: each account runs two at a time, and sees and cancels only its own.
#
#   scrapyd                               # in the Scrapy project
#   export METERGATE_CONFIG=scrapyd.yaml
#   metergate account create acme && metergate credits add acme 1000 --ref welcome && metergate token create acme
#   metergate serve
#   curl -H "Authorization: Bearer $TOKEN" localhost:8080/schedule.json -d project=default -d spider=shop
#   curl -H "Authorization: Bearer $TOKEN" "localhost:8080/status.json?job=$JOB"
#
# What has no route is not reachable: uploading code, listing everyone's jobs, and the logs.
listen: ${METERGATE_LISTEN:-127.0.0.1:8080}
admin: { listen: "${METERGATE_ADMIN_LISTEN:-127.0.0.1:9090}", token: "${METERGATE_ADMIN_TOKEN:-}" }
database: { url: "${DATABASE_URL:-sqlite://metergate.db}" }
redis: { url: "${REDIS_URL:-}" } # needed for more than one replica
upstreams:
  # With several nodes, list their URLs and add `health: { path: /daemonstatus.json }`.
  default: { url: "${UPSTREAM_URL:-http://127.0.0.1:6800}" }

buckets:
  create: { per: token, kind: window, limit: 60/min }
  poll: { per: token, kind: window, limit: 120/min }
  running: { per: account, kind: concurrency, limit: 2 } # a job keeps its slot until it ends

jobs:
  crawl:
    id: jobid
    poll: /status.json?job={id}
    cancel: POST /cancel.json?project=default&job={id} # at the deadline, or when you end the job; name your project
    state: currstate
    # A crawl that crashed, or was cancelled while it ran, is also `finished`, and is charged.
    done: [finished]
    # Scrapyd forgets a job that is cancelled before it starts, and after a restart. That is refunded.
    # Keep its `finished_to_keep` above the number of jobs that can end in 10 s.
    failed: [null]
    deadline: 6h

# Scrapyd's errors have the status 200.
outcomes:
  - { body: { status: error }, then: free }
  - { status: 2xx, then: charge }

defaults:
  buckets: [poll]
  max_body: 64KiB

routes:
  schedule:
    match: POST /schedule.json
    buckets: [create, running]
    cost: 10
    starts_job: crawl
    # Scrapyd makes every other field an attribute of the spider, which could change what it fetches and how.
    # Add the arguments that your spiders take, such as `category`.
    allow_fields: [project, spider, priority]
    clamp:
      allowed_domains: { remove: true }
      start_urls: { remove: true }
      jobid: { remove: true } # or a client could reuse an id, and its crawl would hold no slot
      setting: { remove: true } # Scrapy's settings can load code and write files
      _version: { remove: true }
      priority: { only: extended }
  status: { match: GET /status.json, reads_job: crawl }
  cancel:
    match: POST /cancel.json
    reads_job: crawl
    clamp: { signal: { remove: true } }
  balance: { match: GET /balance, serve: balance }
