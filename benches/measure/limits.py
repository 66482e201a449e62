"""What limits by address and by value cost: CPU against a fixed window, and memory and waits under a flood."""

import http.client
import sqlite3
import statistics
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from . import nginx, stores, table
from .gateway import AMPLE, Gateway, secret
from .lab import HOST, LONGEST_WAIT, Failure, Lab, Server
from .load import ADDRESS, UNIQUE, Pace, Subject, Traffic, median
from .table import Reading

# The most CPU that a request may cost, in percent above a fixed window.
DEARER = 15
# A flood's counters last this long for each million of them, so that all are live at once.
SECONDS_A_MILLION = 90
# A replica cleans its own memory in 32 s, and then its allocator has to hand the pages back.
CLEANING_SECONDS = 50

TRAFFIC = Traffic(target="/v1/search?q=rust&limit=10&url=https://www.example.com/a", header="X-End-User: ann")
FIXED = {"per": "account", "kind": "window", "limit": f"{AMPLE}/min"}
BUCKETS = {
    "fixed window": FIXED,
    # So short that it has many slots in use, each of which makes it dearer.
    "sliding window": FIXED | {"kind": "sliding_window", "limit": f"{AMPLE}/10s"},
    "`by` a header": FIXED | {"by": "header:X-End-User"},
    "`by` a site": FIXED | {"by": "host:url"},
    "`per: ip`": FIXED | {"per": "ip"},
}
FLOODS = {
    "addresses": ({"per": "ip"}, Traffic(target="/v1/flood", header=f"X-Forwarded-For: {ADDRESS}")),
    "sites": ({"per": "gateway", "by": "host:url"}, Traffic(target=f"/v1/flood?url=https://{UNIQUE}.com/")),
}
NAMES = ["kinds", *FLOODS]


@dataclass
class Setup:
    gateway: Gateway
    server: Server
    stores: list[Server]


def start(lab: Lab, has_redis: bool, settings: dict[str, Any]) -> Setup:
    store = stores.redis(lab) if has_redis else stores.Store()
    gateway = Gateway(lab, nginx.backend(lab), store.settings, settings)
    gateway.add_accounts()
    return Setup(gateway, gateway.start(), store.servers)


def kinds(has_redis: bool, pace: Pace) -> Iterator[Reading]:
    """One gateway has a route for each kind, and each takes turns with the fixed window, so that drift hits both alike."""
    names = {what: f"kind{index}" for index, what in enumerate(BUCKETS)}
    routes = {
        name: {"match": f"GET /v1/search/{name}", "buckets": [name], "clamp": {"limit": {"max": 20}}}
        for name in names.values()
    }
    with Lab() as lab:
        setup = start(lab, has_redis, {"buckets": {names[what]: BUCKETS[what] for what in names}, "routes": routes})
        subjects = {
            what: Subject(lab, replace(TRAFFIC, target=TRAFFIC.target.replace("?", f"/{name}?")), setup.server, setup.stores)
            for what, name in names.items()
        }
        fixed, baseline = subjects.pop("fixed window"), []
        fixed.warm_up()
        for what, subject in subjects.items():
            subject.sample(10 if what == "sliding window" else 1)
            pairs = [(subject.sample(1), fixed.sample(1)) for _ in range(pace.rounds * pace.seconds)]
            baseline += [usual for _, usual in pairs]
            yield Reading(what, 100 * (statistics.median(own.cpu / usual.cpu for own, usual in pairs) - 1), "% more", DEARER)
        setup.gateway.check_health()
    yield Reading("fixed window", median(baseline).cpu, "µs a request")


@contextmanager
def bystander(port: int) -> Iterator[list[float]]:
    """Another customer, on a route with ordinary limits. Yields its waits, in milliseconds."""
    waits: list[float] = []
    failures: list[object] = []
    stop = threading.Event()

    def call() -> None:
        with closing(http.client.HTTPConnection(HOST, port, timeout=LONGEST_WAIT)) as connection:
            while not stop.wait(0.002):
                began = time.monotonic()
                try:
                    connection.request("GET", "/v1/search", headers={"X-Api-Key": secret(0)})
                    response = connection.getresponse()
                    response.read()
                except (OSError, http.client.HTTPException) as error:
                    failures.append(error)
                    return
                waits.append(1000 * (time.monotonic() - began))
                failures.extend([response.status] * (response.status != 200))

    thread = threading.Thread(target=call)
    thread.start()
    try:
        yield waits
    finally:
        stop.set()
        thread.join()
    if failures:
        raise Failure(f"the bystander got {failures[0]}")


def megabytes(setup: Setup) -> dict[str, float]:
    sizes = {"the gateway": setup.server.resident_bytes() / 1e6}
    for redis in setup.stores:
        used = stores.redis_cli(redis, "info", "memory").partition("used_memory:")[2].split()[0]
        sizes["Redis"] = int(used) / 1e6
    return sizes


def flood(name: str, has_redis: bool, count: int) -> Iterator[Reading]:
    bucket, traffic = FLOODS[name]
    life = max(10, SECONDS_A_MILLION * count // 10**6)
    settings = {
        "trusted_proxies": [HOST],
        "buckets": {"flooded": bucket | {"kind": "token_bucket", "limit": f"1/{life}s"}},
        "routes": {"flood": {"match": "GET /v1/flood", "buckets": ["flooded"]}},
    }
    with Lab() as lab:
        setup = start(lab, has_redis, settings)
        with bystander(setup.gateway.port) as ordinary:
            Subject(lab, Traffic(), setup.server).sample(5)
        before, flooding = megabytes(setup), Subject(lab, traffic, setup.server)
        with bystander(setup.gateway.port) as flooded:
            sent = 0.0
            while sent < count:
                sent += 2 * flooding.sample(2).rate
        peak = megabytes(setup)
        with bystander(setup.gateway.port) as cleaning:
            time.sleep(life + CLEANING_SECONDS)
        yield Reading("another customer's worst wait under ordinary load", max(ordinary), "ms")
        yield Reading(f"the same while {sent:,.0f} new {name} arrive", max(flooded), "ms")
        yield Reading("the same while they are forgotten", max(cleaning), "ms")
        for where, after in megabytes(setup).items():
            yield Reading(f"memory added in {where}", peak[where] - before[where], "MB")
            yield Reading("of which is left afterwards", max(0, after - before[where]), "MB")
        with closing(sqlite3.connect(setup.gateway.database)) as database:
            (rows,) = database.execute("SELECT COUNT(*) FROM counters WHERE name LIKE '0000000000000000%'").fetchone()
        yield Reading("their rows left in the database", rows, "rows", 0)


def run(names: list[str], pace: Pace, count: int) -> bool:
    """Whether every bar is met."""
    table.begin("Limits", ["trial", "Redis", "what"], ["measured", "bar"])
    passed = True
    for name in names:
        for has_redis in (True, False):
            for what, value, unit, bar in kinds(has_redis, pace) if name == "kinds" else flood(name, has_redis, count):
                is_met = bar is None or value <= bar
                passed &= is_met
                verdict = table.verdict("" if bar is None else str(bar), is_met)
                table.row(f"`{name}`", "yes" if has_redis else "no", what, f"{table.figure(value)} {unit}", verdict)
    return passed
