"""MiniStack, an emulator of AWS that has CloudFormation and Lambda, and `sam deploy` on it."""

import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from pyiceberg.catalog.glue import GlueCatalog

from standins.credentials import ACCOUNT, boto_client, isolated_environment, pyiceberg_storage
from standins.process import ServerProcess, installed

#: The binary that the Makefile packs, by the function's logical id.
BINARIES = {
    "Writer": "writer",
    "Committer": "committer",
    "TableWorker": "committer",
    "Maintainer": "maintainer",
    "Views": "views",
}


def bootstrap(binaries: Path) -> str:
    """One package for every function, so that the template needs no `sam build` and no edit.

    It runs each binary where it lies, since a debug build is too large to zip in good time.
    """
    cases = "".join(
        f"*-{function}-*) exec {shlex.quote(str(binaries / name))} ;;\n"
        for function, name in BINARIES.items()
    )
    return (
        '#!/bin/sh\nexport TIDEMARK_CONFIG="$LAMBDA_TASK_ROOT/tidemark.toml"\n'
        f"case $AWS_LAMBDA_FUNCTION_NAME in\n{cases}esac\nexit 1\n"
    )


class MiniStack(ServerProcess):
    def launch(self, folder: Path) -> dict[str, Any]:
        settings = {
            "BIND_HOST": "127.0.0.1",
            "GATEWAY_PORT": str(self.port),
            "MINISTACK_HOST": "127.0.0.1",
            "MINISTACK_ACCOUNT_ID": ACCOUNT,
            "LAMBDA_EXECUTOR": "local",
            # Each would listen on every interface.
            "SFTP_ENABLED": "0",
            "IOT_MTLS_ENABLED": "0",
            # It would remove the containers of any other MiniStack.
            "DOCKER_HOST": f"unix://{folder}/no-docker",
            "TMPDIR": str(folder),
        }
        return {"args": [installed("ministack/bin/ministack")], "env": self.environment | settings}

    def __exit__(self, *error: object) -> None:
        if any(error):
            # It has the functions' errors, and pytest shows it with the failure.
            print(self.log())
        super().__exit__(*error)

    @property
    def environment(self) -> dict[str, str]:
        """A whole environment, in which a program's AWS calls all go to the emulator."""
        return isolated_environment() | {"AWS_ENDPOINT_URL": self.url}

    def client(self, service: str) -> Any:
        return boto_client(service, self.url)

    def pyiceberg_catalog(self) -> GlueCatalog:
        return GlueCatalog("glue", self.client("glue"), **pyiceberg_storage(self.url))

    def deploy(self, source: Path, binaries: Path, config: str, **parameters: object) -> None:
        """Makes or updates the stack from the template.yaml and samconfig.toml in `source`."""
        with tempfile.TemporaryDirectory(prefix="tidemark-") as home:
            project = Path(home) / "project"
            project.mkdir()
            for name in ("template.yaml", "samconfig.toml"):
                shutil.copy(source / name, project)
            (project / "tidemark.toml").write_text(config)
            (project / "bootstrap").write_text(bootstrap(binaries))
            (project / "bootstrap").chmod(0o755)
            overrides = [f"{name}={value}" for name, value in parameters.items()]
            options = ["--no-confirm-changeset", "--parameter-overrides", *overrides]
            settings = {"HOME": home, "SAM_CLI_TELEMETRY": "0", "SAM_CLI_POLL_DELAY": "0.5"}
            result = subprocess.run(
                [str(installed("sam/bin/sam")), "deploy", *options],
                cwd=project,
                env=self.environment | settings,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
            )
        if result.returncode != 0:
            raise RuntimeError(f"sam deploy failed:\n{result.stdout}{result.stderr}")
