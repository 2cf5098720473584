"""Finds the debug binaries, and runs the `tidemark` command."""

import json
import os
import subprocess
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from standins.credentials import isolated_environment

REPOSITORY = Path(__file__).resolve().parents[2]


@cache
def debug_folder() -> Path:
    command = ["cargo", "metadata", "--format-version=1", "--no-deps"]
    metadata = json.loads(subprocess.check_output(command, cwd=REPOSITORY))
    return Path(metadata["target_directory"]) / "debug"


def binary(name: str) -> Path:
    path = Path(os.environ.get("TIDEMARK_BIN_DIR") or debug_folder()).resolve() / name
    if not path.exists():
        raise FileNotFoundError(f"{path} is missing; run `cargo build --workspace`")
    return path


def rust_test(name: str) -> str:
    """Builds a crate's integration test, and gives the path of its executable."""
    build = ["cargo", "build", "--workspace", f"--test={name}", "--message-format=json"]
    messages = map(json.loads, subprocess.check_output(build, cwd=REPOSITORY).splitlines())
    built = (message for message in messages if message.get("executable"))
    return str(next(each["executable"] for each in built if each["target"]["name"] == name))


def with_tidemark_on_path(environment: dict[str, str]) -> dict[str, str]:
    return environment | {"PATH": f"{binary('tidemark').parent}{os.pathsep}{environment['PATH']}"}


@dataclass
class Tidemark:
    """The command, run in `folder`. Calling it adds `--json` and parses the lines."""

    folder: Path
    environment: dict[str, str] = field(default_factory=isolated_environment)
    #: For `--lake`, if it is not the default.
    lake: str | None = None

    def configure(self, config: str) -> None:
        (self.folder / "tidemark.toml").write_text(config, encoding="utf-8")

    def __call__(self, *arguments: object, stdin: str = "", status: int = 0) -> list[Any]:
        output = self.run(*arguments, "--json", stdin=stdin, status=status).stdout
        # Not splitlines(), which also splits at characters that JSON leaves unescaped.
        return [json.loads(line) for line in output.split("\n") if line]

    def run(
        self, *arguments: object, stdin: str = "", status: int = 0
    ) -> subprocess.CompletedProcess[str]:
        """Fails unless the command exits with `status`."""
        result = subprocess.run(
            self._command(arguments),
            cwd=self.folder,
            env=self.environment,
            input=stdin,
            capture_output=True,
            encoding="utf-8",
        )
        if result.returncode != status:
            raise AssertionError(f"{arguments} exited with {result.returncode}:\n{result.stderr}")
        return result

    def start(self, *arguments: object, **streams: Any) -> subprocess.Popen[str]:
        """`streams` are `stdin`, `stdout` and `stderr`, as `Popen` takes them."""
        command = self._command(arguments)
        return subprocess.Popen(
            command, cwd=self.folder, env=self.environment, encoding="utf-8", **streams
        )

    def _command(self, arguments: tuple[object, ...]) -> list[str]:
        lake = ["--lake", self.lake] if self.lake else []
        return [*map(str, [binary("tidemark"), *arguments, *lake])]
