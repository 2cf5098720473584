"""Lakes at paths with characters that mean something in a URL."""

import pytest
from pyiceberg.table import StaticTable

from standins.binaries import Tidemark

CUT_SHORT = pytest.mark.parametrize("name", ["run #2", "what?"])
PROBLEM = "other engines cannot read tables whose path has # or ?"


def ingest(tidemark, table="a.t", status=0):
    return tidemark.run("ingest", "-", "--table", table, stdin='{"id": 1}', status=status).stderr


@CUT_SHORT
def test_a_new_lake_in_such_a_folder_is_refused_before_anything_is_made(tmp_path, name):
    assert PROBLEM in ingest(Tidemark(tmp_path, lake=f"{name}/lake"), status=2)
    assert list(tmp_path.iterdir()) == []

    folder = tmp_path / name
    folder.mkdir()
    (tmp_path / "link").symlink_to(folder)
    assert PROBLEM in ingest(Tidemark(folder), status=2)
    assert PROBLEM in ingest(Tidemark(tmp_path, lake="link/lake"), status=2)
    assert list(folder.iterdir()) == []


@CUT_SHORT
def test_a_lake_that_is_already_in_such_a_folder_works_with_a_warning(tmp_path, name):
    (tmp_path / name).mkdir()
    (tmp_path / name / "catalog.db").touch()
    tidemark = Tidemark(tmp_path, lake=name)
    assert ingest(tidemark).count(f"warning: {PROBLEM}") == 1
    assert [row["id"] for row in tidemark("scan", "a.t")] == [1]


@CUT_SHORT
def test_such_a_prefix_is_refused_unless_it_has_a_lake(aws, tmp_path, bucket, name):
    s3, table = aws.client("s3"), f"{bucket}.t"
    tidemark = Tidemark(tmp_path, aws.environment(), f"s3://{bucket}/{name}")
    assert PROBLEM in ingest(tidemark, table, status=2)
    assert s3.list_objects_v2(Bucket=bucket)["KeyCount"] == 0
    assert (bucket,) not in aws.pyiceberg_catalog().list_namespaces()

    s3.put_object(Bucket=bucket, Key=f"{name}/tables/old/t/data/0.parquet", Body=b"")
    assert f"warning: {PROBLEM}" in ingest(tidemark, table)
    assert [row["id"] for row in tidemark("scan", table)] == [1]


@pytest.mark.parametrize("name", ["100%", "a%2Fb c"])
def test_a_percent_sign_is_taken_literally_by_another_engine_too(aws, tmp_path, bucket, name):
    local = Tidemark(tmp_path, lake=name)
    assert "warning" not in ingest(local)
    [listed] = local("tables")
    assert StaticTable.from_metadata(listed["metadata_location"]).scan().to_arrow().num_rows == 1

    ingest(Tidemark(tmp_path, aws.environment(), f"s3://{bucket}/{name}"), f"{bucket}.t")
    assert aws.pyiceberg_catalog().load_table(f"{bucket}.t").scan().to_arrow().num_rows == 1


@pytest.mark.parametrize("unset", ["", " "])
def test_a_lake_from_a_variable_that_is_not_set_is_refused(tidemark, unset):
    for command in (["check"], ["ingest", "-", "--table", "a.b"]):
        said = tidemark.run(*command, "--lake", unset, stdin="{}", status=2).stderr
        assert "--lake" in said and "it is empty" in said
    assert list(tidemark.folder.iterdir()) == []
