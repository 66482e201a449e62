"""Configures, fills and starts metergate."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from .client import ask
from .lab import GATEWAY_CORE, HOST, Failure, Lab, Server, on_cores, output_of, wait_until

BINARY = Path(os.environ.get("METERGATE") or Path(__file__).parents[2] / "target/release/metergate").resolve()
ADMIN_TOKEN = "only-for-the-benchmark-on-loopback"
ACCOUNTS = 10_000
OPENING_CREDITS = 10**9
# A minute's limit that is counted in full and never reached.
AMPLE = 100_000_000
CEILING = 20
CLAMP = {"limit": {"max": CEILING}}


def account(number: int) -> str:
    return f"customer-{number}"


def secret(number: int) -> str:
    return "mg_" + hashlib.sha256(account(number).encode()).hexdigest()[:32]


def rate_buckets(limit: int = AMPLE) -> dict[str, Any]:
    return {
        "create": {"per": "token", "kind": "window", "limit": f"{limit}/min"},
        "account": {"per": "account", "kind": "token_bucket", "limit": f"{limit}/min"},
    }


def merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """At any depth. None removes a key."""
    result = base | changes
    for key in base.keys() & changes.keys():
        if isinstance(base[key], dict) and isinstance(changes[key], dict):
            result[key] = merged(base[key], changes[key])
    return {key: value for key, value in result.items() if value is not None}


class Gateway:
    """One thread, no access log, SQLite and two limits on each request, unless `changes` say otherwise."""

    def __init__(self, lab: Lab, backend: Server, *changes: dict[str, Any]) -> None:
        self.lab, self.port, self.admin_port = lab, lab.free_port(), lab.free_port()
        self.database = lab.folder / "metergate.db"
        settings = {
            "listen": f"{HOST}:{self.port}",
            "admin": {"listen": f"{HOST}:{self.admin_port}", "token": ADMIN_TOKEN},
            "threads": 1,
            "shutdown_grace": "1s",
            "log": {"access": False},
            "database": {"url": f"sqlite://{self.database.name}"},
            "upstreams": {"default": {"url": f"http://{HOST}:{backend.port}"}},
            "buckets": rate_buckets(),
            "defaults": {"buckets": list(rate_buckets())},
            "routes": {
                "search": {"match": "GET|POST /v1/search", "clamp": CLAMP},
                "files": {"match": "GET /files/{name}"},
            },
        }
        for change in changes:
            settings = merged(settings, change)
        self.config = lab.write("metergate.yaml", json.dumps(settings, indent=1))

    def command(self, *words: object) -> str:
        return output_of(*on_cores(GATEWAY_CORE), BINARY, "--config", self.config, *words)

    def accounts_file(self, count: int) -> Path:
        lines = (
            {"name": account(number), "credits": OPENING_CREDITS, "tokens": [{"secret": secret(number)}]}
            for number in range(count)
        )
        return self.lab.write("accounts.jsonl", "\n".join(map(json.dumps, lines)))

    def add_accounts(self, count: int = ACCOUNTS) -> None:
        self.command("import", self.accounts_file(count))

    def start(self, cores: list[int] = GATEWAY_CORE) -> Server:
        server = self.lab.start(self.port, *on_cores(cores), BINARY, "--config", self.config, "serve")
        wait_until("/readyz", self._is_ready)
        return server

    def _is_ready(self) -> bool:
        with suppress(Failure):
            ask(self.admin_port, "GET /readyz")
            return True
        return False

    def metric(self, name: str, label: str = "") -> float:
        """The sum of the series that have `label`."""
        lines = ask(self.admin_port, "GET /metrics").text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(name) and label in line)

    def check_health(self) -> None:
        """wrk cannot tell an intended refusal from a failure."""
        if failed := self.metric("metergate_requests_total", 'status="5xx"'):
            raise Failure(f"metergate gave {failed:.0f} requests a 5xx")
