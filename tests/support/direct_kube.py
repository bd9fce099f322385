"""Speaks plain HTTP to the tests' own API server, at under half of what urllib3 costs for each request.

The connections are still urllib3's. Watches, other servers, daemons and the adapters' tests use all of it.
"""

from contextlib import suppress
from io import BytesIO

import urllib3


def speak_directly(manager, server):
    pool = manager.connection_from_url(server)

    def urlopen(method, url, *, body=None, headers=None, **options):
        if url.startswith(f"{server}/") and "watch=" not in url and (connection := _connected(pool)):
            try:
                connection.sock.settimeout(options.get("timeout", pool.timeout).read_timeout)
                return exchange(connection.sock, method, url.removeprefix(server), headers or {}, body or b"")
            except BaseException as error:
                connection.close()
                if isinstance(error, OSError):
                    raise urllib3.exceptions.ProtocolError(error) from error
                raise
            finally:
                pool._put_conn(connection)
        return type(manager).urlopen(manager, method, url, body=body, headers=headers, **options)

    manager.urlopen = urlopen


def _connected(pool):
    """None if that fails, and then urllib3 tries again and says why."""
    connection = pool._get_conn()
    with suppress(OSError, urllib3.exceptions.HTTPError):
        if connection.is_closed:
            connection.connect()
        return connection
    connection.close()
    pool._put_conn(connection)
    return None


def exchange(socket, method, path, headers, body):
    body = body.encode() if isinstance(body, str) else body
    lines = [f"{method} {path} HTTP/1.1", "Host: localhost", f"Content-Length: {len(body)}"]
    socket.sendall("\r\n".join([*lines, *map(": ".join, headers.items()), "", ""]).encode() + body)
    with socket.makefile("rb") as answer:
        status, headers = int(_line(answer).split()[1]), {}
        while line := _line(answer):
            name, _, headers[name] = line.partition(": ")
        if headers.pop("Transfer-Encoding", None):
            data = b""
            while size := int(_line(answer), 16):
                data += answer.read(size)
                _line(answer)
            _line(answer)
        else:
            data = answer.read(int(headers["Content-Length"]))
    return urllib3.HTTPResponse(BytesIO(data), headers, status, preload_content=False)


def _line(answer):
    if not (line := answer.readline()).endswith(b"\r\n"):
        raise urllib3.exceptions.ProtocolError("the API server closed the connection")
    return line[:-2].decode()
