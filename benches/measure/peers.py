"""metergate beside its peers. They take turns, so that a change in the machine's speed falls on both."""

import json
import statistics
from dataclasses import dataclass, field
from typing import Any

from . import documents, nginx, rivals, stores, table
from .gateway import AMPLE, Gateway, rate_buckets
from .lab import Lab, Server
from .load import Pace, Sample, Subject, Traffic, median

LUA, HAPROXY, NGINX = "nginx + Lua + Redis", "HAProxy", "nginx"
LIMITED = "x-ratelimit-remaining"
SMALL_BODY = json.dumps({"q": "rust", "urls": [f"https://shop.example/items/{n}" for n in range(30)], "limit": 500})


@dataclass(frozen=True)
class Workload:
    about: str
    # The least that the peer's CPU time over metergate's should be.
    bar: float
    traffic: Traffic
    peer: str = LUA
    limit: int = AMPLE
    cost: int = 0
    on_postgres: bool = False
    settings: dict[str, Any] = field(default_factory=dict)


COUNTED = {
    "outcomes": [{"status": "2xx", "body": {"error": "blocked"}, "then": "free"}, {"status": "2xx", "then": "charge"}],
    "wire": {"success_fields": {"charged": "<credits_charged>"}},
    "routes": {"files": {"cost": {"each": 1, "reserve": 100, "count": "results"}}},
}
PAGES = json.dumps({"results": [{"status": 200, "html": documents.HTML}] * 11})
PAGE = Traffic(target="/files/page.json", in_flight=32, proof=LIMITED)

WORKLOADS = {
    "admit": Workload("10,000 tokens, two shared limits each", 2.4, Traffic(proof=LIMITED)),
    "hot": Workload("all requests from one token", 2.5, Traffic(accounts=1, proof=LIMITED)),
    "refuse": Workload("100 tokens over their limit", 4, Traffic(accounts=100, status=429, proof=LIMITED), limit=1),
    "clamp": Workload("a field clamped in 1 KB of JSON", 2.4, Traffic("POST", body=SMALL_BODY, proof=LIMITED)),
    "charge": Workload("credits charged; the peer's not durably", 1.8, Traffic(proof=LIMITED), cost=1),
    "charge-postgres": Workload("the same on PostgreSQL", 1.4, Traffic(proof=LIMITED), cost=1, on_postgres=True),
    "page": Workload("300 KB of JSON that only we read", 0.65, PAGE, cost=1, settings=COUNTED),
    "single": Workload("one request at a time", 1, Traffic(in_flight=1, proof=LIMITED)),
    "embedded": Workload("limits kept in the process", 1.1, Traffic(proof=LIMITED), HAPROXY),
    "large": Workload("1 MiB responses; the peer only forwards", 1.1, Traffic(target="/files/1.bin", in_flight=16), NGINX),
}


@dataclass
class Contest:
    name: str
    workload: Workload
    theirs: Sample
    ours: Sample
    # The median of the rounds' ratios.
    ratio: float


def start_peer(lab: Lab, backend: Server, workload: Workload) -> Subject:
    if workload.peer != LUA:
        start = rivals.haproxy if workload.peer == HAPROXY else rivals.plain_nginx
        return Subject(lab, workload.traffic, start(lab, backend))
    redis = stores.redis_server(lab)
    peer = rivals.lua_nginx(lab, backend, redis, workload.limit, workload.cost, clamps=bool(workload.traffic.body))
    return Subject(lab, workload.traffic, peer, [redis])


def compare(name: str, pace: Pace) -> Contest:
    workload = WORKLOADS[name]
    with Lab() as lab:
        backend = nginx.backend(lab)
        lab.write("files/1.bin", "x" * 2**20)
        lab.write("files/page.json", PAGES)
        database = stores.postgres(lab) if workload.on_postgres else stores.Store()
        store = stores.Store() if workload.peer == HAPROXY else stores.redis(lab)
        terms = {"buckets": rate_buckets(workload.limit), "defaults": {"cost": workload.cost}}
        gateway = Gateway(lab, backend, store.settings, database.settings, terms, workload.settings)
        gateway.add_accounts()
        peer = start_peer(lab, backend, workload)
        metergate = Subject(lab, workload.traffic, gateway.start(), store.servers + database.servers)
        peer.warm_up()
        metergate.warm_up()
        rounds = [(peer.sample(pace.seconds), metergate.sample(pace.seconds)) for _ in range(pace.rounds)]
        gateway.check_health()
    theirs, ours = (median(list(side)) for side in zip(*rounds, strict=True))
    return Contest(name, workload, theirs, ours, statistics.median(their.cpu / our.cpu for their, our in rounds))


def run(names: list[str], pace: Pace) -> list[Contest]:
    figures = ["peer's CPU, µs", "ours", "ratio", "bar", "peer's requests/s", "ours", "peer's p99, ms", "ours"]
    table.begin("Beside the peers", ["workload", "what", "peer"], figures)
    contests = []
    for name in names:
        contests.append(contest := compare(name, pace))
        workload, theirs, ours = contest.workload, contest.theirs, contest.ours
        bar = table.verdict(f"{workload.bar:g}", contest.ratio >= workload.bar)
        speeds = theirs.rate, ours.rate, theirs.p99, ours.p99
        table.row(f"`{name}`", workload.about, workload.peer, theirs.cpu, ours.cpu, contest.ratio, bar, *speeds)
    return contests
