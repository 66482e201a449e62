"""Redis and PostgreSQL, in the shapes that are measured."""

import os
import queue
import shutil
import socket
import subprocess
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .lab import HOST, Lab, Server, output_of, tool, wait_until

RELAY_DELAY = 0.001


@dataclass
class Store:
    """What a gateway's configuration says of it, and the servers whose CPU time counts."""

    settings: dict[str, Any] = field(default_factory=dict)
    servers: list[Server] = field(default_factory=list)


def redis_server(lab: Lab, *options: object) -> Server:
    port = lab.free_port()
    return lab.start(port, tool("redis-server", "redis-server"), "--bind", HOST, "--port", port, "--save", "", *options)


def redis_cli(server: Server, *words: str) -> str:
    return output_of(tool("redis-cli", "redis-tools"), "-h", HOST, "-p", server.port, *words).strip()


def shared_limits(servers: list[Server], **address: object) -> Store:
    # Falling back on local limits would flatter the figure, so it is made an error.
    return Store({"redis": {**address, "on_failure": "deny", "timeout": "2s"}}, servers)


def redis(lab: Lab) -> Store:
    server = redis_server(lab)
    return shared_limits([server], url=f"redis://{HOST}:{server.port}")


def redis_cluster(lab: Lab) -> Store:
    shards = [
        redis_server(lab, "--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-config-file", f"{bus}.nodes")
        for bus in [lab.free_port() for _ in range(3)]
    ]
    addresses = [f"{HOST}:{shard.port}" for shard in shards]
    redis_cli(shards[0], "--cluster", "create", *addresses, "--cluster-yes")
    wait_until("the cluster", lambda: all("state:ok" in redis_cli(shard, "cluster", "info") for shard in shards))
    return shared_limits(shards, cluster=[f"redis://{address}" for address in addresses])


def distant_redis(lab: Lab) -> Store:
    """Behind a relay that holds each reply back. The relay stands for the network, so its CPU time is not counted."""
    server = redis_server(lab)
    listener = lab.enter_context(socket.create_server((HOST, 0)))
    lab.callback(listener.shutdown, socket.SHUT_RDWR)

    def accept() -> None:
        with suppress(OSError):
            while True:
                near, far = listener.accept()[0], socket.create_connection((HOST, server.port))
                relay(near, far, 0)
                relay(far, near, RELAY_DELAY)

    threading.Thread(target=accept, daemon=True).start()
    return shared_limits([server], url=f"redis://{HOST}:{listener.getsockname()[1]}")


def relay(source: socket.socket, sink: socket.socket, delay: float) -> None:
    """Reads and writes apart, so that delays overlap as they do on a wire."""
    wire: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()
    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def read() -> None:
        with suppress(OSError):
            while data := source.recv(1 << 16):
                wire.put((time.monotonic() + delay, data))
        wire.put((0, b""))

    def write() -> None:
        with suppress(OSError):
            for due, data in iter(wire.get, (0, b"")):
                time.sleep(max(0, due - time.monotonic()))
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    for half in (read, write):
        threading.Thread(target=half, daemon=True).start()


def postgres(lab: Lab) -> Store:
    def program(name: str) -> str:
        return tool(name, "postgresql", *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))

    initdb, data, port = program("initdb"), lab.folder / "postgres", lab.free_port()
    data.mkdir()
    # It refuses to run as root.
    user = "postgres" if os.geteuid() == 0 else None
    if user:
        lab.folder.chmod(0o711)
        shutil.chown(data, user)
    output_of(initdb, "-D", data, "-U", "bench", "-A", "trust", "-E", "UTF8", "--no-sync", user=user, cwd=data)
    server = lab.start(port, program("postgres"), "-D", data, "-h", HOST, "-p", port, "-k", "", user=user)
    is_ready = [program("pg_isready"), "-q", "-h", HOST, "-p", str(port), "-U", "bench", "-d", "postgres"]
    wait_until("PostgreSQL", lambda: subprocess.call(is_ready) == 0)
    return Store({"database": {"url": f"postgres://bench@{HOST}:{port}/postgres"}}, [server])
