"""The files of a release, as scripts/dist makes them."""

import os
import shlex
import socket
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

from standins.binaries import REPOSITORY, binary, debug_folder
from standins.credentials import isolated_environment
from standins.process import installed

FUNCTIONS = sorted(folder.name for folder in (REPOSITORY / "functions").iterdir())
DIST = [sys.executable, str(REPOSITORY / "scripts/dist")]


def launchers(folder: Path) -> Path:
    """Scripts that run each binary where it lies, since a debug build is too large to pack."""
    for name in ["tidemark", *FUNCTIONS]:
        (script := folder / name / "bootstrap").parent.mkdir(parents=True)
        script.write_text(f'#!/bin/sh\nexec {shlex.quote(str(binary(name)))} "$@"\n')
        script.chmod(0o755)
    return folder


def release(scratch: Path) -> Path:
    """The real one that `scripts/test release` was given, or else one of launchers."""
    if given := os.environ.get("TIDEMARK_DIST_DIR"):
        return Path(given)
    options = ["--binaries", launchers(scratch / "binaries"), "--output", scratch / "dist"]
    subprocess.run([*DIST, "x86_64", *map(str, options)], check=True)
    return scratch / "dist"


def unpack(dist: Path, kind: str, into: Path) -> Path:
    [path] = dist.glob(f"tidemark-*-{kind}-x86_64.tar.gz")
    with tarfile.open(path) as archive:
        archive.extractall(into, filter="data")
    return into / path.name.removesuffix(".tar.gz")


def sam_build(folder: Path, **variables: str) -> None:
    environment = isolated_environment() | {"HOME": str(folder), "SAM_CLI_TELEMETRY": "0"}
    # A build needs no service, so the endpoint is a port of ours that refuses connections.
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        environment["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{refusing.getsockname()[1]}"
        build = [str(installed("sam/bin/sam")), "build"]
        subprocess.run(build, cwd=folder, env=environment | variables, check=True)


def unpack_binaries(dist: Path, folder: Path) -> None:
    """Under the names that `binary` looks for."""
    (unpack(dist, "linux", folder) / "tidemark").rename(folder / "tidemark")
    for package in unpack(dist, "aws", folder).glob("functions/*.zip"):
        (folder / package.stem).write_bytes(zipfile.ZipFile(package).read("bootstrap"))
        (folder / package.stem).chmod(0o755)
    # The tests' own programs do not ship.
    for name in ("metered", "simulate"):
        (folder / name).symlink_to(debug_folder() / name)


if __name__ == "__main__":
    unpack_binaries(Path(os.environ["TIDEMARK_DIST_DIR"]), Path(sys.argv[1]))
