"""Single requests, whose status is always checked."""

import http.client
import ssl
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from .lab import HOST, LONGEST_WAIT, Failure


@dataclass
class Response:
    headers: http.client.HTTPMessage
    text: str


def ask(
    port: int,
    line: str,
    headers: dict[str, str] | None = None,
    body: str | None = None,
    status: int = 200,
    certificate: Path | None = None,
) -> Response:
    """`line` is a method and a target, such as `GET /readyz`."""
    connection = http.client.HTTPConnection(HOST, port, timeout=LONGEST_WAIT)
    if certificate:
        trust = ssl.create_default_context(cafile=certificate)
        connection = http.client.HTTPSConnection(HOST, port, timeout=LONGEST_WAIT, context=trust)
    method, target = line.split()
    with closing(connection):
        try:
            connection.request(method, target, body, headers or {})
            response = connection.getresponse()
            text = response.read().decode()
        except (OSError, http.client.HTTPException) as error:
            raise Failure(f"{line} got no response: {error}") from error
    if response.status != status:
        raise Failure(f"{line} got {response.status}, not {status}: {text[:300]}")
    return Response(response.headers, text)
