"""`tidemark mcp` behind the `mcp` package's client, for tests that are not asynchronous."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.types import TextContent, Tool

from standins.binaries import Tidemark, binary


@dataclass
class Agent:
    portal: BlockingPortal
    client: Client

    def tools(self) -> list[Tool]:
        return self.portal.call(self.client.list_tools).tools

    def __call__(self, tool: str, **arguments: object) -> Any:
        return json.loads(self.text(tool, arguments, is_error=False))

    def refusal(self, tool: str, **arguments: object) -> str:
        return self.text(tool, arguments, is_error=True)

    def text(self, tool: str, arguments: dict[str, object], is_error: bool) -> str:
        result = self.portal.call(self.client.call_tool, tool, arguments)
        [content] = result.content
        assert isinstance(content, TextContent)
        assert result.is_error == is_error, f"{tool} {arguments}: {content.text}"
        return content.text


@contextmanager
def agent_of(tidemark: Tidemark, *flags: object, mode: str = "auto") -> Iterator[Agent]:
    lake = ["--lake", tidemark.lake] if tidemark.lake else []
    server = StdioServerParameters(
        command=str(binary("tidemark")),
        args=["mcp", *lake, *map(str, flags)],
        env=tidemark.environment,
        cwd=tidemark.folder,
    )
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(server, mode=mode)) as client,
    ):
        yield Agent(portal, client)
