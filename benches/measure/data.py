"""Time and peak memory of `import`, `restore`, `backup` and `retention`, on either database."""

import json
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage
from typing import NamedTuple

from . import history, nginx, stores, table
from .client import ask
from .gateway import BINARY, OPENING_CREDITS, Gateway, account, secret
from .lab import GATEWAY_CORE, Failure, Lab, on_cores

DATABASES = {
    "sqlite": lambda _: stores.Store({"database": {"url": "sqlite://measured.db"}}),
    "postgres": stores.postgres,
}
NAMES = [f"{trial}-{database}" for trial in ("import", "history") for database in DATABASES]
# The second import is this many times the first.
GROWTH = 8
ENTRIES_AN_ACCOUNT = 50
SAMPLE_SECONDS = 0.02
LONGEST_FOLDING = 3600


class Cost(NamedTuple):
    what: str
    seconds: float
    # metergate's own, without PostgreSQL's.
    cpu_seconds: float
    peak_megabytes: float


def peak_megabytes(pid: int) -> float:
    """Not from `getrusage`, whose peak for a child includes the memory of this process. An ended process has none."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0


def measure(what: str, gateway: Gateway, *words: object) -> Cost:
    line = [*on_cores(GATEWAY_CORE), *map(str, [BINARY, "--config", gateway.config, *words])]
    began, cpu, peak = time.monotonic(), sum(getrusage(RUSAGE_CHILDREN)[:2]), 0.0
    with subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        while process.returncode is None:
            peak = max(peak, peak_megabytes(process.pid))
            with suppress(subprocess.TimeoutExpired):
                _, complaint = process.communicate(timeout=SAMPLE_SECONDS)
    if process.returncode:
        raise Failure(f"`{' '.join(line)}` failed:\n{complaint}")
    return Cost(what, time.monotonic() - began, sum(getrusage(RUSAGE_CHILDREN)[:2]) - cpu, peak)


def imports(lab: Lab, database: stores.Store, accounts: int) -> Iterator[Cost]:
    gateway, file = Gateway(lab, nginx.backend(lab), database.settings), lab.folder / "accounts.csv"
    for numbers, note in [(range(accounts), ""), (range(accounts, (1 + GROWTH) * accounts), " more")]:
        with file.open("w", encoding="utf-8") as rows:
            rows.write("name,credits,secret\n")
            rows.writelines(f"{account(number)},{OPENING_CREDITS},{secret(number)}\n" for number in numbers)
        yield measure(f"`import` of {len(numbers):,}{note} accounts, each with a token", gateway, "import", file)
    if json.loads(gateway.command("credits", "verify", "--json"))["accounts"] != (1 + GROWTH) * accounts:
        raise Failure("the imports left accounts out")


def long_history(lab: Lab, database: stores.Store, accounts: int) -> Iterator[Cost]:
    """The history is generated in a SQLite file, which then serves as the backup to restore."""
    backend, entries = nginx.backend(lab), ENTRIES_AN_ACCOUNT * accounts
    source = Gateway(lab, backend, history.SETTINGS)
    source.add_accounts(accounts)
    history.fill(source, accounts, entries)

    gateway = Gateway(lab, backend, history.SETTINGS, database.settings)
    yield measure(f"`restore` of {accounts:,} accounts and {entries:,} entries", gateway, "restore", source.database)
    yield measure("`backup` of them", gateway, "backup", lab.folder / "backup.db")
    yield fold(Gateway(lab, backend, history.SETTINGS, database.settings, {"retention": "1d"}))


def fold(gateway: Gateway) -> Cost:
    """The peak is the whole gateway's, with its accounts. Beside it, one client makes paid requests."""
    server = gateway.start()
    began, cpu, at_start, slowest = time.monotonic(), server.cpu_seconds(), peak_megabytes(server.process.pid), 0.0
    while not (done := re.search(r"^.*folded old requests.*$", server.log.read_text(), re.MULTILINE)):
        sent = time.monotonic()
        if sent > began + LONGEST_FOLDING:
            raise Failure(f"folding did not end:\n{server.log.read_text()[-2000:]}")
        ask(gateway.port, "GET /v1/search", {"X-Api-Key": secret(0)})
        slowest = max(slowest, time.monotonic() - sent)
        time.sleep(5 * SAMPLE_SECONDS)
    entries = int(re.findall(r"entries\W+(\d+)", done[0])[0])
    what = f"`retention` folding {entries:,} of them (ready at {at_start:.0f} MB; slowest request {1000 * slowest:.0f} ms)"
    cost = Cost(what, time.monotonic() - began, server.cpu_seconds() - cpu, peak_megabytes(server.process.pid))
    gateway.command("credits", "verify")
    return cost


def run(names: list[str], accounts: int) -> None:
    table.begin("Moving and removing data", ["trial", "what"], ["s", "CPU, s", "peak, MB"])
    for name in names:
        trial, database = name.split("-")
        with Lab() as lab:
            for cost in (imports if trial == "import" else long_history)(lab, DATABASES[database](lab), accounts):
                table.row(f"`{name}`", *cost)
