"""`index eval`, and a hit's `similarity`."""

import gzip
import json
import math

import pyarrow as pa
import pytest

from search_targets import TARGETS, open_target

CONFIG = "[[index]]\nname = 'docs'\ntable = 'TABLE'\ntext = 'text'\n"
TEXTS = ["The moon pulls the tides.", "Tides and more tides.", "Knead the dough.", "Kittens sleep."]
ROWS = [{"id": n, "text": text} for n, text in enumerate(TEXTS)]
JUDGMENTS = [
    {"query": "tides", "relevant": ["0", "3"]},
    {"query": "dough", "relevant": [2]},
]


def lines(objects):
    return "".join(json.dumps(each) + "\n" for each in objects)


@pytest.fixture
def docs(tidemark):
    tidemark.configure("[[table]]\nname = 'kb.docs'\n" + CONFIG.replace("TABLE", "kb.docs"))
    tidemark("ingest", "-", stdin=lines(ROWS))
    return tidemark


def test_eval_measures_each_mode_from_a_file_however_it_was_saved(docs):
    keyword, vector, hybrid = docs("index", "eval", "docs", "-", stdin=lines(JUDGMENTS))
    second = 1 / math.log2(3)
    assert keyword == {
        "mode": "keyword",
        "ndcg": pytest.approx((second / (1 + second) + 1) / 2),
        "recall": 0.75,
        "mrr": 0.75,
        "limit": 10,
        "queries": 2,
    }
    assert [(it["mode"], it["recall"]) for it in (vector, hybrid)] == [("vector", 1), ("hybrid", 1)]

    text = lines(JUDGMENTS).replace("\n", "\r\n\r\n")
    for name, data in {
        "bom.jsonl": text.encode("utf-8-sig"),
        "wide.txt": text.encode("utf-16"),
        "packed.jsonl.gz": gzip.compress(text.encode()),
        "array.json": json.dumps(JUDGMENTS, indent=2).encode(),
        "unjudged.jsonl": lines([*JUDGMENTS, {"query": "cats", "relevant": []}]).encode(),
    }.items():
        (docs.folder / name).write_bytes(data)
        assert docs("index", "eval", "docs", name, "--mode", "keyword") == [keyword], name
    first = docs.run("index", "eval", "docs", "bom.jsonl", "--mode", "keyword", "--limit", 1).stdout
    assert first == "keyword  nDCG@1 0.5000  recall@1 0.5000  MRR@1 0.5000  queries: 2\n"


def test_eval_names_what_is_wrong_with_the_judgments(docs):
    def stderr(*judgments, status=2):
        (docs.folder / "q.jsonl").write_text(lines(judgments))
        command = ("index", "eval", "docs", "q.jsonl", "--mode", "keyword")
        return docs.run(*command, status=status).stderr

    assert 'q.jsonl:3: it has no "query"' in stderr(*JUDGMENTS, {"text": "a", "relevant": ["0"]})
    assert 'q.jsonl:1: it has no "relevant"' in stderr({"query": "tides"})
    assert "is not a key" in stderr({"query": "tides", "relevant": {"0": 2}})
    assert "no query with a relevant key" in stderr()
    assert "no relevant row was found" in stderr({"query": "tides", "relevant": "doc-0"}, status=0)


@pytest.mark.parametrize("target", TARGETS)
def test_a_hybrid_hit_has_the_cosine_that_a_vector_search_gives_it(target, aws, tmp_path):
    with open_target(target, aws, tmp_path, CONFIG, pa.Table.from_pylist(ROWS)) as opened:
        opened.tidemark("index", "sync", "docs")
        hybrid, vector, keyword = (
            opened.tidemark("search", "docs", "moon tides", "--mode", mode)[0]["hits"]
            for mode in ("hybrid", "vector", "keyword")
        )
        printed = opened.tidemark.run("search", "docs", "moon tides").stdout
    cosines = {hit["key"]: hit["score"] for hit in vector}
    assert {hit["key"]: hit["similarity"] for hit in hybrid} == cosines
    assert {hit["key"]: hit["similarity"] for hit in vector} == cosines
    assert {hit["similarity"] for hit in keyword} == {None}
    assert [hit["key"] for hit in hybrid[:2]] == ["0", "1"]
    assert f"similarity {cosines['0']:.2f})" in printed
