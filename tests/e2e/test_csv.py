"""CSV and TSV as spreadsheets and databases save them give the right rows, or a message."""

import csv
import gzip
import json
from decimal import Decimal

import duckdb
import pytest

from local_lake import json_lines
from saved_files import csv_text, ingest, refusal, save, tried

pytest_plugins = ["local_lake"]

ROWS = [
    {"id": 1, "zip": "10115", "total": 12.5, "paid": True, "note": 'says "hi", twice; or so'},
    {"id": 2, "zip": "01067", "total": 1234.25, "paid": False, "note": "two\nlines"},
    {"id": 3, "zip": "50667", "total": -3.0, "paid": True, "note": "Köln"},
]
CELLS = [list(ROWS[0]), *(list(row.values()) for row in ROWS)]
PLAIN = csv_text(CELLS)
SAVED = {
    "lf": csv_text(CELLS, lineterminator="\n"),
    "crlf": PLAIN,
    "cr": PLAIN.replace("\r\n", "\r"),
    "two_crs": PLAIN.replace("\r\n", "\r\r\n"),
    "no_last_ending": PLAIN.rstrip(),
    "bom": PLAIN.encode("utf-8-sig"),
    "utf_16": csv_text(CELLS, dialect="excel-tab").encode("utf-16"),
    "semicolons": csv_text(CELLS, delimiter=";"),
    "pipes": csv_text(CELLS, delimiter="|"),
    "stated_delimiter": "sep=:\r\n" + csv_text(CELLS, delimiter=":"),
    "all_quoted": csv_text(CELLS, quoting=csv.QUOTE_ALL),
    "empty_rows": csv_text([[], CELLS[0], [""] * 5, *CELLS[1:], [], [""] * 5]),
    "padded": csv_text([*row, "", ""] for row in CELLS),
    "title": csv_text([["Orders, March"], [], *CELLS]),
    "padded_title": csv_text([["Orders", "", "", "", ""], [""] * 5, *CELLS]),
    "wide_title": csv_text([["Orders", "by", "region", "", ""], *CELLS]),
    "joined_files": csv_text(CELLS[:2]) + "\ufeff" + csv_text([CELLS[0], *CELLS[2:]]),
    "gzip": gzip.compress(PLAIN.encode()),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_gives_the_same_rows_however_it_is_saved(lake, way):
    assert tried(lake, "orders.csv", SAVED[way]) == ROWS


def test_the_columns_get_their_types_and_zeros_stay(lake):
    assert ingest(lake, "ORDERS.TSV", csv_text(CELLS, dialect="excel-tab")) == (3, 0)
    types = {"id": "long", "zip": "string", "total": "double", "paid": "boolean", "note": "string"}
    assert (lake.types(), lake.rows()) == (types, ROWS)
    assert ingest(lake, "more.csv", "note,ZIP,id\n1.50,80331,4\n") == (1, 0)
    assert lake.rows()[3] == {"id": 4, "zip": "80331", "note": "1.50"}


def test_a_database_export_keeps_empty_text_apart_from_null(lake, tmp_path):
    values = "(1, '', 9007199254740993), (2, null, null), (3, 'a\"b', -1)"
    duckdb.sql(f"copy (from (values {values}) t(id, name, big)) to '{tmp_path}/export.csv'")
    lake.tidemark("ingest", "export.csv")
    assert lake.rows() == [
        {"id": 1, "name": "", "big": 9007199254740993},
        {"id": 2},
        {"id": 3, "name": 'a"b', "big": -1},
    ]


def test_spellings_of_null_can_be_named(lake):
    lake.configure("csv.null = ['NULL', 'n/a']")
    rows = tried(lake, "a.tsv", "id\tn\n1\tNULL\n2\tn/a\n3\t\\N\n4\t5\n")
    assert rows == [{"id": 1}, {"id": 2}, {"id": 3}, {"id": 4, "n": 5}]


def test_every_column_gets_a_name_of_its_own(lake):
    [row] = tried(lake, "a.csv", ',name,Name,"two\nlines",\n0,a,b,c,d\n')
    assert row == {"column_1": 0, "name": "a", "Name_3": "b", "two lines": "c", "column_5": "d"}


def test_one_column_of_text_has_no_delimiter(lake):
    notes = ["a", "b; c", "d"]
    assert tried(lake, "a.csv", "\n".join(["note", *notes])) == [{"note": it} for it in notes]


def test_cells_of_indented_json_do_not_make_a_file_json(lake):
    text = json.dumps([{"a": 1}, {"a": 2}], indent=1)
    assert tried(lake, "a.csv", csv_text([["id", "body"], [1, text]])) == [{"id": 1, "body": text}]


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        (SAVED["title"], "its header is on line 3"),
        ("id,n\n1,2\nTotal,2\n", "looks like a total"),
        ("id, name\n1, Ada\n", "a space follows each delimiter"),
    ],
    ids=["title", "total", "spaces"],
)
def test_what_may_not_be_meant_is_warned_of(lake, content, warning):
    assert warning in lake.tidemark.run("try", save(lake, "a.csv", content)).stderr


def test_codes_stay_text_and_numbers_are_read_as_they_are_printed(lake):
    content = "code,n\n12E3,1e-05\n45E1,1.5E3\n10E2,\u22122\n1e1,(3.5)\n2e2,4.5-\n"
    rows = [(row["code"], row["n"]) for row in tried(lake, "a.csv", content)]
    assert rows == [("12E3", 1e-05), ("45E1", 1500), ("10E2", -2), ("1e1", -3.5), ("2e2", -4.5)]


def test_a_wide_row_does_not_make_the_header_a_title(lake):
    wide, row = tried(lake, "a.csv", "id,name\n1,Smith, J\n2,Bo\n")
    assert ("2 cells" in wide, row) == (True, {"id": 2, "name": "Bo"})


@pytest.mark.parametrize(
    ("content", "mark", "totals"),
    [
        ("id;total\n1;12,5\n2;1.234,25\n", ",", [12.5, 1234.25]),
        ("id;total\n1;1.234\n2;12\n", ",", [1234, 12]),
        ('id,total\n1,"1,234"\n2,12.5\n', ".", [1234, 12.5]),
    ],
)
def test_an_ambiguous_mark_is_refused_until_the_key_settles_it(lake, content, mark, totals):
    message = refusal(lake, "a.csv", content)
    assert ('"total"' in message, "csv.decimal" in message) == (True, True)
    lake.configure(f"csv.decimal = '{mark}'")
    assert [row["total"] for row in tried(lake, "a.csv", content)] == totals


def test_an_address_is_no_number_beside_decimal_commas(lake):
    lake.configure("csv.decimal = ','")
    rows = tried(lake, "a.csv", "ip;total\n192.168.100.200;1,5\n")
    assert rows == [{"ip": "192.168.100.200", "total": 1.5}]


def test_a_comma_far_into_a_file_is_a_letter_that_a_replay_reads_by_the_key(lake):
    rows = [[number, 1, "x" * 1000] for number in range(400)]
    content = csv_text([["id", "total", "pad"], *rows, [400, "2,5", ""]], delimiter=";")
    lake.configure("columns.total = 'double'")
    assert ingest(lake, "a.csv", content) == (400, 1)
    assert "csv.decimal" in lake.dead_letters()[0]["cause"]
    lake.configure("columns.total = 'double'\ncsv.decimal = ','")
    assert lake.tidemark("dead-letters", "replay")[0]["rows"] == 1
    assert (lake.rows()[400], lake.dead_letters()) == ({"id": 400, "total": 2.5}, [])


def test_a_column_that_begins_empty_still_has_decimal_commas(lake):
    rows = [[number, "", "x" * 1000] for number in range(400)]
    lake.configure("csv.decimal = ','")
    content = csv_text([["id", "total", "pad"], *rows, [400, "2,5", ""]], delimiter=";")
    ingest(lake, "a.csv", content)
    assert lake.rows()[400] == {"id": 400, "total": 2.5}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1,Ada\n2,Bo\n", "csv.header"),
        ('id,"name\n1,Ada\n', "quote"),
        ("id,Größe\n1,2\n".encode("cp1252"), "save it as CSV UTF-8"),
        ("id,city\n1,Bonn\n2,Köln".encode("cp1252"), "save it as CSV UTF-8"),
        (json_lines({"id": 1}, {"id": 2}), "looks like JSON"),
    ],
)
def test_a_file_that_would_be_misread_is_refused(lake, content, message):
    assert message in refusal(lake, "a.csv", content)


def test_the_header_key_names_bare_rows_and_yields_to_a_header(lake):
    lake.configure("csv.header = ['id', 'total']")
    for content in ["1,5\n", "id,total\n1,5\n", "Sales\ntotal,id\n5,1\n"]:
        assert tried(lake, "a.csv", content) == [{"id": 1, "total": 5}]
    for content in ["amount,number\n5,1\n6,2\n", "id,2025\n1,5\n"]:
        assert "csv.header" in refusal(lake, "a.csv", content)


def test_a_bad_row_is_one_letter_and_takes_no_other_with_it(lake):
    bad = {b'2,"open': "quote", b"4": "2 cells", b"6,a,b": "2 cells", b'8,"a"b': "quote"}
    good = [b"1,a", b'3,"b"', b'5,5" nail', b"7,c", b"9,d"]
    mixed = [row for pair in zip(good, [*bad, b""], strict=True) for row in pair]
    assert ingest(lake, "a.csv", b"\r\n".join([b"id,name", *mixed])) == (5, 4)
    assert [row["name"] for row in lake.rows()] == ["a", "b", '5" nail', "c", "d"]
    for line, letter, row in zip([3, 5, 7, 9], lake.dead_letters(), bad, strict=True):
        assert (letter["data"], bad[row] in letter["cause"]) == (row, True)
        assert letter["source"].endswith(f"a.csv:{line}")


def test_letters_are_mended_as_json(lake, tidemark):
    lake.configure("event_time = 'at'")
    assert ingest(lake, "a.csv", "id,at\n1,2026-03-01\n2,soon\n3\n") == (1, 2)
    letters = tidemark("dead-letters", "export", "-")
    mended = [
        letter | {"data": json.dumps({"id": number, "at": "2026-03-02"})}
        for number, letter in enumerate(letters, 2)
    ]
    tidemark("dead-letters", "resubmit", save(lake, "letters.jsonl", json_lines(*mended)))
    assert (lake.ids(), lake.dead_letters()) == ([1, 2, 3], [])


def test_rows_are_whole_across_every_read(lake):
    notes = [f'{"x" * (number % 7)}"\r\n",' * 9 for number in range(20_000)]
    content = csv_text([["id", "note"], *enumerate(notes)])
    assert len(content) > 1_500_000
    assert ingest(lake, "a.csv", content) == (len(notes), 0)
    assert [row["note"] for row in lake.rows()] == notes


@pytest.mark.parametrize("end", ["2", '2,"b\r\n', '2,"b\r\nc"', '2,"b\r\nc"\r', "3,d\r"])
def test_a_file_that_grows_gives_each_row_once(lake, end):
    content = 'id,name\r\n1,a\r\n2,"b\r\nc"\r\n3,d\r\n4,e\r\n'
    ingest(lake, "a.csv", content[: content.index(end) + len(end)])
    assert ingest(lake, "a.csv", content)[1] == 0
    assert [row["name"] for row in lake.rows()] == ["a", "b\r\nc", "d", "e"]


@pytest.mark.parametrize(
    ("first", "more", "names"),
    [
        ("name\nann\nbo", "b\ncy\n", ["ann", "bo", "bob", "cy"]),
        ("id,name\n1,ann\n2,bo", "b\n3,cy\n", ["ann", "bo", "bob", "cy"]),
        ("id,name\n1,ann\n2,bob", "3,cy\n", ["ann", "bob", "cy"]),
    ],
)
def test_a_last_line_that_grows_gives_no_row_of_its_rest(lake, first, more, names):
    ingest(lake, "a.csv", first)
    (lake.tidemark.folder / "a.csv").write_text(first + more)
    assert "has grown inside what was its last line" in lake.tidemark.run("ingest", "a.csv").stderr
    assert sorted(row["name"] for row in lake.rows()) == names
    assert lake.dead_letters() == []


def test_a_file_is_known_again_and_another_header_makes_another_file(lake):
    assert ingest(lake, "a.csv", "id,a\n1,2\n") == (1, 0)
    assert ingest(lake, "b.csv", "id,a\r\n1,2\r\n".encode("utf-8-sig")) == (0, 0)
    assert ingest(lake, "c.csv", "id,b\n1,2\n") == (1, 0)


def test_keys_transforms_and_redaction_see_the_cells(lake):
    lake.configure(
        "key = 'id'\nversion = 'v'\ncolumns.total = 'decimal(10,2)'\nredact.mail = 'drop'\n"
        "transform = 'select(.total > 0) | .name |= ascii_upcase'"
    )
    content = "id,v,total,name,mail\n1,2,0.10,b,x\n1,1,5,a,x\n2,1,-1,c,x\n3,1,19.99,d,x\n"
    ingest(lake, "a.csv", content)
    assert lake.rows() == [
        {"id": 1, "v": 2, "total": Decimal("0.10"), "name": "B"},
        {"id": 3, "v": 1, "total": Decimal("19.99"), "name": "D"},
    ]


def test_a_streams_record_holds_one_row_or_several(lake):
    lake.configure("format = 'csv'\ncsv.header = ['id', 'zip', 'total']")
    records = [b"1,01067,2.5", b"id,zip,total\r\n2,10115,3\r\n3,x\r\n", gzip.compress(b"4,,5\n")]
    assert lake.write(*records, b'5,1,"2,5"') == (3, 2)
    lake.commit()
    assert lake.write(b"6,80331,7") == (1, 0)
    lake.commit()
    assert lake.rows() == [
        {"id": 1, "zip": "01067", "total": 2.5},
        {"id": 2, "zip": "10115", "total": 3},
        {"id": 4, "total": 5},
        {"id": 6, "zip": "80331", "total": 7},
    ]
    short, ambiguous = lake.dead_letters()
    assert (short["data"], "csv.decimal" in ambiguous["cause"]) == (b"3,x", True)
