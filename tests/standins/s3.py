"""MinIO: a real S3 server, with conditional writes."""

from pathlib import Path
from typing import Any

import requests

from standins.credentials import ACCESS_KEY, SECRET_KEY
from standins.process import ServerProcess, installed


class S3Server(ServerProcess):
    def launch(self, folder: Path) -> dict[str, Any]:
        minio = installed("servers/bin/minio")
        return {
            "args": [minio, "server", "--quiet", "--address", f"127.0.0.1:{self.port}", "data"],
            "env": {
                "HOME": str(folder),
                "MINIO_ROOT_USER": ACCESS_KEY,
                "MINIO_ROOT_PASSWORD": SECRET_KEY,
                "MINIO_BROWSER": "off",
                "MINIO_CALLHOME_ENABLE": "off",
                "MINIO_UPDATE": "off",
            },
        }

    def is_ready(self) -> bool:
        return super().is_ready() and requests.get(f"{self.url}/minio/health/cluster").ok
