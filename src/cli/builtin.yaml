# What holds when there is no configuration file. Its variables, plans and buckets are those that `init` writes,
# so accounts made now are still there, and still fit, then.
listen: ${METERGATE_LISTEN:-}
admin:
  listen: ${METERGATE_ADMIN_LISTEN:-}
  token: ${METERGATE_ADMIN_TOKEN:-}
database:
  url: ${DATABASE_URL:-}
redis:
  url: ${REDIS_URL:-}

upstreams:
  default:
    url: ${METERGATE_UPSTREAM}

buckets:
  create: { per: token, kind: window, limit: 60/min }
  poll: { per: token, kind: window, limit: 60/min }
  account: { per: account, kind: token_bucket, limit: 120/min }

plans:
  free: {}
  pro:
    limits: { create: 300/min, poll: 300/min, account: 600/min }

routes:
  read: { match: ["GET /", "GET /{*path}"], buckets: [poll] }
  write: { match: ["ANY /", "ANY /{*path}"], buckets: [create, account] }
