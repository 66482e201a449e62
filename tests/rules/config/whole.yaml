listen: 127.0.0.1:8080
tls: { cert: cert.pem, key: key.pem }
threads: 4
shutdown_delay: 5s
shutdown_grace: 2m
trusted_proxies: [10.0.0.0/8]
log: { access: true, format: json }
cors: { origins: [https://app.example] }
admin:
  listen: 127.0.0.1:9090
  token: ${METERGATE_ADMIN_TOKEN:-}
database:
  url: sqlite://metergate.db
redis:
  url: redis://127.0.0.1:6379
  prefix: metergate
  timeout: 250ms
  on_failure: local
upstreams:
  default:
    url: http://127.0.0.1:3000
    headers: { Authorization: "Bearer ${BACKEND_KEY}" }
  images: { url: https://images.internal }
buckets:
  create: { per: token, kind: window, limit: 60/min }
  poll: { per: token, kind: window, limit: 60/min }
  account: { per: account, kind: token_bucket, limit: 120/min }
  endpoint: { per: account, kind: token_bucket, limit: unlimited, each_route: true }
  parallel: { per: account, kind: concurrency, limit: 10 }
  browsers: { per: gateway, kind: concurrency, limit: 200, queue: 30s }
  stricter: { per: token, kind: window, limit: 30/min, shadow: true }
plans:
  free: {}
  pro: { limits: { create: 300/min, account: 600/min, endpoint.search: 100/min } }
defaults:
  buckets: [create, account]
  timeout: 120s
  max_body: 10MiB
routes:
  search:
    match: GET|POST /v1/search
    weight: 1
    cost: 1
    clamp:
      limit: { max: 20, extended: 50 }
      deep: { only: extended }
  balance: { match: GET /v1/balance, buckets: [poll], serve: balance }
  browser: { match: GET /v1/browser, websocket: true }
  logo: { match: "GET /logo/{domain}", upstream: images, auth: ["query:key"] }
  health: { match: GET /health, public: true }
