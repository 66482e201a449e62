"""Whether requests are delayed while webhooks are delivered, and a tenth of the receivers hang."""

import asyncio
import json
import statistics
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from . import nginx, table
from .client import ask
from .gateway import ADMIN_TOKEN, Gateway, account, secret
from .lab import HOST, Failure, Lab, wait_until

NAMES = ["deliveries"]
RECEIVERS = 100
# Every tenth receiver never responds.
HANGING = range(0, RECEIVERS, 10)
REQUESTS_A_SECOND = 100
# In milliseconds, at the 99th percentile. The hanging receivers would show as thousands.
MOST_ADDED_DELAY = 10
ADMIN = {"Authorization": f"Bearer {ADMIN_TOKEN}"}


class Receivers:
    """One server on loopback. A receiver is a path, like /7."""

    def __init__(self, port: int) -> None:
        self.port = port
        # The time of each delivery that was accepted, by its id.
        self.accepted: dict[str, float] = {}

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            line, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().splitlines()
            headers = dict(header.split(": ", 1) for header in lines)
            await reader.readexactly(int(headers["content-length"]))
            if int(line.split()[1][1:]) not in HANGING:
                self.accepted.setdefault(headers["webhook-id"], time.monotonic())
                writer.write(b"HTTP/1.1 204 No Content\r\n\r\n")
            await reader.read()
        except (OSError, asyncio.IncompleteReadError):
            pass
        finally:
            writer.close()

    @contextmanager
    def running(self) -> Iterator[None]:
        loop = asyncio.new_event_loop()
        server = loop.run_until_complete(asyncio.start_server(self.serve, HOST, self.port, backlog=1024))
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        thread.start()
        try:
            yield
        finally:
            loop.call_soon_threadsafe(server.close)
            loop.call_soon_threadsafe(loop.stop)
            thread.join()


def paced(count: int, seconds: float) -> Iterator[int]:
    began = time.monotonic()
    for number in range(count):
        time.sleep(max(0, began + number * seconds / count - time.monotonic()))
        yield number


def latencies(gateway: Gateway, seconds: int) -> list[float]:
    """Of charged requests, in milliseconds."""
    taken = []
    for number in paced(REQUESTS_A_SECOND * seconds, seconds):
        began = time.monotonic()
        ask(gateway.port, "GET /v1/search?q=rust", {"X-Api-Key": secret(number % RECEIVERS)})
        taken.append((time.monotonic() - began) * 1000)
    return taken


def cause_events(gateway: Gateway, endpoints: list[str], count: int, seconds: int) -> dict[str, float]:
    """Returns the time at which each delivery to a working receiver was stored."""
    stored = {}
    for number in paced(count, seconds):
        sent = ask(gateway.admin_port, f"POST /v1/webhooks/{endpoints[number % RECEIVERS]}/test", ADMIN)
        if number % RECEIVERS not in HANGING:
            stored[json.loads(sent.text)["id"]] = time.monotonic()
    return stored


def centile(values: list[float], which: int) -> float:
    return statistics.quantiles(values, n=100, method="inclusive")[which - 1]


def run(per_minute: int, seconds: int) -> bool:
    count = per_minute * seconds // 60
    if count < RECEIVERS:
        raise Failure(f"{count} deliveries would not reach each of the {RECEIVERS} receivers")
    with Lab() as lab:
        receivers = Receivers(lab.free_port())
        lab.enter_context(receivers.running())
        settings = {"routes": {"search": {"cost": 1}}, "webhooks": {"allow_private": True}}
        gateway = Gateway(lab, nginx.backend(lab), settings)
        gateway.add_accounts(RECEIVERS)
        gateway.start()
        endpoints = []
        for number in range(RECEIVERS):
            body = json.dumps({"url": f"http://{HOST}:{receivers.port}/{number}"})
            added = ask(gateway.admin_port, f"POST /v1/accounts/{account(number)}/webhooks", ADMIN, body, 201)
            endpoints.append(json.loads(added.text)["id"])

        latencies(gateway, 1)
        quiet = latencies(gateway, min(seconds, 10))
        with ThreadPoolExecutor() as pool:
            began = time.monotonic()
            causing = pool.submit(cause_events, gateway, endpoints, count, seconds)
            busy, stored = latencies(gateway, seconds), causing.result()
        rate = count * 60 / (max(stored.values()) - began)
        wait_until("every delivery to a working receiver", lambda: stored.keys() <= receivers.accepted.keys())
        gateway.check_health()

    lags = [(receivers.accepted[delivery] - at) * 1000 for delivery, at in stored.items()]
    is_quick, kept_pace = centile(busy, 99) <= centile(quiet, 99) + MOST_ADDED_DELAY, rate >= 0.95 * per_minute
    table.begin("Webhooks, with a tenth of the receivers hanging", ["what"], ["median, ms", "p99, ms", "bar"])
    table.row("A charged request, with no deliveries", centile(quiet, 50), centile(quiet, 99), "")
    bar = table.verdict(f"p99 within {MOST_ADDED_DELAY} ms of that", is_quick)
    table.row(f"The same, beside {rate:,.0f} deliveries a minute", centile(busy, 50), centile(busy, 99), bar)
    bar = table.verdict(f"{per_minute:,} a minute", kept_pace)
    table.row("From an event to a working receiver", centile(lags, 50), centile(lags, 99), bar)
    return is_quick and kept_pace
