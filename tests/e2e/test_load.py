"""`load` keeps a document table equal to folders."""

import hashlib
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from pdf_files import SCAN, line, pdf
from standins.sql_catalog import sql_catalog

TABLE = "kb.documents"
INDEX = f"[[index]]\nname = 'docs'\ntable = '{TABLE}'\ntext = ['title', 'text']\n"
KEYED = f"""[[table]]
name = '{TABLE}'
key = ['id']
version = 'version'
delete_when = '.op == "delete"'
"""


class Desk:
    def __init__(self, tidemark):
        self.tidemark, self.folder = tidemark, tidemark.folder.resolve()

    def save(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def load(self, *arguments):
        [outcome] = self.tidemark("load", *arguments)
        return outcome["records"], outcome["rows"], outcome["dead_letters"]

    def texts(self):
        """As another engine reads them."""
        rows = sql_catalog(self.folder).load_table(TABLE).scan().to_arrow().to_pylist()
        texts = {row["id"].removeprefix(f"{self.folder}/"): row["text"] for row in rows}
        assert len(texts) == len(rows)
        return texts

    def causes(self):
        return [letter["cause"] for letter in self.tidemark("dead-letters", "list")]


@pytest.fixture
def desk(tidemark):
    return Desk(tidemark)


def test_loaded_files_are_found_and_their_old_text_is_not(desk, tidemark):
    desk.save("tidemark.toml", INDEX)
    desk.save("docs/tides.md", "# Tides\n\nThe moon pulls the ocean.")
    desk.save("docs/bread.html", "<h1>Bread</h1><p>Knead the dough, then bake it.")
    desk.save("docs/pets/cats.pdf", pdf(line("Kittens sleep all day.", 700)))

    def found(query, mode="keyword"):
        [answer] = tidemark("search", "docs", query, "--mode", mode)
        return [hit["key"].removeprefix(f"{desk.folder}/docs/") for hit in answer["hits"]]

    assert desk.load("docs") == (3, 3, 0)
    assert found("a young cat", "hybrid")[0] == "pets/cats.pdf"
    assert (found("moon"), found("dough")) == (["tides.md"], ["bread.html"])

    desk.save("docs/tides.md", "# Tides\n\nThe sun helps.")
    (desk.folder / "docs/bread.html").unlink()
    desk.load("docs")
    assert (found("moon"), found("dough"), found("sun")) == ([], [], ["tides.md"])
    tidemark("index", "verify", "docs")


def test_a_row_describes_its_file(desk, tidemark):
    desk.save("a.md", "# Title")
    os.utime(desk.folder / "a.md", (0, 1_772_355_600))
    desk.load("a.md")
    [row] = tidemark("scan", TABLE)
    assert (row["id"], row["format"], row["size"]) == (str(desk.folder / "a.md"), "markdown", 7)
    assert row["digest"] == hashlib.sha256(b"# Title").hexdigest()
    assert row["modified_at"].startswith("2026-03-01T09:00:00")
    watermark = tidemark("tables")[0]["watermark"]
    assert datetime.fromisoformat(watermark) == datetime.fromisoformat(row["_arrived_at"])


def test_the_same_files_add_nothing_however_they_are_named(desk, tidemark):
    desk.save("docs/a.txt", "A")
    desk.save("docs/scan.pdf", pdf(SCAN))
    assert desk.load("docs") == (2, 1, 1)
    (desk.folder / "docs/a.txt").touch()
    (desk.folder / "link").symlink_to("docs")
    assert desk.load("./docs/", "docs/../docs/a.txt", desk.folder / "docs", "link") == (0, 0, 0)
    assert (len(tidemark("snapshots", TABLE)), len(desk.causes())) == (1, 1)


@pytest.mark.parametrize("config", ["", KEYED], ids=["no entry", "an entry"])
def test_edits_and_deletes_touch_only_the_folder_that_is_loaded(desk, config):
    desk.save("tidemark.toml", config)
    for name in ("docs/a.txt", "docs/sub/b.txt", "docs/c.txt", "docs-old/a.txt", "docs.txt"):
        desk.save(name, "first")
    desk.load("docs", "docs-old", "docs.txt")
    desk.save("docs/a.txt", "second")
    # As a restore from a backup would.
    os.utime(desk.folder / "docs/a.txt", (0, 0))
    shutil.rmtree(desk.folder / "docs/sub")
    shutil.rmtree(desk.folder / "docs-old")
    (desk.folder / "docs.txt").unlink()
    assert desk.load("docs") == (2, 1, 0)
    others = dict.fromkeys(["docs/c.txt", "docs-old/a.txt", "docs.txt"], "first")
    assert desk.texts() == others | {"docs/a.txt": "second"}

    desk.save("docs/sub/b.txt", "first")
    assert desk.load("docs") == (1, 1, 0)
    assert desk.texts()["docs/sub/b.txt"] == "first"


def test_a_file_that_becomes_unreadable_loses_its_old_text_until_it_is_mended(desk, tidemark):
    desk.save("docs/a.txt", "old")
    desk.load("docs")
    desk.save("docs/a.txt", b"caf\xe9")
    desk.load("docs")
    assert desk.texts() == {}
    replay = tidemark.run("dead-letters", "replay", "--table", TABLE)
    assert "mend the files and load them again" in replay.stderr
    assert desk.causes() == ["the file is not UTF-8 text; save it as UTF-8"]
    desk.save("docs/a.txt", "café")
    desk.load("docs")
    assert desk.texts() == {"docs/a.txt": "café"}


def test_a_document_larger_than_a_kinesis_record_is_one_row(desk):
    text = "Größe, line after line.\n" * 450_000
    assert len(text.encode()) > 10 << 20
    desk.save("big.txt", text)
    assert desk.load("big.txt") == (1, 1, 0)
    assert desk.texts() == {"big.txt": text}


def test_files_past_the_limits_and_of_other_kinds_are_dead_letters(desk):
    desk.save("docs/a.zip", b"PK")
    desk.save("docs/b.txt", "a" * (16 << 20))
    desk.save("docs/c.pdf", "")
    os.truncate(desk.folder / "docs/c.pdf", (128 << 20) + 1)
    desk.save("docs/d.txt", "after")
    assert desk.load("docs") == (4, 1, 3)
    assert desk.causes() == [
        "the file is not named as text, Markdown, HTML, PDF, Word, PowerPoint or Excel",
        "the file's text is larger than 16 MiB; split it",
        "the file is larger than 128 MiB",
    ]


def test_a_folder_is_loaded_without_hidden_files_the_lake_or_the_config(desk):
    desk.save("tidemark.toml", "")
    for name in ("a.md", ".git/HEAD", "._a.md", "sub/.DS_Store", "~$a.docx"):
        desk.save(name, "text")
    (desk.folder / "sub/circle").symlink_to(desk.folder)
    (desk.folder / "broken.md").symlink_to("nowhere")
    os.mkfifo(desk.folder / "pipe.txt")
    assert (desk.load("."), desk.load(".")) == ((1, 1, 0), (0, 0, 0))


def test_a_missing_folder_is_an_error_and_deletes_nothing(desk, tidemark):
    desk.save("docs/a.txt", "A")
    desk.load("docs")
    shutil.rmtree(desk.folder / "docs")
    refusal = tidemark.run("load", "docs", status=2).stderr
    assert "cannot load docs" in refusal
    assert "load it empty" in refusal
    assert desk.texts() == {"docs/a.txt": "A"}


def test_loads_at_the_same_time_write_each_file_once(desk):
    for number in range(20):
        desk.save(f"docs/{number}.txt", str(number))
    with ThreadPoolExecutor() as pool:
        outcomes = list(pool.map(desk.load, ["docs"] * 3))
    assert sum(rows for _, rows, _ in outcomes) == len(desk.texts()) == 20


TICKETS = "[[table]]\nname = 'support.tickets'\nevent_time = 'created_at'\n"


@pytest.mark.parametrize(
    ("config", "flags", "table"),
    [
        (TICKETS, ["--table", "Wiki.Pages"], "wiki.pages"),
        (TICKETS + "[[table]]\nname = 'a.documents'\n[[table]]\nname = 'a.b'", [], "a.documents"),
        (TICKETS + "[[index]]\nname = 'i'\ntable = 'a.pages'\ntext = 'text'", [], "a.pages"),
        ("[[table]]\nname = 'a.notes'", [], "a.notes"),
    ],
)
def test_documents_go_to_one_table_alone(desk, tidemark, config, flags, table):
    desk.save("tidemark.toml", config)
    desk.save("a.txt", "")
    desk.load("a.txt", *flags)
    assert [found["name"] for found in tidemark("tables")] == [table]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (TICKETS, "name one with --table"),
        (f"[[table]]\nname = '{TABLE}'\nkey = ['title']", 'key = ["id"]'),
    ],
)
def test_a_config_with_no_place_for_documents_is_refused(desk, tidemark, config, message):
    desk.save("tidemark.toml", config)
    desk.save("a.txt", "A")
    assert message in tidemark.run("load", "a.txt", status=2).stderr


def test_a_table_of_other_rows_is_left_alone(desk, tidemark):
    tidemark("ingest", "-", "--table", "shop.notes", stdin='{"id": "1", "text": "note"}')
    desk.save("a.txt", "A")
    refusal = tidemark.run("load", "a.txt", "--table", "shop.notes", status=2)
    assert "shop.notes holds rows that are not keyed documents" in refusal.stderr


def test_the_tables_entry_can_add_columns(desk, tidemark):
    desk.save("tidemark.toml", KEYED + """transform = '.team = (.id | split("/")[-2])'""")
    desk.save("docs/sales/a.txt", "A")
    desk.save("docs/legal/b.txt", "B")
    desk.load("docs")
    (desk.folder / "docs/legal/b.txt").unlink()
    desk.load("docs")
    assert [row["team"] for row in tidemark("scan", TABLE)] == ["sales"]


def test_a_changed_transform_or_redaction_is_applied_to_unchanged_files_once(desk, tidemark):
    desk.save("docs/a.txt", "tide")
    desk.load("docs")
    for rules, text in [
        ("transform = '.text |= ascii_upcase'", "TIDE"),
        ("transform = '.text += \"s\"'", "tides"),
        ("redact = { text = 'drop' }", None),
        ("", "tide"),
    ]:
        desk.save("tidemark.toml", KEYED + rules)
        assert (desk.load("docs"), desk.load("docs")) == ((1, 1, 0), (0, 0, 0))
        assert desk.texts() == {"docs/a.txt": text}


@pytest.mark.parametrize(
    "choice",
    ['.text != "draft"', '.text | test("draft") | not', '.size and .text != "draft"'],
    ids=["passes deletes", "fails on deletes", "drops deletes"],
)
def test_a_document_that_the_transform_leaves_out_loses_its_row(desk, choice):
    for name, text in {"a": "draft", "b": "done", "c": "done", "d": "done"}.items():
        desk.save(f"docs/{name}.txt", text)
    desk.load("docs")
    desk.save("tidemark.toml", f"{KEYED}transform = 'select({choice})'")
    desk.load("docs")
    assert desk.texts().keys() == {"docs/b.txt", "docs/c.txt", "docs/d.txt"}

    desk.save("docs/a.txt", "done")
    desk.save("docs/b.txt", "draft")
    (desk.folder / "docs/c.txt").unlink()
    desk.load("docs")
    assert (desk.texts().keys(), desk.causes()) == ({"docs/a.txt", "docs/d.txt"}, [])


def test_a_transform_that_fails_leaves_the_rows_as_they_were(desk):
    desk.save("docs/a.txt", "A")
    desk.load("docs")
    desk.save("tidemark.toml", KEYED + "transform = '.text += 1'")
    assert (desk.load("docs"), desk.texts()) == ((1, 0, 1), {"docs/a.txt": "A"})
