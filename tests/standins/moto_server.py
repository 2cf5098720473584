"""moto, which serves SQS and keeps the state behind the Glue stand-in."""

import sys
from pathlib import Path
from typing import Any

from standins.credentials import isolated_environment
from standins.process import ServerProcess


class MotoServer(ServerProcess):
    def launch(self, folder: Path) -> dict[str, Any]:
        return {
            "args": [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(self.port)],
            "env": isolated_environment(),
        }
