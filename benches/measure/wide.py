"""What each feature costs: metergate alone, with one thing changed from the `admit` workload."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import documents, nginx, stores, table
from .gateway import CLAMP, Gateway
from .lab import CORES, GATEWAY_CORE, HOST, Lab, output_of, tool
from .load import UNIQUE, Pace, Sample, Subject, Traffic, median


@dataclass(frozen=True)
class Case:
    about: str
    settings: dict[str, Any] = field(default_factory=dict)
    traffic: Traffic = field(default_factory=Traffic)
    backing: tuple[Callable[[Lab], stores.Store], ...] = (stores.redis,)
    response: str = ""


def jobs(poll: str) -> dict[str, Any]:
    return {
        "jobs": {
            "crawl": {"id": "jobId", "poll": poll, "state": "status", "done": ["completed"], "failed": ["failed"]}
        },
        "routes": {"crawl": {"match": "POST /v1/crawl", "starts_job": "crawl", "cost": 1}},
    }


def clamped(about: str, body: str) -> Case:
    traffic = Traffic("POST", "/v1/upload", body, accounts=16, in_flight=16, proof="x-clamped")
    return Case(about, {"routes": {"upload": {"match": "POST /v1/upload", "clamp": CLAMP}}}, traffic)


def enriched(about: str, response: str) -> Case:
    traffic = Traffic(target="/files/response.json", in_flight=16, proof='"success"')
    return Case(about, {"wire": {"success_fields": {"success": True}}}, traffic, response=response)


BASELINE = Case("the baseline")
COSTLY = {"defaults": {"cost": 1}}
MONTHLY = {"plans": {"monthly": {"credits": "1000000000/month"}}}
CHARGED = Traffic(proof="x-credits-charged: 1")
WITH_POSTGRES = (stores.redis, stores.postgres)
MANY_ROUTES = {f"r{n}": {"match": f"GET /v1/site{n}/{{id}}/posts", "clamp": CLAMP} for n in range(998)}
SLOTS = {
    "buckets": {"parallel": {"per": "account", "kind": "concurrency", "limit": 1000}},
    "defaults": {"buckets": ["create", "account", "parallel"]},
}
JSON_SHAPES = {
    f"{side}-{name}": case(f"1 MB {use}: {about}", make(1_000_000))
    for side, use, case in [("body", "clamped", clamped), ("response", "with `success_fields`", enriched)]
    for name, (about, make) in documents.SHAPES.items()
}

CASES = {
    "access-log": Case("the access log, to a file", {"log": {"access": True}}),
    "threads": Case("default threads, on all cores", {"threads": None}),
    "tls": Case("TLS, connections kept open", {"tls": {"cert": "cert.pem", "key": "key.pem"}}),
    "http2": Case("HTTP/2, 8 x 16 streams", {"wire": {"auth": ["header:X-Api-Key", "query:key"]}}, Traffic(http2=True)),
    "routes": Case("1,000 routes", {"routes": MANY_ROUTES}, Traffic(target="/v1/site900/rust/posts?limit=10")),
    "body-100k": clamped("100 KB of JSON clamped", documents.records(100_000)),
    "body-1m": clamped("1 MB of JSON clamped", documents.records(1_000_000)),
    "response-500k": enriched("500 KB responses with `success_fields`", documents.records(500_000)),
    "response-5m": enriched("5 MB responses with `success_fields`", documents.records(5_000_000)),
    **JSON_SHAPES,
    "slots": Case("a concurrency bucket as well", SLOTS),
    "sqlite": Case("charges on SQLite", COSTLY, CHARGED),
    "postgres": Case("charges on PostgreSQL", COSTLY, CHARGED, WITH_POSTGRES),
    "allowance": Case("charges on SQLite, from an allowance", COSTLY | MONTHLY, CHARGED),
    "cluster": Case("Redis Cluster, 3 shards", backing=(stores.redis_cluster,)),
    "distant": Case("Redis 1 ms away", backing=(stores.distant_redis,)),
    "distant-single": Case("the same, one connection", {}, Traffic(in_flight=1), (stores.distant_redis,)),
    "unknown": Case("unknown tokens, each new, on PostgreSQL", {}, Traffic(status=401), WITH_POSTGRES),
    "submit": Case("job submits, and polls meanwhile", jobs("/done/{id}"), Traffic("POST", "/v1/crawl", "{}")),
    "fresh-keys": Case("charges, each with a new `Idempotency-Key`", COSTLY, Traffic(idempotency_key=UNIQUE)),
    "repeated-keys": Case("responses replayed", COSTLY, Traffic(accounts=256, idempotency_key="again", proof="replayed")),
}


def make_certificate(lab: Lab) -> Path:
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "key.pem"]
    name = ["-subj", "/CN=benchmark", "-addext", f"subjectAltName=IP:{HOST}"]
    output_of(tool("openssl", "openssl"), "req", "-x509", *key, *name, "-out", "cert.pem", cwd=lab.folder)
    return lab.folder / "cert.pem"


def measure(case: Case, pace: Pace) -> Sample:
    with Lab() as lab:
        backend, backing = nginx.backend(lab), [start(lab) for start in case.backing]
        lab.write("files/response.json", case.response)
        certificate = make_certificate(lab) if "tls" in case.settings else None
        gateway = Gateway(lab, backend, *(store.settings for store in backing), case.settings)
        gateway.add_accounts()
        server = gateway.start(CORES if "threads" in case.settings else GATEWAY_CORE)
        subject = Subject(lab, case.traffic, server, [each for store in backing for each in store.servers], certificate)
        subject.warm_up()
        samples = [subject.sample(pace.seconds) for _ in range(pace.rounds)]
        gateway.check_health()
    return median(samples)


def run(names: list[str], pace: Pace) -> None:
    figures = ["CPU, µs", "times `admit`", "in stores, µs", "stores, % of a core", "requests/s", "p50, ms", "p99, ms"]
    table.begin("One feature at a time", ["case", "what"], figures)
    baseline = measure(BASELINE, pace)
    for name, case in {"admit": BASELINE, **{name: CASES[name] for name in names}}.items():
        cpu, in_stores, rate, p50, p99 = baseline if case is BASELINE else measure(case, pace)
        table.row(f"`{name}`", case.about, cpu, cpu / baseline.cpu, in_stores, in_stores * rate / 1e4, rate, p50, p99)
