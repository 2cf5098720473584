"""MiniStack, an emulator of AWS that has CloudFormation and Lambda, and `sam deploy` on it."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

from pyiceberg.catalog.glue import GlueCatalog

from standins.credentials import ACCOUNT, boto_client, isolated_environment, pyiceberg_storage
from standins.process import ServerProcess, installed

WITH_LAYERS = Path(__file__).with_name("ministack_with_layers.py")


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
        # With -P, this file does not pass for the package of the same name.
        arguments = [installed("ministack/bin/python"), "-P", WITH_LAYERS]
        return {"args": arguments, "env": self.environment | settings}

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

    def deploy(self, project: Path, **parameters: object) -> None:
        """Makes or updates the stack from the template.yaml and samconfig.toml in `project`."""
        with tempfile.TemporaryDirectory(prefix="tidemark-") as home:
            overrides = [f"{name}={value}" for name, value in parameters.items()]
            options = ["--no-confirm-changeset", "--parameter-overrides", *overrides]
            settings = {"HOME": home, "SAM_CLI_TELEMETRY": "0", "SAM_CLI_POLL_DELAY": "0.5"}
            # No compiler, and no make.
            settings["PATH"] = ""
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
