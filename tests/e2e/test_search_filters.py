"""The embedded index and a real OpenSearch give the rows that Python's comparisons choose."""

import json
import math
import operator
import random
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest

from search_targets import TARGETS, open_target

SIGNS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
NINE = datetime(2026, 3, 1, 9, tzinfo=UTC)
MIDNIGHT = NINE.replace(hour=0)
LONG_DECIMAL = "1234567890123456789012345678.0000000001"
#: Each column's type, and its values by how a user may type them.
COLUMNS = {
    "n": (
        pa.int64(),
        {str(n): n for n in (-(2**63), -100, -19, -10, 0, 9, 2**53, 2**53 + 1, 2**63 - 1)}
        | {"+010": 10, "1e2": 100, "-1.0": -1},
    ),
    "price": (
        pa.decimal128(38, 10),
        {text: Decimal(text) for text in ("-1.55", "-1.5", "-.05", "0", "1.50", LONG_DECIMAL)}
        | {LONG_DECIMAL[:-1] + "2": Decimal(LONG_DECIMAL[:-1] + "2")},
    ),
    "weight": (
        pa.float64(),
        {text: float(text) for text in ("-inf", "-1e300", "-0.0", "5e-324", "0.1", "2", "inf")},
    ),
    "day": (
        pa.date32(),
        {
            "1969-12-31": date(1969, 12, 31),
            "29 Feb 2024": date(2024, 2, 29),
            "2026/03/01": date(2026, 3, 1),
            "31.03.2026": date(2026, 3, 31),
            "9999-12-31": date(9999, 12, 31),
        },
    ),
    "at": (
        pa.timestamp("us", "UTC"),
        {
            "1969-12-31T23:59:59.5Z": datetime(1969, 12, 31, 23, 59, 59, 500_000, UTC),
            "2026-03-01": MIDNIGHT,
            "2026-03-01T10:00:00+01:00": NINE,
            "2026-03-01 09:00:00.000001": NINE.replace(microsecond=1),
            "2026-03-01 19:00 Asia/Tokyo": NINE.replace(hour=10),
            "March 1, 2026 6:00 AM -0500": NINE.replace(hour=11),
            "1772366400": NINE.replace(hour=12),
        },
    ),
    "opens": (pa.time64("us"), {"0:00": time(0), "09:30": time(9, 30), "13:00:05": time(13, 0, 5)}),
    "sizes": (pa.list_(pa.int32()), {"-3": -3, "4": 4, "30": 30}),
}
#: Text that is a time, a number, or neither.
NOTES = ["2024-03-01", "2026-03-01T09:00:00Z", "9", "10", "010", "soon", None]
CONFIG = f"""
[[index]]
name = "docs"
table = "TABLE"
text = "text"
fields = {json.dumps([*COLUMNS, "note", "lang", "is_live", "nowhere"])}
"""


def make_rows():
    chance, rows = random.Random(0), []
    for number in range(60):
        row = {"id": str(number), "text": "tide", "note": NOTES[number % len(NOTES)]}
        row |= {"lang": chance.choice(["en", "de", "a<b=c", None])}
        row |= {"is_live": chance.choice([True, False, None])}
        for name, (kind, values) in COLUMNS.items():
            choices = [*values.values(), None] + [math.nan] * (name == "weight")
            row[name] = choices[number // 2 % len(choices)]
            if pa.types.is_list(kind) and number % 5:
                row[name] = chance.sample(choices, chance.randrange(4))
            elif pa.types.is_list(kind):
                row[name] = None
        rows.append(row)
    return rows


ROWS = make_rows()


@pytest.fixture(scope="module", params=TARGETS)
def target(request, aws, tmp_path_factory):
    texts = dict.fromkeys(["id", "text", "note", "lang"], pa.string())
    kinds = texts | {"is_live": pa.bool_()} | {name: kind for name, (kind, _) in COLUMNS.items()}
    rows = pa.Table.from_pylist(ROWS, pa.schema(kinds))
    with open_target(request.param, aws, tmp_path_factory.mktemp("lake"), CONFIG, rows) as target:
        target.tidemark("index", "sync", "docs")
        yield target


def passes(value, sign, wanted):
    items = [item for item in (value if isinstance(value, list) else [value]) if item is not None]
    if sign in SIGNS:
        return any(SIGNS[sign](item, wanted) for item in items)
    return (wanted in items) == (sign == "=")


def assert_finds(target, filters, is_wanted, mode="keyword"):
    expected = sorted(row["id"] for row in ROWS if is_wanted(row))
    assert sorted(target.keys("docs", "tide", *filters, mode=mode)) == expected, filters


@pytest.mark.parametrize("name", COLUMNS)
def test_each_comparison_is_exact_for_values_as_users_type_them(target, name):
    signs = [*SIGNS, "=", "!="]
    for turn, (typed, wanted) in enumerate(COLUMNS[name][1].items()):
        for sign in signs[turn % 2 :: 2]:
            assert_finds(
                target,
                [f"{name}{sign}{typed}"],
                lambda row, sign=sign, wanted=wanted: passes(row[name], sign, wanted),
            )


@pytest.mark.parametrize("mode", ["keyword", "vector", "hybrid"])
def test_filters_combine_inside_each_search(target, mode):
    def is_wanted(row):
        in_range = passes(row["n"], ">", -19.5) and passes(row["at"], "<=", NINE)
        return in_range and row["lang"] not in ("de", "a<b=c")

    filters = ["N > -19.5", "at<=2026-03-01T04:00-05:00", "lang != de", "lang!=a<b=c"]
    assert 3 < sum(map(is_wanted, ROWS)) < 20
    assert_finds(target, filters, is_wanted, mode)
    assert_finds(target, ["sizes!=4"], lambda row: 4 not in (row["sizes"] or []), mode)

    options = [f"--filter={one}" for one in filters]
    [answer] = target.tidemark("search", "docs", "tide", "--mode", mode, "--limit", 3, *options)
    assert [is_wanted(ROWS[int(hit["key"])]) for hit in answer["hits"]] == [True] * 3


def test_text_is_in_a_range_if_it_reads_as_a_number_or_a_time_but_equals_only_itself(target):
    assert_finds(target, ["note>9"], lambda row: row["note"] in ("10", "010"))
    assert_finds(target, ["note<2025-01-01"], lambda row: row["note"] == "2024-03-01")
    assert_finds(target, ["note=10", "note=soon"], lambda row: row["note"] in ("10", "soon"))
    assert_finds(target, ["is_live!=TRUE"], lambda row: row["is_live"] is not True)
    assert_finds(target, ["n>5", "n<5"], lambda _: False)


@pytest.mark.parametrize("unfit", ["n=abc", "n=", "n=>5", "at=2026", "is_live=yes"])
def test_an_alternative_that_does_not_fit_its_column_finds_nothing_and_warns(target, unfit):
    [answer] = target.tidemark("search", "docs", "tide", "--mode=keyword", "--filter", unfit)
    assert answer["hits"] == []
    assert f'the filter on "{unfit.split("=")[0]}"' in answer["warning"]
    assert_finds(target, ["n=abc", "n=9"], lambda row: row["n"] == 9)


@pytest.mark.parametrize(
    ("slip", "advice"),
    [("lang==en", "only one"), ('lang="en"', "its quotes"), ("note>=2026", "read as a number")],
)
def test_a_likely_slip_in_a_filter_on_text_is_named_if_nothing_is_found(target, slip, advice):
    search = ("search", "docs", "tide", "--mode=keyword", "--filter")
    assert advice in target.tidemark(*search, slip)[0]["warning"]
    assert "warning" not in target.tidemark(*search, "note<2026")[0]


def test_a_double_is_found_by_any_digits_that_round_to_it(target):
    assert_finds(target, [f"weight={0.1:.17g}"], lambda row: row["weight"] == 0.1)


def test_a_name_may_hold_a_sign_and_a_map_values_of_several_types(aws, tmp_path):
    visit = pa.struct({"who": pa.string(), "at": pa.timestamp("us", "UTC")})
    texts = dict.fromkeys(["id", "text", "from->to", "ready!"], pa.string())
    rows = [
        dict.fromkeys(texts, word) | {"text": "tide", "visits": {"last": {"who": word, "at": NINE}}}
        for word in ("a", "b")
    ]
    table = pa.Table.from_pylist(rows, pa.schema(texts | {"visits": pa.map_(pa.string(), visit)}))
    fields = json.dumps(["from->to", "ready!", "visits"])
    config = f"[[index]]\nname = 'docs'\ntable = 'TABLE'\ntext = 'text'\nfields = {fields}"
    with open_target("embedded", aws, tmp_path, config, table) as target:
        target.tidemark("index", "sync", "docs")
        for one in ["from->to=a", "ready!=a", '"ready!"!=b', "visits!=b"]:
            assert target.keys("docs", "tide", one) == ["a"], one


def test_the_most_bounds_fit_beside_the_longest_query(target):
    query = "tide " + " ".join(f"w{number}" for number in range(2000))
    bounds = [f"n>{-number}" for number in range(32)]
    assert len(target.keys("docs", query, *bounds)) == sum(passes(r["n"], ">", 0) for r in ROWS)
    options = [f"--filter={one}" for one in [*bounds, "n<9"]]
    assert "32 bounds" in target.tidemark.run("search", "docs", "tide", *options, status=2).stderr


@pytest.mark.parametrize(
    ("bad", "advice"),
    [
        ("nowhere!=x", "has had no such column"),
        ("author>1", "add it to `fields`"),
        ("n", "a shell needs those quotes"),
        ("price!=1,5", "it is not a number"),
        ("n<NaN", "it is not a number"),
        ("n<1e99999", "it is not a number"),
        ("day>01/02/2026", "the day or the month may come first"),
        ("at>=2026", "a year or a month"),
        ("at<yesterday", "write a time such as"),
        ("at>", "write a time such as"),
        ("lang>en", "a range takes a number, or a time"),
        ("is_live!=yes", "true or false"),
    ],
)
def test_a_filter_that_cannot_be_meant_is_refused_with_its_fix(target, bad, advice):
    assert advice in target.tidemark.run("search", "docs", "tide", "--filter", bad, status=2).stderr
