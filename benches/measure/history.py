"""Times every way to read or change an account, on a database with a long history."""

import json
import sqlite3
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from .client import ask
from .gateway import ADMIN_TOKEN, Gateway, account, secret
from .lab import HOST, Failure
from .table import Reading, figure

ENTRIES = 5_000_000
# A fifth of the entries are this account's.
BUSIEST = account(0)
CALLS = 5
SERVED = {"balance": "", "usage": "", "requests": "", "quote": "?credits=5000", "limits": ""}
SETTINGS = {
    "prices": {"currency": "USD", "tiers": [{"per_1000": 1}]},
    "routes": {"search": {"cost": 1}, **{name: {"match": f"GET /v1/{name}", "serve": name} for name in SERVED}},
}
# Each matches at most one account, so that no page fills early.
NARROWED_LISTS = ["/accounts?q=99999", "/accounts?plan=unsold"]
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
# Stands for the number of the call, where a repeat must not be the same.
NTH = "NTH"


def fill(gateway: Gateway, accounts: int, entries: int = ENTRIES) -> None:
    values = {"entries": entries, "others": (accounts - 1) // 4 * 4, "now": int(time.time() * 1000)}
    with closing(sqlite3.connect(gateway.database, isolation_level=None)) as database:
        for statement in Path(__file__).with_suffix(".sql").read_text().split(";\n"):
            database.execute(statement, values)


def timed(what: str, bar: int | None, call: Callable[[str], object], calls: int = CALLS) -> Reading:
    """The first call or the median, whichever is slower, so that a cache hides nothing."""
    times = []
    for number in range(calls):
        began = time.monotonic()
        call(str(number))
        times.append((time.monotonic() - began) * 1000)
    typical = statistics.median(times)
    note = f" (median {figure(typical)} ms)" if times[0] > 2 * typical else ""
    return Reading(f"`{what}`{note}", max(times[0], typical), "ms", bar)


def time_request(
    port: int, headers: dict[str, str], bar: int, line: str, body: dict[str, Any] | None = None, status: int = 200
) -> Reading:
    text = json.dumps(body) if body else ""
    return timed(line, bar, lambda nth: ask(port, line, headers, text.replace(NTH, nth) or None, status))


def time_command(gateway: Gateway, line: str, bar: int | None = 200, calls: int = CALLS) -> Reading:
    return timed(f"metergate {line}", bar, lambda nth: gateway.command(*line.replace(NTH, nth).split()), calls)


def portal_settings(port: int) -> dict[str, Any]:
    address = f"{HOST}:{port}"
    return {"portal": {"listen": address, "url": f"http://{address}", "name": "Example", "api_url": "https://api.example"}}


def time_everything(gateway: Gateway, portal_port: int) -> Iterator[Reading]:
    customer = {"X-Api-Key": secret(0)}
    for name, query in SERVED.items():
        yield time_request(gateway.port, customer, 20, f"GET /v1/{name}{query}")
    page = json.loads(ask(gateway.port, "GET /v1/requests?limit=100", customer).text)
    if len(page["requests"]) != 100:
        raise Failure("the generated ledger's chains are broken")
    request = page["requests"][-1]["id"]
    yield from time_admin(gateway, request)
    yield from time_console(gateway, request)
    yield from time_portal(gateway, portal_port, request)
    yield from time_commands(gateway)


def spare_token(gateway: Gateway) -> str:
    return str(json.loads(gateway.command("token", "create", BUSIEST, "--json"))["id"])


def time_admin(gateway: Gateway, request: str) -> Iterator[Reading]:
    call = partial(time_request, gateway.admin_port, {"Authorization": f"Bearer {ADMIN_TOKEN}"}, 100)
    one, token = f"/v1/accounts/{BUSIEST}", f"/v1/tokens/{spare_token(gateway)}"
    for path in [
        "/v1/accounts",
        "/v1/accounts?search=99999",
        f"/v1/requests/{request}",
        "/v1/credits/quote?credits=5000",
        "/v1/accounts?email=nobody@shop.example",
        "/v1/audit",
        "/v1/jobs",
    ]:
        yield call(f"GET {path}")
    reports = ["/ledger", "/ledger?kind=grant", "/requests", "/requests?route=unused", "/usage", "/statements", "/traffic"]
    for part in ["", "/tokens", "/webhooks", "/deliveries", *reports]:
        yield call(f"GET {one}{part}")
    yield call("POST /v1/tokens/find", {"secret": secret(1)})
    yield call(f"POST /v1/requests/{request}/refund")
    yield call(f"POST {one}/reset-limits")
    yield call("POST /v1/accounts", {"name": f"posted-{NTH}"}, 201)
    yield call(f"PATCH {one}", {"limits": {"create": f"100{NTH}/min"}})
    yield call(f"POST {one}/tokens", None, 201)
    yield call(f"POST {one}/credits", {"credits": 5, "ref": f"posted-{NTH}"})
    yield call(f"PATCH {token}", {"name": NTH})
    yield call(f"POST {token}/rotate")
    yield call(f"DELETE {token}")
    yield call("GET /metrics")


def time_console(gateway: Gateway, request: str) -> Iterator[Reading]:
    welcome = ask(gateway.admin_port, "POST /console/sign-in", FORM, f"token={ADMIN_TOKEN}", 303)
    call = partial(time_request, gateway.admin_port, {"Cookie": welcome.headers["Set-Cookie"].split(";")[0]}, 100)
    own = [f"/accounts/{BUSIEST}{part}" for part in ["", "/ledger", "/statements.csv"]]
    for page in ["", "/accounts", *NARROWED_LISTS, *own, f"/requests/{request}", "/audit", "/backends"]:
        yield call(f"GET /console{page}")
    yield call(f"GET /console/find?q={BUSIEST}", None, 303)


def time_portal(gateway: Gateway, port: int, request: str) -> Iterator[Reading]:
    link = urlsplit(json.loads(gateway.command("account", "portal-link", BUSIEST, "--json"))["url"])
    welcome = ask(port, f"POST {link.path}", FORM, link.query, 303)
    call = partial(time_request, port, {"Cookie": welcome.headers["Set-Cookie"].split(";")[0]}, 100)
    for page in ["", "keys", "usage", f"usage/request?id={request}", "usage.csv", "billing", "webhooks", "prices"]:
        yield call(f"GET /{page}")


def time_commands(gateway: Gateway) -> Iterator[Reading]:
    token = spare_token(gateway)
    for line in [
        "check",
        f"explain GET /v1/search --account {BUSIEST}",
        f"account create typed-{NTH}",
        f"account set {BUSIEST} --limit create=200{NTH}/min",
        f"account show {BUSIEST}",
        "account list",
        "account list --search 99999",
        f"token create {BUSIEST}",
        f"token list {BUSIEST}",
        f"token set {token} --name {NTH}",
        f"token rotate {token}",
        f"token revoke {token}",
        f"credits add {BUSIEST} 5 --ref added-{NTH}",
        f"credits remove {BUSIEST} 5 --ref removed-{NTH}",
        "credits quote 5000",
        f"statements {BUSIEST}",
        f"admin-key create key-{NTH} --role viewer",
        "audit",
        "job list",
    ]:
        yield time_command(gateway, line)
    # These read every account or every entry, so no fixed bar fits. The last also vouches for the generated ledger.
    yield time_command(gateway, "account list --json", bar=None, calls=1)
    yield time_command(gateway, "credits verify", bar=None, calls=1)
