"""Each line of a file reaches each table once, however the file comes back."""

import gzip
import json
import subprocess

import pytest

from local_lake import TABLE, json_lines
from standins.binaries import REPOSITORY

pytest_plugins = ["local_lake"]

ONE, TWO, THREE = {"id": 1}, {"id": 2}, {"id": 3}
RECEIPTS = "_tidemark/files/receipts"


@pytest.fixture
def ingest(lake, tidemark):
    def save_and_ingest(content, *flags, name="events.jsonl"):
        data = content.encode() if isinstance(content, str) else content
        (tidemark.folder / name).write_bytes(data)
        [outcome] = tidemark("ingest", name, *flags)
        return outcome["records"], outcome["rows"], outcome["dead_letters"]

    return save_and_ingest


def test_the_same_file_again_adds_nothing(lake, ingest, tidemark):
    content = json_lines(ONE, "oops", TWO)
    assert ingest(content) == (3, 2, 1)
    assert ingest(content) == (0, 0, 0)
    assert ingest(content, name="copy.jsonl") == (0, 0, 0)
    assert ingest(gzip.compress(content.encode()), name="copy.jsonl.gz") == (0, 0, 0)
    assert lake.rows() == [ONE, TWO]
    assert len(lake.dead_letters()) == len(tidemark("snapshots", TABLE)) == 1


def test_an_older_copy_of_a_file_that_grew_adds_nothing(lake, ingest):
    versions = [json_lines(*[ONE, TWO, THREE][:count]) for count in (1, 2, 3)]
    assert [ingest(content)[1] for content in versions] == [1, 1, 1]
    for content in versions:
        for copy in (content, content.strip(), content.replace("\n", "\r\n")):
            assert ingest(copy, name="backup.jsonl") == ingest(copy) == (0, 0, 0)
    assert lake.rows() == [ONE, TWO, THREE]


def test_a_new_table_gets_an_older_copy_and_then_the_rest(lake, ingest):
    ingest(json_lines(ONE))
    ingest(json_lines(ONE, TWO))
    lake.configure("[[table]]\nname = 'shop.copy'")
    assert [ingest(json_lines(ONE) + "\n" * 50, name="old.jsonl")[1] for _ in range(2)] == [1, 0]
    ingest(json_lines(ONE, TWO, THREE))
    assert lake.rows() == lake.rows(name="shop.copy") == [ONE, TWO, THREE]


def test_a_grown_file_under_another_name_is_warned_of(ingest, tidemark):
    ingest(json_lines(ONE, TWO), name="app.log")
    for name, content in (("app.log.1", [ONE, TWO, THREE]), ("other.log", [ONE, THREE])):
        (tidemark.folder / name).write_text(json_lines(*content))
        warnings = tidemark.run("ingest", name).stderr
        assert ("those lines count again" in warnings) == (TWO in content)


@pytest.mark.parametrize("files", [1, 2])
def test_a_mistyped_year_is_warned_of_once(tidemark, files):
    for year, warnings in ((2020, 0), (2220, 1)):
        names = [f"{year}-{n}.jsonl" for n in range(files)]
        for name in names:
            (tidemark.folder / name).write_text(json_lines({"at": f"{year}-03-01", "in": name}))
        result = tidemark.run("ingest", *names, "--table", "a.b", "--event-time", "at")
        assert result.stderr.count("a.b got an event time in the future") == warnings


def test_equal_lines_are_separate_records(lake, ingest):
    assert ingest(json_lines(ONE, ONE)) == (2, 2, 0)
    assert ingest(json_lines(ONE, ONE, ONE)) == (1, 1, 0)


def test_a_file_that_grew_adds_its_new_lines(lake, ingest):
    ingest(json_lines(ONE))
    assert ingest(json_lines(ONE, TWO, "oops")) == (2, 1, 1)
    assert lake.rows() == [ONE, TWO]
    assert lake.dead_letters()[0]["source"].endswith("events.jsonl:3")


@pytest.mark.parametrize("cut", [4, 9, 10, 14, 19])
def test_a_file_that_grew_in_mid_line_gives_each_row_once(lake, ingest, cut):
    content = json_lines(ONE, TWO, THREE)
    ingest(content[:cut])
    assert ingest(content)[2] == 0
    assert lake.scan() == [ONE, TWO, THREE]


def test_a_line_that_grew_by_another_record_adds_only_that(lake, ingest):
    ingest('{"id":1}')
    ingest('{"id":1}{"id":2}\n')
    assert lake.scan() == [ONE, TWO]


def test_other_content_under_an_old_name_is_a_new_file(lake, ingest):
    ingest(json_lines(ONE, TWO))
    assert ingest(json_lines(THREE)) == (1, 1, 0)
    assert ingest(json_lines(ONE, THREE)) == (2, 2, 0)
    assert ingest(json_lines(ONE, TWO)) == (0, 0, 0)
    assert lake.rows() == [ONE, ONE, TWO, THREE, THREE]


def test_a_table_that_has_not_had_the_file_gets_it(lake, ingest):
    ingest(json_lines(ONE))
    lake.configure("[[table]]\nname = 'shop.copy'")
    ingest(json_lines(ONE, TWO))
    ingest(json_lines(ONE, TWO), "--table", "shop.third")
    assert lake.row_counts() == {TABLE: 2, "shop.copy": 2, "shop.third": 2}


def test_a_dropped_table_gets_the_file_again(lake, ingest):
    lake.configure(name="shop.t${id}")
    ingest(json_lines(ONE, TWO))
    lake.catalog().drop_table("shop.t2")
    assert ingest(json_lines(ONE, TWO))[1] == 1
    assert ingest(json_lines(ONE, TWO))[1] == 0
    assert lake.rows(name="shop.t1") + lake.rows(name="shop.t2") == [ONE, TWO]


def test_gzip_of_several_members_is_read_to_its_end(lake, ingest):
    members = b"".join(gzip.compress(json_lines(record).encode()) for record in (ONE, TWO))
    assert ingest(members, name="events.jsonl.gz") == (2, 2, 0)


def test_gzip_that_is_cut_short_fails_and_can_be_ingested_when_whole(lake, ingest, tidemark):
    whole = gzip.compress(json_lines(*({"id": n} for n in range(500))).encode())
    (tidemark.folder / "events.gz").write_bytes(whole[:-100])
    assert "events.gz" in tidemark.run("ingest", "events.gz", status=1).stderr
    ingest(whole, name="events.gz")
    assert lake.row_counts() == {TABLE: 500}


def test_standard_input_is_a_file_too(lake, tidemark):
    rows = [tidemark("ingest", "-", stdin=json_lines(ONE, TWO))[0]["rows"] for _ in range(2)]
    assert rows == [2, 0]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_gives_the_same_rows(lake, ingest, encoding):
    content = '\r\n{"id":1,"city":"Köln"}\r\n  \r\n{"id":2}\r\n\r\n'.encode(encoding)
    assert ingest(content) == (2, 2, 0)
    assert lake.scan() == [{"id": 1, "city": "Köln"}, TWO]


@pytest.mark.parametrize(
    ("content", "rows", "letters"),
    [
        ('{\n "items": [\n  {"id": 1}\n ]\n}', [{"items": [ONE]}], 0),
        ('[\n {"id": 1},\n {"id": 2}\n]', [ONE, TWO], 0),
        ('[{"id": 1},\n{"id": 2},\n3]', [ONE, TWO], 1),
    ],
)
def test_json_spread_over_lines_is_read_by_its_values(lake, ingest, content, rows, letters):
    assert ingest(content)[1:] == (len(rows), letters)
    assert ingest(content, name="copy.json") == (0, 0, 0)
    assert lake.scan() == rows


@pytest.mark.parametrize("broken", ["{", "[", '[{"id": 3},'])
def test_a_broken_first_line_is_only_a_dead_letter(lake, broken):
    assert lake.ingest(broken, ONE, TWO) == (2, 1)


def test_an_empty_file_makes_no_table(lake, ingest):
    assert ingest("") == ingest("\n\n") == (0, 0, 0)
    assert lake.row_counts() == {}


def test_as_of_moves_on_to_the_snapshot_that_holds_a_late_row(lake, tidemark):
    def at(id, hour):
        return {"id": id, "at": f"2020-03-01T{hour}:00:00Z"}

    lake.configure("event_time = 'at'")
    lake.ingest(at(1, 11), at(2, 10))
    lake.ingest(at(3, 10), at(4, 13))
    first, second = tidemark("snapshots", TABLE)
    assert (first["watermark"], first["late_rows"]) == ("2020-03-01T11:00:00.000000Z", 0)
    assert (second["watermark"], second["late_rows"]) == ("2020-03-01T13:00:00.000000Z", 1)
    summary = lake.table().current_snapshot().summary
    assert summary["tidemark.watermark"] == second["watermark"]
    assert summary["tidemark.late-rows"] == "1"
    assert summary["tidemark.late-since"] == "2020-03-01T10:00:00.000000Z"

    def as_of(time, status=0):
        return tidemark.run("as-of", TABLE, time, status=status).stdout.strip()

    assert as_of("2020-03-01T09:59:59Z") == first["snapshot_id"]
    assert as_of("2020-03-01T10:00:00Z") == second["snapshot_id"]
    assert as_of("2020-03-01T12:00:01+01:00") == second["snapshot_id"]
    assert as_of("2020-03-01T13:00:01Z", status=3) == ""
    assert lake.scan("--as-of", "2020-03-01T09:00:00Z") == [at(1, 11), at(2, 10)]
    assert lake.scan("--snapshot", first["snapshot_id"]) == [at(1, 11), at(2, 10)]
    assert len(lake.scan("--as-of", "2020-03-01T10:30:00Z")) == 4
    assert tidemark("scan", TABLE, "--as-of", "2021-01-01", status=3) == []


def test_files_given_together_are_not_late_for_one_another(lake, tidemark):
    lake.configure("event_time = 'at'")
    for day in (1, 2):
        (tidemark.folder / f"{day}.jsonl").write_text(json_lines({"at": f"2020-03-0{day}"}))
    tidemark("ingest", "2.jsonl", "1.jsonl")
    rows, closing = tidemark("snapshots", TABLE)
    assert (rows["late_rows"], closing["late_rows"]) == (0, 0)
    assert closing["watermark"] == "2020-03-02T00:00:00.000000Z"
    assert len(lake.scan("--as-of", "2020-03-01T12:00:00Z")) == 2


def test_a_bad_command_exits_with_2_and_names_the_cause(lake, tidemark):
    lake.ingest(ONE)
    (tidemark.folder / "typo.toml").write_text("[[table]]\nname = 'a.b'\nevent_tim = 'at'\n")
    for arguments, cause in [
        (["ingest", "absent.jsonl"], "absent.jsonl"),
        (["ingest", "lake"], "folder"),
        (["ingest", "1.jsonl", "--table", "events"], "NAMESPACE.NAME"),
        (["ingest", "1.jsonl", "--config", "typo.toml"], "event_time"),
        (["scan", "shop.evnts"], "shop.evnts"),
        (["scan", TABLE, "--snapshot", "7"], "no snapshot 7"),
        (["as-of", TABLE, "soon"], "soon"),
        (["as-of", TABLE, "2026"], "a year or a month"),
        (["scan", TABLE, "--as-of", "202603"], "a year or a month"),
        (["scan", TABLE, "--lake", "elsewhere"], "elsewhere"),
    ]:
        result = tidemark.run(*arguments, status=2)
        assert (result.stdout, cause in result.stderr) == ("", True), result.stderr


def test_invoke_runs_the_sample_events(lake, tidemark):
    lake.configure("event_time = 'created_at'")
    for rows in (2, 0):
        assert tidemark("invoke", "writer", REPOSITORY / "events/writer.json")[0]["rows"] == rows
    assert lake.scan() == []
    tidemark("invoke", "committer", REPOSITORY / "events/committer.json")
    assert [row["id"] for row in lake.rows()] == ["T-1", "T-2"]


def test_a_table_keeps_its_event_time_when_the_flag_is_left_out(tidemark):
    ingest = ("ingest", "-", "--table", "shop.kept")
    tidemark(*ingest, "--event-time", "at", stdin='{"at": "2020-01-01"}')
    tidemark(*ingest, stdin='{"at": "2020-01-02"}')
    assert tidemark("tables")[0]["watermark"] == "2020-01-02T00:00:00.000000Z"


def test_fields_in_the_config_that_match_nothing_are_warned_of(lake, tidemark):
    lake.configure("partition_by = ['day(createdat)']\nredact = { emial = 'mask' }")
    warnings = tidemark.run("ingest", "-", stdin='{"id": 1, "email": "a"}').stderr
    assert 'partition_by names "createdat"' in warnings
    assert 'redact names "emial"' in warnings
    assert "createdat" not in lake.types()


def test_a_file_that_a_transform_dropped_whole_is_read_again(tidemark):
    (tidemark.folder / "clicks.jsonl").write_text('{"type":"click"}\n')
    for field, rows in [("typ", 0), ("type", 1), ("type", 0)]:
        config = f"[[table]]\nname = 'a.b'\ntransform = 'select(.{field})'\n"
        tidemark.configure(config)
        assert tidemark("ingest", "clicks.jsonl")[0]["rows"] == rows


def test_listing_a_mistyped_lake_says_so_and_does_not_make_it(tidemark):
    assert "there is no lake" in tidemark.run("tables", "--lake", "nope").stderr
    assert not (tidemark.folder / "nope").exists()


def test_a_killed_ingest_leaves_no_copy_of_its_standard_input(tidemark, tmp_path_factory):
    tidemark.environment["TMPDIR"] = str(temporary := tmp_path_factory.mktemp("temporary"))
    with tidemark.start("ingest", "-", "--table", TABLE, stdin=subprocess.PIPE) as process:
        # More than a pipe holds, so the command has begun to copy it.
        process.stdin.write('{"id":1}\n' * 100_000)
        process.stdin.flush()
        process.kill()
    assert list(temporary.iterdir()) == []


@pytest.mark.parametrize(
    ("first_line", "chain"),
    [
        ('{"id":1}', "b740eaf9c9eebfb7273ee74bfb95edc4-0"),
        ("oops\r", "7ba8cb88a66818c7996d4cb081a61259-0"),
        ("[", "6df158a95de42e0853d8cf8c5176a8a7-0"),
        (f'{{"id":NaN,"p":"{"x" * 900_000}"}}', "4129b0f3e74b3adc321ef943ddaef404-0"),
    ],
    ids=["record", "text", "bracket", "long"],
)
def test_a_file_has_the_chain_that_earlier_releases_gave_it(lake, first_line, chain):
    lake.ingest(first_line, TWO, THREE)
    assert [path.name for path in (lake.folder / RECEIPTS).iterdir()] == [chain]


def test_an_array_that_an_earlier_release_read_as_lines_is_known(lake, ingest):
    content = '[\n {"id":1}\n]\n'
    ingest(content)
    [chain] = (lake.folder / RECEIPTS).iterdir()
    chain.rename(chain.with_name("6df158a95de42e0853d8cf8c5176a8a7-0"))
    assert ingest(content) == (0, 0, 0)


def test_gzip_in_gzip_of_which_an_earlier_release_made_rows_is_known(lake, ingest):
    inner = bytes.fromhex("1f8b0800000000000203ab56ca4c51b232acad06d346b5004b73c41710000000")
    assert ingest(gzip.compress(inner)) == (2, 2, 0)
    # That release knew the file by its inner gzip, as one line.
    digest, [path] = "5bd370e70f6e82ed78c352a243801c5a", (lake.folder / RECEIPTS).glob("*/*")
    receipt = json.loads(path.read_text())
    covered = receipt["covers"]["file"]
    covered |= {"length": len(inner), "digest": digest, "entries": {TABLE: len(inner)}}
    covered["tables"][TABLE]["length"] = len(inner)
    path.write_text(json.dumps(receipt))
    path.parent.rename(path.parent.with_name(f"{digest}-0"))
    assert ingest(gzip.compress(inner)) == (0, 0, 0)
