"""Front matter and the relative path become columns, also in a table that had none."""

import pytest

from loaded_files import load_files
from standins.sql_catalog import sql_catalog

TABLE = "kb.documents"
ALIASES = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9))
#: Each one's title and metadata.
PARSED = {
    "folded.md": ("---\ntitle: >-\n  How refunds\n  work\n---\n\n", "How refunds work", {}),
    "quoted.md": ("---\ntitle: 'It''s here' # draft\n---\n", "It's here", {}),
    "escaped.md": ('---\ntitle: "Caf\\u00e9"\n...\n', "Café", {}),
    "number.md": ("---\ntitle: 1.10\n---\n", "1.10", {}),
    "windows.md": ("\ufeff\r\n--- \r\nTitle: Plans\r\n---\r\n", "Plans", {}),
    "inner.md": ("---\nseo:\n  title: No\n---\n", "Body", {"seo": {"title": "No"}}),
    "empty.md": ("---\n---\n", "Body", {}),
    "types.md": (
        "---\nid: x\ncountry: no\nzip: 01234\nyear: 2026\ndraft: true\ntags: one\n---\n",
        "Body",
        {"id": "x", "country": "no", "zip": "01234", "year": 2026, "draft": True, "tags": ["one"]},
    ),
    "lists.md": (
        "---\ntags: [a, 2024]\nKeywords: 7\n---\n",
        "Body",
        {"tags": ["a", "2024"], "Keywords": ["7"]},
    ),
    "toml.md": (
        '+++\ntitle = "Policy"\nupdated = 2026-03-01\ntags = ["a", "b"]\n+++\n',
        "Policy",
        {"updated": "2026-03-01", "tags": ["a", "b"]},
    ),
}
#: Each one's title and warning.
KEPT = {
    "colon.md": ("---\ntitle: Refunds: a guide\n---\n", "Refunds: a guide", "line 1 cannot be"),
    "broken.md": ("+++\na = 1\nb =\n+++\n", "Body", "line 2 cannot be read as TOML"),
    "aliases.md": (f"---\na0: &a0 x\n{ALIASES}---\n", "Body", "cannot be read as YAML"),
    "deep.md": ("---\na: " + "[" * 9000 + "\n---\n", "Body", "cannot be read as YAML"),
    "large.md": ("---\na: " + "b" * 70_000 + "\n---\n", "Body", "larger than 64 KiB"),
    "rules.md": ("---\n\nOnly prose.\n\n---\n", "Body", None),
    "open.md": ("---\n\n", "Body", None),
}


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    files = {name: f"{matter}# Body".encode() for name, (matter, *_) in (PARSED | KEPT).items()}
    return load_files(tmp_path_factory.mktemp("matter"), files)


@pytest.mark.parametrize("name", PARSED)
def test_front_matter_leaves_the_text_and_becomes_columns(loaded, name):
    row = loaded.row(name)
    metadata = {k: v for k, v in (row["metadata"] or {}).items() if v and k.lower() != "title"}
    assert (row["text"], row["title"], metadata) == ("# Body", *PARSED[name][1:])


@pytest.mark.parametrize("name", KEPT)
def test_what_cannot_be_read_as_front_matter_stays_in_the_text(loaded, name):
    matter, title, warning = KEPT[name]
    assert (loaded.row(name)["text"], loaded.row(name)["title"]) == (f"{matter}# Body", title)
    warnings = [line for line in loaded.log.splitlines() if name in line]
    assert [warning in line for line in warnings] == ([True] if warning else [])


def test_a_title_is_without_its_headings_anchor(tmp_path):
    loaded = load_files(tmp_path, {"a.md": b"# Leave {#leave}", "b.md": b"# GET /users/{id}"})
    assert [loaded.row(name)["title"] for name in ("a.md", "b.md")] == ["Leave", "GET /users/{id}"]


def save(tidemark, name, text):
    (tidemark.folder / name).parent.mkdir(parents=True, exist_ok=True)
    (tidemark.folder / name).write_text(text)


def load(tidemark, *paths):
    return tidemark("load", *paths)[0]["rows"]


def test_a_path_starts_at_the_outermost_folder_that_has_been_loaded(tidemark):
    def paths():
        return sorted(row["path"] for row in tidemark("scan", TABLE))

    save(tidemark, "docs/hr/a.txt", "A")
    assert (load(tidemark, "docs/hr/a.txt"), paths()) == (1, ["a.txt"])
    assert (load(tidemark, "docs"), paths()) == (1, ["hr/a.txt"])
    save(tidemark, "docs/hr/b.txt", "B")
    assert (load(tidemark, "docs/hr"), paths()) == (1, ["hr/a.txt", "hr/b.txt"])
    assert load(tidemark, "docs/hr/a.txt") == load(tidemark, "docs") == 0


def test_a_search_filters_by_front_matter(tidemark):
    fields = "fields = ['path', 'metadata.team', 'metadata.updated']"
    tidemark.configure(f"[[index]]\nname = 'docs'\ntable = '{TABLE}'\ntext = 'text'\n{fields}")
    for team, year in [("hr", 2024), ("hr", 2026), ("sales", 2026)]:
        matter = f"team: {team}\nupdated: {year}-03-01"
        save(tidemark, f"docs/{team}/{year}.md", f"---\n{matter}\n---\nRefunds")
    load(tidemark, "docs")
    filters = ["--filter", "metadata.team=hr", "--filter", "metadata.updated>=2026-01-01"]
    [answer] = tidemark("search", "docs", "refunds", "--mode", "keyword", *filters)
    assert [hit["fields"]["path"] for hit in answer["hits"]] == ["hr/2026.md"]


def test_a_table_of_the_first_extractor_gains_the_columns_and_the_text(tidemark):
    """That extractor's table had these columns, and no record of its rules."""
    columns = "id, title, format, size, digest, modified_at, version"
    tidemark.configure(f"[[table]]\nname = '{TABLE}'\ntransform = '{{{columns}, text: \"old\"}}'")
    save(tidemark, "docs/a.md", "---\nteam: hr\n---\nNew")
    assert (load(tidemark, "docs"), load(tidemark, "docs")) == (1, 0)
    tidemark.configure(f"[[table]]\nname = '{TABLE}'")
    for folder in ("rules", "roots"):
        [state] = tidemark.folder.rglob(f"documents/{folder}/{TABLE}.json")
        state.unlink()

    assert (load(tidemark, "docs"), load(tidemark, "docs")) == (1, 0)
    [row] = sql_catalog(tidemark.folder).load_table(TABLE).scan().to_arrow().to_pylist()
    assert (row["path"], row["metadata"], row["text"]) == ("a.md", {"team": "hr"}, "New")
