"""`tidemark check` on the fields that a config names."""

from local_lake import TABLE

pytest_plugins = ["local_lake"]

RECORD = {
    "id": 1,
    "created_at": "2026-03-01T12:00:00Z",
    "user": {"Email": "a@example.com", "phoneNumber": "1"},
    "items": [{"serial": "x"}],
    "card_type": "debit",
    "geo.city": "Oslo",
    "payload": {"token": "t"},
    "payloads": 1,
}
INDEX = f"[[index]]\nname = 'docs'\ntable = '{TABLE}'\n"


def warnings(lake, settings, name=TABLE):
    lake.configure(settings, name)
    return lake.tidemark.run("check").stderr.splitlines()


def test_a_mistyped_redaction_is_named_with_the_column_that_it_leaves_open(lake):
    lake.configure("redact = { 'user.emial' = 'drop' }")
    lake.ingest(RECORD)
    assert warnings(lake, "redact = { 'user.emial' = 'drop' }") == [
        f'warning: table {TABLE}: redact names "user.emial", which is no column;'
        ' did you mean "user.Email", which is not redacted?'
    ]


def test_every_key_that_names_fields_is_compared_with_the_table(lake):
    lake.ingest(RECORD)
    for settings, meant in [
        ("redact = { email = 'drop' }", "user.Email"),
        ("redact = { 'usr.email' = 'drop' }", "user.Email"),
        ("redact = { 'user.phone_number' = 'drop' }", "user.phoneNumber"),
        ("redact = { 'user.phone' = 'mask' }", "user.phoneNumber"),
        ("redact = { 'items.serail' = 'mask' }", "items.serial"),
        ("event_time = 'createdAt'", "created_at"),
        ("partition_by = 'day(created)'", "created_at"),
        ("sort_by = 'cardtype'", "card_type"),
        ("columns = { card_typ = 'string' }", "card_type"),
        ("key = '_id'", "id"),
        ("key = 'id'\nversion = 'create_at'", "created_at"),
        ("dedupe = { key = 'ids', within = '1h' }", "id"),
        (INDEX + "text = 'card_types'", "card_type"),
        (INDEX + "text = 'card_type'\nfields = 'geo.ctiy'", "geo.city"),
    ]:
        [warning] = warnings(lake, settings)
        assert f'did you mean "{meant}"' in warning


def test_a_field_that_is_rightly_absent_gets_no_warning(lake):
    assert warnings(lake, "redact = { emial = 'mask' }") == []
    lake.configure("columns = { payload = 'json' }")
    lake.ingest(RECORD)
    for rules in [
        "card = 'drop'",
        "ssn = 'mask'",
        "'USER.email' = 'mask', 'items.serial' = 'mask', 'geo.city' = 'mask', geo = 'mask'",
        "'payload.token' = 'mask'",
        "'user.email' = 'mask', 'user.e_mail' = 'mask'",
        "user = 'mask', email = 'drop'",
    ]:
        assert warnings(lake, f"redact = {{ {rules} }}") == []


def test_the_tables_of_a_routing_entry_count_together(lake):
    routing = "shop.${type}"
    lake.configure(name=routing)
    lake.ingest({"type": "a", "emails": 2}, {"type": "b", "email": "x", "phone": "1"})
    [warning] = warnings(lake, "redact = { email = 'mask', phnoe = 'mask' }", routing)
    assert 'did you mean "phone"' in warning


def test_check_says_when_it_has_no_config(tidemark):
    result = tidemark.run("check")
    assert "there is no config here" in result.stderr
    assert "read the config" not in result.stdout


def test_an_index_on_a_mistyped_table_is_named_before_any_record(lake):
    for table, count in [("shop.event", 1), ("raw.events", 1), ("shop.documents", 0), (TABLE, 0)]:
        said = warnings(lake, INDEX.replace(TABLE, table) + "text = 'body'")
        assert [warning.endswith(f"did you mean {TABLE}?") for warning in said] == [True] * count
