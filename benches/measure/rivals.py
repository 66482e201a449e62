"""The peers, each set up to do the same job with as little work as it can."""

from . import nginx
from .gateway import ACCOUNTS, AMPLE, CEILING, account, secret
from .lab import GATEWAY_CORE, HOST, Lab, Server, on_cores, tool
from .stores import redis_cli

# KEYS: the token's window, the account's token bucket, and with a cost its balance and its reservations.
ADMIT_SCRIPT = """
local limit, minute, clock = tonumber(ARGV[1]), 60000, redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local window, bucket = redis.call('HMGET', KEYS[1], 'u', 'e'), redis.call('HMGET', KEYS[2], 'f', 'a')
local ends = now + minute - now % minute
local used = tonumber(window[2]) == ends and tonumber(window[1]) or 0
local fill = bucket[1] and math.min(limit, bucket[1] + (now - bucket[2]) * limit / minute) or limit
if used >= limit or fill < 1 then return {-1, ends} end
redis.call('HSET', KEYS[1], 'u', used + 1, 'e', ends)
redis.call('PEXPIREAT', KEYS[1], ends)
redis.call('HSET', KEYS[2], 'f', fill - 1, 'a', now)
redis.call('PEXPIRE', KEYS[2], minute)
if KEYS[3] then
  redis.call('DECRBY', KEYS[3], ARGV[2])
  redis.call('ZADD', KEYS[4], now + 2 * minute, ARGV[3])
end
return {math.min(limit - used, math.floor(fill)) - 1, ends}
"""

CLAMP_BODY = f"""
    local cjson = require "cjson"
    ngx.req.read_body()
    local fields = cjson.decode(ngx.req.get_body_data())
    if fields.limit > {CEILING} then
        fields.limit = {CEILING}
        ngx.req.set_body_data(cjson.encode(fields))
    end"""


def plain_nginx(lab: Lab, backend: Server, location: str = "", http: str = "") -> Server:
    """Only forwards, unless `location` adds Lua."""
    forward = """proxy_pass http://origin; proxy_http_version 1.1; proxy_set_header Connection "";
        proxy_buffering off; proxy_buffer_size 64k; proxy_buffers 4 64k;"""
    origin = f"upstream origin {{ server {HOST}:{backend.port}; keepalive 256; {nginx.NEVER_RECONNECT} }}"
    return nginx.start(lab, f"location / {{ {location} {forward} }}", http + origin, bool(location), GATEWAY_CORE)


def lua_nginx(lab: Lab, backend: Server, redis: Server, limit: int, cost: int, clamps: bool) -> Server:
    """Looks the token up in a static map, and checks both limits in one call to Redis."""
    connect = f'local store = require("nginx.redis"):new(); assert(store:connect("{HOST}", {redis.port}))'
    put_back = "store:set_keepalive(60000, 256)"
    keys = '"w:" .. who, "b:" .. who'
    arguments, name_hold, settle = f"2, {keys}, {limit}", "", ""
    if cost:
        arguments = f'4, {keys}, "c:" .. who, "r:" .. who, {limit}, {cost}, hold'
        name_hold = 'local hold = ngx.var.connection .. ":" .. ngx.var.connection_requests; ngx.ctx.hold = hold'
        # The log phase may not use sockets, hence the timer.
        settle = f"""log_by_lua_block {{
            ngx.timer.at(0, function(_, who, hold)
                {connect}
                assert(store:zrem("r:" .. who, hold))
                {put_back}
            end, ngx.var.who, ngx.ctx.hold)
        }}"""
    location = f"""
        if ($who = "") {{ return 401; }}
        access_by_lua_block {{
            {CLAMP_BODY if clamps else ""}
            local who, header = ngx.var.who, ngx.header
            {name_hold}
            {connect}
            local reply = assert(store:evalsha("{redis_cli(redis, "script", "load", ADMIT_SCRIPT)}", {arguments}))
            {put_back}
            header["X-RateLimit-Limit"] = {limit}
            header["X-RateLimit-Remaining"] = math.max(reply[1], 0)
            header["X-RateLimit-Reset"] = reply[2] / 1000
            if reply[1] < 0 then
                header["Retry-After"] = 1
                return ngx.exit(429)
            end
        }}
        {settle}
        proxy_set_header X-Api-Key ""; proxy_set_header X-Account $who;"""
    owners = "".join(f"{secret(number)} {account(number)};\n" for number in range(ACCOUNTS))
    lookup = f"map_hash_max_size 65536; map_hash_bucket_size 128; map $http_x_api_key $who {{ {owners} }}"
    return plain_nginx(lab, backend, location, lookup)


def haproxy(lab: Lab, backend: Server) -> Server:
    """Counts both limits in its own memory."""
    port = lab.free_port()
    owners = lab.write("owners.map", "".join(f"{secret(number)} {account(number)}\n" for number in range(ACCOUNTS)))
    counters = "stick-table type string len 40 size 100k expire 1m store http_req_rate(1m)"
    file = lab.write(
        "haproxy.cfg",
        f"""
        global
            nbthread 1
            maxconn 1000
        backend by_token
            {counters}
        backend by_account
            {counters}
        listen gateway
            bind {HOST}:{port}
            mode http
            timeout connect 5s
            timeout client 1m
            timeout server 1m
            http-reuse always
            http-request set-var(txn.who) req.hdr(x-api-key),map({owners})
            http-request deny deny_status 401 if !{{ var(txn.who) -m found }}
            http-request track-sc0 req.hdr(x-api-key) table by_token
            http-request track-sc1 var(txn.who) table by_account
            http-request deny deny_status 429 if {{ sc0_http_req_rate gt {AMPLE} }} || {{ sc1_http_req_rate gt {AMPLE} }}
            http-request set-header x-account %[var(txn.who)]
            http-request del-header x-api-key
            http-response set-header x-ratelimit-limit {AMPLE}
            http-response set-header x-ratelimit-remaining %[sc0_http_req_rate,neg,add({AMPLE})]
            http-response set-header x-ratelimit-reset %[date(60)]
            server origin {HOST}:{backend.port}\n""",
    )
    return lab.start(port, *on_cores(GATEWAY_CORE), tool("haproxy", "haproxy"), "-db", "-f", file)
