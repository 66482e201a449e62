"""Single requests, whose status is always checked."""

import http.client
import ssl
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from .lab import HOST, PATIENCE, Failure


@dataclass
class Answer:
    headers: http.client.HTTPMessage
    text: str


def ask(
    port: int,
    line: str,
    headers: dict[str, str] | None = None,
    body: str | None = None,
    status: int = 200,
    certificate: Path | None = None,
) -> Answer:
    """`line` is a method and a target, such as `GET /readyz`."""
    connection = http.client.HTTPConnection(HOST, port, timeout=PATIENCE)
    if certificate:
        trust = ssl.create_default_context(cafile=certificate)
        connection = http.client.HTTPSConnection(HOST, port, timeout=PATIENCE, context=trust)
    method, target = line.split()
    with closing(connection):
        try:
            connection.request(method, target, body, headers or {})
            response = connection.getresponse()
            text = response.read().decode()
        except (OSError, http.client.HTTPException) as error:
            raise Failure(f"{line} got no answer: {error}") from error
    if response.status != status:
        raise Failure(f"{line} got {response.status}, not {status}: {text[:300]}")
    return Answer(response.headers, text)
