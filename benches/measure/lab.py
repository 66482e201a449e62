"""A temporary folder and the processes that run in it, all gone when a measurement ends."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HOST = "127.0.0.1"
CORES = sorted(os.sched_getaffinity(0))
GATEWAY_CORE = CORES[:1]
LONGEST_WAIT = 60


class Failure(Exception):
    """Why there is no figure that could be trusted."""


def tool(name: str, package: str, *folders: Path) -> str:
    search = os.pathsep.join([*map(str, folders), os.environ["PATH"], "/usr/sbin"])
    if found := shutil.which(name, path=search):
        return found
    raise Failure(f"{name} is missing: apt-get install {package}")


def on_cores(cores: list[int]) -> list[str]:
    return [tool("taskset", "util-linux"), "-c", ",".join(map(str, cores))]


def output_of(*command: object, **options: Any) -> str:
    words = list(map(str, command))
    ended = subprocess.run(words, capture_output=True, text=True, check=False, **options)
    if ended.returncode:
        raise Failure(f"`{' '.join(words)}` failed:\n{ended.stderr or ended.stdout}")
    return str(ended.stdout)


def wait_until(what: str, holds: Callable[[], bool], pause: float = 0.01) -> None:
    deadline = time.monotonic() + LONGEST_WAIT
    while not holds():
        if time.monotonic() > deadline:
            raise Failure(f"waited {LONGEST_WAIT} s in vain for {what}")
        time.sleep(pause)


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    port: int
    log: Path

    def cpu_seconds(self) -> float:
        """With its children, living or ended, because PostgreSQL forks for each connection."""
        ticks = 0
        for stat in Path("/proc").glob("[0-9]*"):
            with suppress(FileNotFoundError, ProcessLookupError):
                fields = (stat / "stat").read_bytes().rpartition(b")")[2].split()
                if self.process.pid in (int(stat.name), int(fields[1])):
                    ticks += sum(map(int, fields[11:15]))
        return ticks / os.sysconf("SC_CLK_TCK")

    def resident_bytes(self) -> int:
        return int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


class Lab(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="metergate-bench-")))
        self._ports: set[int] = set()

    def free_port(self) -> int:
        while True:
            with socket.create_server((HOST, 0)) as listener:
                port: int = listener.getsockname()[1]
            if port not in self._ports:
                self._ports.add(port)
                return port

    def write(self, name: str, text: str) -> Path:
        file = self.folder / name
        file.write_text(text, encoding="utf-8")
        return file

    def start(self, port: int, *command: object, **options: Any) -> Server:
        """Returns once `port` accepts connections."""
        words, log = list(map(str, command)), self.folder / f"{port}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                words, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options
            )
        self.callback(stop, process)

        def is_listening() -> bool:
            if process.poll() is not None:
                raise Failure(f"`{' '.join(words)}` ended:\n{log.read_text()[-2000:]}")
            with socket.socket() as probe:
                return probe.connect_ex((HOST, port)) == 0

        wait_until(f"`{' '.join(words)}` to listen", is_listening)
        return Server(process, port, log)


def stop(process: subprocess.Popen[bytes]) -> None:
    """SIGINT is the quick and orderly way out of every server here, PostgreSQL's children included."""
    process.send_signal(signal.SIGINT)
    try:
        process.wait(5)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
