"""Time and memory at about ten times the usual size."""

import http.client
import sqlite3
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

from . import history, nginx, renewals, replicas, stores, table
from .client import ask
from .gateway import Gateway, secret
from .lab import HOST, LONGEST_WAIT, Failure, Lab, Server, wait_until
from .load import Subject, Traffic
from .table import Reading
from .wide import jobs

MANY_ACCOUNTS = 100_000
FIRST_REQUESTS, WAITING_REQUESTS = 100, 5_000
OPEN_JOBS = 10_000
# Long enough for each open job to be polled at least once.
POLLING_SECONDS = 10


def set_up(lab: Lab, settings: dict[str, Any]) -> tuple[Server, Gateway]:
    backend = nginx.backend(lab)
    return backend, Gateway(lab, backend, stores.redis(lab).settings, settings)


def tally(backend: Server, what: str) -> int:
    return int(ask(backend.port, f"GET /tally?of={what}").text)


def send(lab: Lab, port: int, target: str, account: int) -> http.client.HTTPConnection:
    """Leaves the response unread."""
    connection = lab.enter_context(closing(http.client.HTTPConnection(HOST, port, timeout=LONGEST_WAIT)))
    connection.request("GET", target, headers={"X-Api-Key": secret(account)})
    return connection


def accounts(lab: Lab) -> Iterator[Reading]:
    _, gateway = set_up(lab, {})
    file = gateway.accounts_file(MANY_ACCOUNTS)
    began = time.monotonic()
    gateway.command("import", file)
    yield Reading(f"importing {MANY_ACCOUNTS:,} accounts", time.monotonic() - began, "s", 20)
    began = time.monotonic()
    server = gateway.start()
    yield Reading("from start to `/readyz`", time.monotonic() - began, "s", 3)
    ask(gateway.port, "GET /v1/search", {"X-Api-Key": secret(MANY_ACCOUNTS - 1)})
    yield Reading("resident memory", server.resident_bytes() / 1e6, "MB", 120)


def waiting(lab: Lab) -> Iterator[Reading]:
    backend, gateway = set_up(lab, {"routes": {"slow": {"match": "GET /v1/slow", "cost": 1}}})
    gateway.add_accounts()
    server = gateway.start()
    connections: list[http.client.HTTPConnection] = []

    def memory_with(count: int) -> int:
        connections.extend(send(lab, gateway.port, "/v1/slow", number) for number in range(len(connections), count))
        wait_until("the requests to reach the backend", lambda: tally(backend, "waiting") == count)
        return server.resident_bytes()

    # The first requests also load code and open the database's connections, which the rest share.
    before = memory_with(FIRST_REQUESTS)
    each = (memory_with(WAITING_REQUESTS) - before) / (WAITING_REQUESTS - FIRST_REQUESTS)
    ask(backend.port, "GET /release")
    succeeded = sum(connection.getresponse().status == 200 for connection in connections)
    with closing(sqlite3.connect(gateway.database)) as database:
        (charged,) = database.execute("SELECT -TOTAL(credits) FROM ledger WHERE kind = 'charge'").fetchone()
    if not succeeded == charged == WAITING_REQUESTS:
        raise Failure(f"of {WAITING_REQUESTS} waiting requests, {succeeded} got 200 and {charged:.0f} were charged")
    yield Reading(f"memory for each of {WAITING_REQUESTS:,} waiting requests, all then charged", each / 1e3, "KB", 40)


def download(lab: Lab) -> Iterator[Reading]:
    _, gateway = set_up(lab, {"defaults": {"cost": 1}})
    size = 2**30
    with (lab.folder / "files/huge.bin").open("wb") as file:
        file.truncate(size)
    gateway.add_accounts(1)
    server = gateway.start()
    before = peak = server.resident_bytes()
    response, received = send(lab, gateway.port, "/files/huge.bin", 0).getresponse(), 0
    # Time enough for a gateway without backpressure to swallow it all.
    time.sleep(2)
    while chunk := response.read(2**20):
        received += len(chunk)
        peak = max(peak, server.resident_bytes())
        time.sleep(0.003)
    if (response.status, received) != (200, size):
        raise Failure(f"the download got {response.status} and {received} of {size} bytes")
    yield Reading("memory added by a 1 GiB response to a slow client", (peak - before) / 1e6, "MB", 64)


def open_jobs(lab: Lab) -> Iterator[Reading]:
    backend, gateway = set_up(lab, jobs("/running/{id}"))
    gateway.add_accounts()
    server = gateway.start()
    # A poll cannot be timed apart from its scheduling, so a forwarded request stands in for it. Both come in bursts.
    forwarding = Subject(lab, Traffic(), server)
    forwarding.warm_up()
    request_cpu = forwarding.sample(2).cpu / 1e6

    def submit(number: int) -> None:
        ask(gateway.port, "POST /v1/crawl", {"X-Api-Key": secret(number)}, "{}")

    with ThreadPoolExecutor(32) as pool:
        list(pool.map(submit, range(OPEN_JOBS)))
    wait_until("all jobs to be open", lambda: gateway.metric("metergate_open_jobs") == OPEN_JOBS, pause=0.5)
    time.sleep(POLLING_SECONDS / 2)
    cpu, polls = server.cpu_seconds(), tally(backend, "polls")
    time.sleep(POLLING_SECONDS)
    share = (server.cpu_seconds() - cpu) / POLLING_SECONDS
    rate = (tally(backend, "polls") - polls) / POLLING_SECONDS
    yield Reading(f"polls of {OPEN_JOBS:,} open jobs", rate, "a second")
    yield Reading("the gateway's CPU meanwhile", 100 * share, "% of a core")
    yield Reading("less that of as many forwarded requests", 100 * (share - rate * request_cpu), "% of a core", 5)


def ledger(lab: Lab) -> Iterator[Reading]:
    portal_port = lab.free_port()
    _, gateway = set_up(lab, history.SETTINGS | history.portal_settings(portal_port))
    gateway.add_accounts(MANY_ACCOUNTS)
    history.fill(gateway, MANY_ACCOUNTS)
    gateway.start()
    yield from history.time_everything(gateway, portal_port)


TRIALS: dict[str, Callable[[Lab], Iterator[Reading]]] = {
    "accounts": accounts,
    "waiting": waiting,
    "download": download,
    "jobs": open_jobs,
    "ledger": ledger,
    "replicas": replicas.busy_account,
    "renewals": renewals.at_once,
    "statements": renewals.statements,
}


def run(names: list[str]) -> bool:
    """Whether every bar is met."""
    table.begin("At scale", ["trial", "what"], ["measured", "bar"])
    passed = True
    for name in names:
        with Lab() as lab:
            for what, value, unit, bar in TRIALS[name](lab):
                is_met = bar is None or value <= bar
                passed &= is_met
                table.row(f"`{name}`", what, f"{table.figure(value)} {unit}", table.verdict(str(bar or ""), is_met))
    return passed
