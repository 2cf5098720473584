"""A small threaded HTTP server, for the stand-ins that run in the test's own process."""

import json
import threading
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    body: bytes


@dataclass
class Response:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)


#: Closes the connection without a word.
NO_REPLY = Response(0)
JSON_TYPE = {"Content-Type": "application/json"}


def answer(status: int, body: object) -> Response:
    return Response(status, json.dumps(body).encode(), dict(JSON_TYPE))


class _Server(ThreadingHTTPServer):
    # The default of 5 resets connections when a function opens many at once.
    request_queue_size = 256


class HttpServer(ABC):
    @abstractmethod
    def respond(self, request: Request) -> Response: ...

    def __enter__(self) -> Self:
        respond = self.respond

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def handle(self) -> None:
                with suppress(ConnectionError):
                    super().handle()

            def serve(self) -> None:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                response = respond(Request(self.command, self.path, self.headers, body))
                if response is NO_REPLY:
                    self.close_connection = True
                    return
                self.send_response(response.status)
                for name, value in response.headers.items():
                    self.send_header(name, value)
                self.send_header("Content-Length", str(len(response.body)))
                self.end_headers()
                if self.command != "HEAD":
                    self.wfile.write(response.body)

            do_DELETE = do_GET = do_HEAD = do_POST = do_PUT = serve

            def log_message(self, *_: object) -> None:
                pass

        self._server = _Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
