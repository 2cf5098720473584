"""Search while Bedrock throttles every call, as it does in many new accounts.

On Classic alone, since the outage takes 20 s to find: there a row that is written again is a copy.
"""

import json

import pytest

from test_search_aws import site  # noqa: F401


@pytest.mark.parametrize("target", ["classic"])
def test_keywords_find_rows_at_once_and_their_vectors_come_with_the_quota(site, target):  # noqa: F811
    def index_status():
        return next(line for line in site.tidemark("status") if line["kind"] == "index")

    site.bedrock.throttle_every = 1
    site.write(tides="the moon pulls the tides", bread="knead the dough")
    assert site.sync()["status"] == "awaiting_vectors"
    site.write(tea="steep the leaves")
    assert site.sync()["written"] == 1

    [answer] = site.tidemark("search", "Docs", "moon leaves")
    assert sorted(hit["key"] for hit in answer["hits"]) == ["tea", "tides"]
    assert answer["keyword_only"] and "throttling" in answer["warning"]
    assert (index_status()["awaiting_vectors"], index_status()["snapshots_behind"]) == (3, 0)
    assert "up to 3 chunks await their vectors" in site.tidemark.run("status").stdout
    assert "a later sync adds their vectors" in site.run("index", "sync", "Docs", status=3).stderr

    site.bedrock.throttle_every = None
    report = site.sync()
    assert (report["status"], report["embedded"], report["dead_letters"]) == ("caught_up", 3, 0)
    assert ["vector" in document for document in site.collection.documents()] == [True] * 3
    assert json.loads(site.run("index", "verify", "Docs").stdout)["chunks"] == 3
    assert index_status()["awaiting_vectors_since"] is None
    [answer] = site.tidemark("search", "Docs", "dough")
    assert (answer["hits"][0]["key"], answer.get("warning")) == ("bread", None)
