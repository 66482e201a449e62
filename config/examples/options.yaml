# Prices that follow a request's options: a table, extras, blocks of results, and options that only paying plans may use.
#
#   metergate --config options.yaml explain GET '/v1/fetch?url=https://shop.example&render=true&outputs=text,pdf'
listen: ${METERGATE_LISTEN:-127.0.0.1:8080}
admin: { listen: "${METERGATE_ADMIN_LISTEN:-127.0.0.1:9090}", token: "${METERGATE_ADMIN_TOKEN:-}" }
database: { url: "${DATABASE_URL:-sqlite://metergate.db}" }
redis: { url: "${REDIS_URL:-}" }
upstreams:
  default: { url: "${UPSTREAM_URL:-http://127.0.0.1:3000}" }

buckets:
  running: { per: account, kind: concurrency, limit: 2 }

plans:
  free: {}
  team: { limits: { running: 25 } }

defaults:
  buckets: [running]

routes:
  fetch:
    match: GET|POST /v1/fetch
    clamp: &options
      # The backend renders unless it is told not to, so a request that does not say pays for that.
      render: { default: true }
      network: { one_of: [standard, mobile], default: standard }
      outputs: { split: ",", max_items: 3 }
    refuse: &refusals
      - { when: { url: { host: private } }, message: That address is not on the public internet }
      - { when: { network: mobile }, plans: [free], code: upgrade_needed, message: Mobile networks come with the team plan }
    cost:
      each: &per_page # the first row that fits decides
        - { when: { network: mobile, render: true }, credits: 40 }
        - { when: { network: mobile }, credits: 12 }
        - { when: { url: { host: [flights.example, "auctions.*"] } }, credits: 10 }
        - { when: { render: true }, credits: 3 }
        - { credits: 1 }
      extras: # all that fit are added
        - { when: { "outputs[]": pdf }, credits: 2 }
        - { when: { wait: { above: 10 } }, credits: 1 }
  site:
    match: POST /v1/sites
    starts_job: site
    clamp:
      <<: *options
      pages: { max: 25, default: 25, plans: { team: 5000 } }
    refuse: *refusals
    cost:
      base: 5
      each: *per_page
      reserve: pages
      count: { items: pages, where: { fetched: true } }
  site-status: { match: "GET /v1/sites/{id}", buckets: [], reads_job: site }
  search:
    match: GET /v1/search
    clamp: { results: { max: 100, default: 10 } }
    cost: # 2 for every 10 results, and with `read` 1 more for each page that was read
      - { each: 2, per: 10, reserve: results, count: [web, news] }
      - { when: { read: true }, each: 1, reserve: results, count: "header:X-Pages-Read" }
  history: { match: GET /v1/history, buckets: [], serve: requests }

jobs:
  site: { id: id, poll: "/v1/sites/{id}", state: state, done: [complete], failed: [aborted] }
