"""Many accounts whose periods end in the same second, beside traffic; and then their statements."""

import csv
import json
import math
import os
import sqlite3
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from threading import Event

from . import nginx, stores
from .client import ask
from .gateway import Gateway, account, secret
from .lab import Failure, Lab, wait_until
from .table import Reading

ACCOUNTS = int(os.environ.get("RENEWING_ACCOUNTS", "100000"))
CLIENTS = 4
SETTINGS = {"routes": {"search": {"cost": 1}}, "plans": {"monthly": {"credits": "1000000/month", "rollover": 1000}}}
# The import and the start must be over when the periods end, on a debug build too.
SECONDS_TO_PREPARE = 5 + ACCOUNTS / 2000


def prepare(lab: Lab) -> tuple[Gateway, int]:
    """Also returns when the periods end."""
    gateway = Gateway(lab, nginx.backend(lab), stores.redis(lab).settings, SETTINGS)
    end = math.ceil(time.time() + SECONDS_TO_PREPARE)
    anchor = datetime.fromtimestamp(end, UTC).isoformat()
    lines = ({"name": account(n), "billing_anchor": anchor, "tokens": [{"secret": secret(n)}]} for n in range(ACCOUNTS))
    gateway.command("import", lab.write("accounts.jsonl", "\n".join(map(json.dumps, lines))))
    gateway.start()
    if time.time() > end - 1:
        raise Failure("the periods ended before the gateway was ready")
    time.sleep(end - 1 - time.time())
    return gateway, end


def wait_for_renewals(gateway: Gateway) -> None:
    with closing(sqlite3.connect(gateway.database)) as database:
        closed = "SELECT COALESCE(MAX(rowid), 0) FROM statements"
        wait_until("all renewals", lambda: database.execute(closed).fetchone()[0] >= ACCOUNTS, pause=0.1)


def at_once(lab: Lab) -> Iterator[Reading]:
    gateway, end = prepare(lab)
    is_over = Event()

    def slowest_request(client: int) -> float:
        """Goes round the accounts, so that its requests meet the renewals of their own."""
        slowest, number = 0.0, client
        while not is_over.is_set():
            began, number = time.monotonic(), (number + 7919) % ACCOUNTS
            ask(gateway.port, "GET /v1/search", {"X-Api-Key": secret(number)})
            slowest = max(slowest, time.monotonic() - began)
        return slowest

    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(slowest_request, client) for client in range(CLIENTS)]
        try:
            wait_for_renewals(gateway)
            took = time.time() - end
        finally:
            is_over.set()
    gateway.command("credits", "verify")
    yield Reading(f"renewing {ACCOUNTS:,} accounts whose periods end together", took, "s")
    yield Reading("the slowest paid request meanwhile", 1000 * max(client.result() for client in clients), "ms", 250)


def statements(lab: Lab) -> Iterator[Reading]:
    gateway, _ = prepare(lab)
    wait_for_renewals(gateway)
    began = time.monotonic()
    printed = gateway.command("statements", "--csv")
    took = time.monotonic() - began
    if (rows := sum(1 for _ in csv.DictReader(printed.splitlines()))) != 2 * ACCOUNTS:
        raise Failure(f"{ACCOUNTS} accounts with two periods each have {rows} statements")
    yield Reading(f"`statements --csv` for {ACCOUNTS:,} accounts with two periods each", took, "s", 10)
