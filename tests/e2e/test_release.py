"""What scripts/dist packs, used as the manual says."""

import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from random import Random

import pytest

from release import DIST, FUNCTIONS, launchers, release, sam_build, unpack
from standins.binaries import REPOSITORY
from standins.credentials import isolated_environment
from test_manual import blocks


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    return release(tmp_path_factory.mktemp("release"))


def test_the_checksums_cover_every_file(dist):
    checked = subprocess.check_output(["sha256sum", "--check", "SHA256SUMS"], cwd=dist, text=True)
    files = {path.name for path in dist.iterdir() if path.is_file()} - {"SHA256SUMS"}
    assert set(re.findall(r"(.*): OK", checked)) == files and len(files) >= 3


def test_the_wheel_runs_the_quick_start_in_a_new_environment_with_no_rust(dist, tmp_path):
    [wheel] = dist.glob("*x86_64.whl")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "venv/bin/python"]
    subprocess.run([*pip, "install", "--no-index", wheel], check=True)
    (tmp_path / "tools").mkdir()
    for tool in ("bash", "cat", "cp", "mkdir", "sed"):
        (tmp_path / "tools" / tool).symlink_to(shutil.which(tool))
    environment = isolated_environment() | {"PATH": f"{tmp_path}/venv/bin:{tmp_path}/tools"}
    shutil.copytree(REPOSITORY / "examples", tmp_path / "examples")
    script = ["bash", "-ec", "".join(blocks("quick-start.md", "sh"))]
    assert " 1. T-101 " in subprocess.check_output(script, cwd=tmp_path, env=environment, text=True)


def test_the_commands_archive_ingests_its_own_sample_and_has_the_licences(dist, tmp_path):
    folder = unpack(dist, "linux", tmp_path)
    ingest = ["./tidemark", "ingest", "examples/tickets.jsonl", "--table", "a.b"]
    assert "rows: 10," in subprocess.check_output(ingest, cwd=folder, text=True)
    licences = (folder / "THIRD-PARTY.txt").read_text()
    assert re.search(r"==== .*\biceberg \d.*\n\nApache Iceberg Rust\nCopyright", licences)
    assert (folder / "LICENSE").read_text() == (REPOSITORY / "LICENSE").read_text()


def test_the_template_differs_from_the_sources_only_in_where_the_code_is(dist, tmp_path):
    def rest(path):
        where = r" *(#|CodeUri:|ContentUri:|BuildMethod:|SkipBuild:)"
        return [line for line in path.read_text().splitlines() if not re.match(where, line)]

    folder = unpack(dist, "aws", tmp_path)
    assert rest(folder / "template.yaml") == rest(REPOSITORY / "template.yaml")
    template = (folder / "template.yaml").read_text()
    packages = dict(re.findall(r"(\w+):\n +Type: \S+::Function\n(?s:.*?)CodeUri: (.*)", template))
    assert packages.pop("TableWorker") == packages["Committer"]
    assert packages == {name.title(): f"functions/{name}.zip" for name in FUNCTIONS}
    for package in packages.values():
        [entry] = zipfile.ZipFile(folder / package).infolist()
        assert (entry.filename, entry.external_attr >> 16) == ("bootstrap", 0o100755)

    assert not (folder / "config").exists(), "an upgrade could deploy the sample"
    shutil.copytree(folder / "examples/config", folder / "config")
    # Out of habit. It must need no compiler either.
    sam_build(folder, PATH="")


def test_an_arm64_release_says_so_in_its_template_and_its_wheel(tmp_path):
    options = ["--binaries", launchers(tmp_path / "binaries"), "--output", tmp_path / "dist"]
    subprocess.run([*DIST, "ARM64", *options], check=True)
    [template] = (tmp_path / "dist").glob("*-aws-arm64/template.yaml")
    assert re.findall("Architectures: (.*)", template.read_text()) == ["[arm64]"]
    [wheel] = (tmp_path / "dist").glob("*.whl")
    assert wheel.name.endswith("-py3-none-manylinux_2_28_aarch64.whl")


def refusal(*arguments):
    result = subprocess.run([*DIST, *arguments], capture_output=True, text=True)
    assert result.returncode != 0
    return result.stderr


def test_a_function_that_has_grown_too_large_stops_the_release(tmp_path):
    binaries = launchers(tmp_path / "binaries")
    (binaries / "checker/bootstrap").write_bytes(Random(0).randbytes(50_000_000))
    said = refusal("x86_64", "--binaries", binaries, "--output", tmp_path / "dist")
    assert "checker.zip has" in said and "may have 50,000,000" in said
    assert not (tmp_path / "dist/SHA256SUMS").exists()


def test_a_folder_that_is_in_use_and_an_unknown_architecture_are_refused(tmp_path):
    assert "no architecture sparc; name x86_64 or arm64" in refusal("sparc")
    Path(tmp_path, "mine.toml").write_text("")
    assert "is not empty" in refusal("x86_64", "--output", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.toml"]
