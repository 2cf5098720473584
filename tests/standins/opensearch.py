"""A real OpenSearch server. It has no k-NN plugin; opensearch_proxy.py adds vector search."""

import os
import pwd
import shutil
from pathlib import Path
from typing import Any

import requests

from standins.process import ServerProcess, free_port, installed


def link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


class OpenSearchServer(ServerProcess):
    def launch(self, folder: Path) -> dict[str, Any]:
        # OpenSearch refuses to run as root, and no other user may enter root's cache folder.
        # So it runs from links in the temporary folder.
        home, java = folder / "opensearch", folder / "java"
        distribution = installed("servers/libexec/opensearch")
        shutil.copytree(distribution, home, copy_function=link_or_copy)
        shutil.copytree(installed("servers/lib/jvm"), java, copy_function=link_or_copy)
        for library in installed("servers/lib").glob("libz.so*"):
            link_or_copy(str(library.resolve()), str(java / "lib" / library.name))
        config = shutil.copytree(distribution / "config", folder / "config")
        (home / "logs").mkdir(exist_ok=True)
        (home / "plugins").mkdir(exist_ok=True)

        settings = {
            "discovery.type": "single-node",
            "network.host": "127.0.0.1",
            "http.port": self.port,
            "transport.port": free_port(),
            "path.data": folder / "data",
            "cluster.routing.allocation.disk.threshold_enabled": "false",
        }
        launch: dict[str, Any] = {
            "args": [home / "bin/opensearch", *(f"-E{k}={v}" for k, v in settings.items())],
            "env": {
                "PATH": os.defpath,
                "OPENSEARCH_JAVA_HOME": str(java),
                "OPENSEARCH_JAVA_OPTS": "-Xms512m -Xmx512m -XX:TieredStopAtLevel=1",
                "OPENSEARCH_PATH_CONF": str(config),
                "OPENSEARCH_TMPDIR": str(folder),
            },
        }
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            for path in (folder, home / "logs", config, *config.rglob("*")):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
            launch |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        return launch

    def is_ready(self) -> bool:
        health = f"{self.url}/_cluster/health?wait_for_status=yellow&timeout=1s"
        return super().is_ready() and requests.get(health).ok
