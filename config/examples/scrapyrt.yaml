# ScrapyRT, which runs a Scrapy spider for each request, with limits that replicas share and a charge for each item.
#
#   scrapyrt -p 9080                      # in the Scrapy project
#   export METERGATE_CONFIG=scrapyrt.yaml
#   metergate account create acme && metergate credits add acme 1000 --ref welcome && metergate token create acme
#   metergate serve
#   curl -H "Authorization: Bearer $TOKEN" 'localhost:8080/crawl.json?spider_name=shop&max_requests=5'
#
# Clients choose a spider and a number of pages, and the crawl begins at that spider's own start URLs.
listen: ${METERGATE_LISTEN:-127.0.0.1:8080}
admin: { listen: "${METERGATE_ADMIN_LISTEN:-127.0.0.1:9090}", token: "${METERGATE_ADMIN_TOKEN:-}" }
database: { url: "${DATABASE_URL:-sqlite://metergate.db}" }
redis: { url: "${REDIS_URL:-}" } # needed for more than one replica
upstreams:
  default: { url: "${UPSTREAM_URL:-http://127.0.0.1:9080}" }

buckets:
  crawls: { per: token, kind: window, limit: 10/min }
  # ScrapyRT runs every crawl in one process, so the rest wait here.
  crawlers: { per: gateway, kind: concurrency, limit: 8, queue: 30s }

defaults:
  buckets: [crawls, crawlers]
  # Reserves a credit for each page asked for, and charges one for each item found, up to that.
  # ScrapyRT's errors are 4xx and 5xx, which are free.
  cost: { each: 1, reserve: max_requests, count: items }
  timeout: 5m

routes:
  crawl:
    match: GET /crawl.json
    # ScrapyRT reads a GET's query only.
    max_body: 0B
    clamp:
      # ScrapyRT takes a missing `max_requests`, or 0, for no limit at all.
      max_requests: &pages { max: 20, extended: 200, default: 10 }
      # To sell only some of the project's spiders, add `spider_name: { one_of: [shop] }` to both routes.
      spider_start: &always { min: 1, max: 1, default: 1 }
      # ScrapyRT fetches any URL that it is given, whatever the spider's `allowed_domains` say.
      url: { remove: true }
      # These set any attribute of the spider, such as `start_urls` and `allowed_domains`.
      crawl_args: { remove: true }
      # These would choose a proxy for `url`, and skip its filters.
      meta: { remove: true }
      dont_filter: { remove: true }
  crawl-json:
    match: POST /crawl.json
    max_body: 64KiB
    clamp:
      max_requests: *pages
      spider_start: *always
      request: { remove: true } # the URL, and how to fetch it
      crawl_args: { remove: true }
  balance: { match: GET /balance, buckets: [], serve: balance }
