"""Loads many files in one run, for tests that each look at one of them."""

from dataclasses import dataclass
from pathlib import Path

from standins import Json
from standins.binaries import Tidemark


@dataclass
class LoadedFiles:
    rows: dict[str, Json]
    letters: dict[str, Json]
    log: str

    def row(self, name: str) -> Json:
        assert name in self.rows, self.letters[name]["cause"]
        return self.rows[name]


def load_files(folder: Path, files: dict[str, bytes]) -> LoadedFiles:
    tidemark = Tidemark(folder)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    log = tidemark.run("load", ".").stderr
    rows = {Path(row["id"]).name: row for row in tidemark("scan", "kb.documents")}
    letters = {Path(letter["source"]).name: letter for letter in tidemark("dead-letters", "list")}
    assert len(rows) + len(letters) == len(files)
    return LoadedFiles(rows, letters, log)
