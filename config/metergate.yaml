# metergate's configuration. `metergate check` validates it, and a running gateway reads it again when it changes.
# ${NAME} and ${NAME:-fallback} come from the environment; a setting that comes out empty is unset.

listen: ${METERGATE_LISTEN:-127.0.0.1:8080} # 0.0.0.0:8080 accepts clients from other machines

admin:
  listen: ${METERGATE_ADMIN_LISTEN:-127.0.0.1:9090} # /metrics, /healthz and /readyz: keep this port private
  token: ${METERGATE_ADMIN_TOKEN:-} # 16 characters or more; switches on the admin API and console

database:
  url: ${DATABASE_URL:-} # postgres://USER:PASSWORD@HOST/NAME; unset: SQLite, in metergate.db beside this file

redis:
  url: ${REDIS_URL:-} # redis://HOST:6379 shares limits between replicas; unset: they live in this process

upstreams:
  default:
    url: "http://127.0.0.1:3000"
    # headers: { Authorization: "Bearer ${BACKEND_KEY}" }

# A request needs room in every bucket of its route. One that is refused uses up nothing.
buckets:
  create: { per: token, kind: window, limit: 60/min } # starting work
  poll: { per: token, kind: window, limit: 60/min } # reading results, so that polling never blocks new work
  account: { per: account, kind: token_bucket, limit: 120/min } # work started by all of an account's tokens
  # parallel: { per: account, kind: concurrency, limit: 10 }

# New accounts get the first plan. `metergate account set NAME --plan pro` moves one.
plans:
  free: {}
  pro:
    limits: { create: 300/min, poll: 300/min, account: 600/min }

# For routes that do not say.
defaults:
  buckets: [create, account]
  timeout: 120s
  max_body: 10MiB
  # cost: 1 # credits for each 2xx response; accounts then need `metergate credits add`

# The most specific path wins, whatever the order here.
routes:
  # Two examples of ceilings. A larger `limit` is lowered to `max`, or to `extended` for an account with that flag.
  search:
    match: ANY /v1/search
    clamp:
      limit: { max: 20, extended: 50 }
  scrape:
    match: ANY /v1/scrape
    clamp:
      limit: { max: 100, extended: 1000 }
      deep: { only: extended }

  # Everything else. Remove these two to forward only the routes that you list.
  read:
    match: ["GET /", "GET /{*path}"]
    buckets: [poll]
  write:
    match: ["ANY /", "ANY /{*path}"]
