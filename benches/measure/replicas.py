"""One busy account on PostgreSQL, whose replicas have to take turns at its balance."""

import statistics
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from . import nginx, stores
from .gateway import Gateway
from .lab import Lab
from .load import Subject, Traffic
from .table import Reading

CONNECTIONS = 126
ROUNDS = 5


def busy_account(lab: Lab) -> Iterator[Reading]:
    """The replicas share one core and the same number of connections, so more of them can at best do as well."""
    backend, backing = nginx.backend(lab), [stores.redis(lab).settings, stores.postgres(lab).settings]
    servers = []
    for _ in range(3):
        gateway = Gateway(lab, backend, *backing, {"defaults": {"cost": 1}})
        gateway.add_accounts(1)
        servers.append(gateway.start())

    def rate(replicas: int) -> float:
        traffic = Traffic(accounts=1, in_flight=CONNECTIONS // replicas)
        subjects = [Subject(lab, traffic, server) for server in servers[:replicas]]
        with ThreadPoolExecutor(replicas) as pool:
            return sum(sample.rate for sample in pool.map(lambda subject: subject.sample(2), subjects))

    rate(3)
    rounds = [(rate(1), rate(3)) for _ in range(ROUNDS)]
    for what, rates in zip(["one replica", "three replicas"], zip(*rounds, strict=True), strict=True):
        yield Reading(f"one account's charges through {what}", statistics.median(rates), "a second")
