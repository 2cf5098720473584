"""Dead letters can be found, counted and fed in again, once."""

import gzip

import pytest

from local_lake import TABLE, LocalLake, json_lines

pytest_plugins = ["local_lake"]

STRICT = "[[table]]\nname = 'shop.strict'\nevent_time = 'at'\n"


@pytest.fixture
def letters(lake):
    lake.configure(STRICT)
    lake.ingest({"id": 1, "at": "03/04/2026"}, {"id": 2, "at": "05/04/2026"}, {"id": 3}, "oops")


def test_list_filters_and_counts(lake, letters, tidemark):
    def lines(*filters):
        return [int(letter["source"].rsplit(":")[-1]) for letter in lake.dead_letters(*filters)]

    assert lines() == lines("--since", "2020-01-01") == [1, 2, 3, 4]
    assert lines("--table", "shop.strict") == [1, 2, 3]
    assert lines("--cause", "TIME_FORMAT") == [1, 2]
    assert lines("--limit", "1") == [1]
    assert lines("--since", "2999-01-01") == lines("--table", TABLE) == []
    counts = tidemark("dead-letters", "list", "--counts", "--table", "shop.strict")
    assert [count["count"] for count in counts] == [2, 1]
    assert "missing" in counts[1]["cause"]


def test_a_filter_that_finds_nothing_says_whether_there_are_other_letters(lake, letters, tidemark):
    listing = ("dead-letters", "list", "--table", "shop.strikt")
    assert "there are others" in tidemark.run(*listing).stderr
    tidemark("dead-letters", "dismiss")
    assert tidemark.run(*listing).stderr.strip().endswith("no dead letters")


def test_replay_feeds_each_letter_in_once(lake, letters, tidemark):
    lake.configure(STRICT + "time_format = '%d/%m/%Y'")
    outcomes = [tidemark("dead-letters", "replay")[0] for _ in range(2)]
    assert [(o["rows"], o["dead_letters"]) for o in outcomes] == [(2, 2), (0, 2)]
    assert lake.scan(name="shop.strict") == [
        {"id": 1, "at": "2026-04-03T00:00:00Z"},
        {"id": 2, "at": "2026-04-05T00:00:00Z"},
    ]
    assert lake.row_counts()[TABLE] == 3
    assert [letter["data"] for letter in lake.dead_letters()] == [b'{"id": 3}', b"oops"]


def test_replay_takes_only_what_its_filter_chooses(lake, letters, tidemark):
    lake.configure(STRICT + """transform = '.at //= "2026-01-01"'""")
    [outcome] = tidemark("dead-letters", "replay", "--cause", "missing")
    assert (outcome["records"], outcome["rows"]) == (1, 1)
    assert len(lake.dead_letters()) == 3


def test_a_stream_batch_sent_twice_has_its_dead_letters_once(lake, tidemark):
    lake.write(b"oops")
    # Its sequence numbers start again.
    LocalLake(tidemark).write(b"oops")
    lake.commit()
    assert len(lake.dead_letters()) == 1


@pytest.mark.parametrize(("version", "last"), [("", 1), ("version = 'v'", 2)])
def test_a_replay_warns_if_it_can_undo_later_changes(lake, tidemark, version, last):
    keyed = f"key = 'id'\nevent_time = 'at'\n{version}\n"
    lake.configure(keyed)
    lake.ingest({"id": 1, "v": 1, "at": "03/04/2026"}, {"id": 1, "v": 2, "at": "2026-04-05"})
    before = lake.snapshot_ids()[-1]
    lake.configure(keyed + "time_format = '%d/%m/%Y'")
    warned = f"changes {TABLE} --from {before}" in tidemark.run("dead-letters", "replay").stderr
    assert ([row["v"] for row in lake.scan()], warned) == ([last], last == 1)


def test_a_replay_first_commits_the_rows_that_its_file_left_pending(lake, tidemark):
    lake.configure("event_time = 'at'")
    lines = json_lines({"id": 1, "at": "2026-01-01"}, {"id": 2, "at": "02/01/2026"})
    (tidemark.folder / "a.jsonl").write_text(lines)
    # Its damage lies past the start, which is all that is looked at beforehand.
    cut_short = gzip.compress(json_lines({"id": 3}).encode() * 100_000)[:-8]
    (tidemark.folder / "b.jsonl.gz").write_bytes(cut_short)
    tidemark.run("ingest", "a.jsonl", "b.jsonl.gz", status=1)
    lake.configure("event_time = 'at'\ntime_format = '%d/%m/%Y'")
    tidemark("dead-letters", "replay")
    assert [row["id"] for row in lake.scan("--as-of", "2026-01-02")] == [1, 2]
