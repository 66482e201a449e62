"""Puts a gateway under load, and works out what each request cost it."""

import statistics
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from .client import ask
from .gateway import ACCOUNTS, secret
from .lab import HOST, Failure, Lab, Server, output_of, tool

# See load.lua.
UNIQUE = "<unique-in-each-request>"
ADDRESS = "<new-address>"
STREAMS_PER_CONNECTION = 16


class Pace(NamedTuple):
    rounds: int
    seconds: int


@dataclass(frozen=True)
class Traffic:
    method: str = "GET"
    target: str = "/v1/search?q=rust&limit=10"
    body: str = ""
    accounts: int = ACCOUNTS
    in_flight: int = 128
    idempotency_key: str = ""
    # Like `Name: value`.
    header: str = ""
    http2: bool = False
    status: int = 200
    # What a response's headers or body must hold, to show that the feature being measured is at work.
    proof: str = ""

    def tokens(self) -> list[str]:
        return [f"mg_{UNIQUE}"] if self.status == 401 else [secret(number) for number in range(self.accounts)]


class Tally(NamedTuple):
    responses: float
    refused: float
    lost: float
    microseconds: float
    p50: float
    p99: float


class Sample(NamedTuple):
    """CPU times are microseconds a request, `cpu` with the stores' included; latencies are milliseconds."""

    cpu: float
    stores_cpu: float
    rate: float
    p50: float
    p99: float


def median(samples: list[Sample]) -> Sample:
    return Sample(*(statistics.median(column) for column in zip(*samples, strict=True)))


@dataclass
class Subject:
    lab: Lab
    traffic: Traffic
    gateway: Server
    stores: list[Server] = field(default_factory=list)
    certificate: Path | None = None

    def warm_up(self) -> None:
        traffic = self.traffic
        if traffic.idempotency_key and UNIQUE not in traffic.idempotency_key:
            for token in traffic.tokens():
                self._ask(token)
        self.sample(1)
        if traffic.proof not in self._ask(traffic.tokens()[0]):
            raise Failure(f"the response to {traffic.method} {traffic.target} lacks `{traffic.proof}`")

    def sample(self, seconds: int) -> Sample:
        servers = [self.gateway, *self.stores]
        before = [server.cpu_seconds() for server in servers]
        tally = self._h2load(seconds) if self.traffic.http2 else self._wrk(seconds)
        spent = [server.cpu_seconds() - start for server, start in zip(servers, before, strict=True)]

        # A limit of one a minute lets each account through once, or twice as the minute turns.
        excused = 2 * self.traffic.accounts if self.traffic.status == 429 else 0
        unintended = tally.refused if self.traffic.status == 200 else tally.responses - tally.refused
        if tally.lost or unintended > excused or not tally.responses:
            raise Failure(f"meant to get {self.traffic.status} from {self.gateway.process.args!r}, but got {tally}")
        cpu = [each * 1e6 / tally.responses for each in spent]
        rate = tally.responses * 1e6 / tally.microseconds
        return Sample(sum(cpu), sum(cpu[1:]), rate, tally.p50 / 1000, tally.p99 / 1000)

    def _ask(self, token: str) -> str:
        traffic = self.traffic
        headers = {"X-Api-Key": token, "Content-Type": "application/json"}
        if traffic.idempotency_key:
            headers["Idempotency-Key"] = traffic.idempotency_key
        line = f"{traffic.method} {traffic.target}"
        response = ask(self.gateway.port, line, headers, traffic.body or None, traffic.status, self.certificate)
        return str(response.headers).lower() + response.text

    def _url(self) -> str:
        return f"{'https' if self.certificate else 'http'}://{HOST}:{self.gateway.port}{self.traffic.target}"

    def _wrk(self, seconds: int) -> Tally:
        traffic = self.traffic
        # Named by port, since several gateways may be loaded at once.
        tokens = self.lab.write(f"tokens-{self.gateway.port}", "\n".join(traffic.tokens()))
        body = self.lab.write(f"body-{self.gateway.port}", traffic.body)
        options = [
            "-t1",
            f"-c{traffic.in_flight}",
            f"-d{seconds}",
            "--timeout=30",
            "-s",
            Path(__file__).parent / "load.lua",
        ]
        headers = [f"Idempotency-Key: {traffic.idempotency_key}"] * bool(traffic.idempotency_key)
        headers += [traffic.header] * bool(traffic.header)
        printed = output_of(tool("wrk", "wrk"), *options, self._url(), "--", tokens, traffic.method, body, *headers)
        return Tally(*map(float, printed.splitlines()[-1].split()))

    def _h2load(self, seconds: int) -> Tally:
        """h2load can vary only the URL, so the token goes in the query."""
        urls = self.lab.write("urls", "\n".join(f"{self._url()}&key={token}" for token in self.traffic.tokens()))
        log = self.lab.write("h2load.log", "")
        shape = [f"-c{self.traffic.in_flight // STREAMS_PER_CONNECTION}", f"-m{STREAMS_PER_CONNECTION}"]
        output_of(tool("h2load", "nghttp2-client"), *shape, f"-D{seconds}", "-i", urls, f"--log-file={log}")
        rows = [line.split() for line in log.read_text().splitlines()]
        statuses = [int(status) for _, status, _ in rows]
        if len(rows) < 2:
            raise Failure("h2load got no responses")
        centiles = statistics.quantiles((int(took) for _, _, took in rows), n=100)
        refused, lost = sum(status >= 400 for status in statuses), statuses.count(-1)
        return Tally(len(rows), refused, lost, seconds * 1e6, centiles[49], centiles[98])
