"""The embedded index and a real OpenSearch find the same words in each language."""

import unicodedata

import pyarrow as pa
import pytest

from search_targets import TARGETS, open_target

#: A word of a document, and another form of it.
FORMS = {
    "arabic": ("الكتاب", "كتاب"),
    "danish": ("hestene", "hest"),
    "dutch": ("boeken", "boek"),
    "english": ("running", "runs"),
    "finnish": ("talossa", "talo"),
    "french": ("chevaux", "cheval"),
    "german": ("Häusern", "Haus"),
    "greek": ("ανθρώπους", "ΑΝΘΡΩΠΟΣ"),
    "hungarian": ("könyvek", "könyv"),
    "italian": ("gatti", "gatto"),
    "norwegian": ("bilene", "bil"),
    "portuguese": ("informações", "informação"),
    "romanian": ("copacilor", "copac"),
    "russian": ("книгами", "Книга"),
    "spanish": ("canciones", "canción"),
    "swedish": ("flickorna", "flicka"),
    "turkish": ("kitaplar", "KİTAP"),
}
TEXTS = {language: word for language, (word, _) in FORMS.items()} | {
    "fees": "Die Gebühren für die Straße",
    "safety": "L'équipe de sécurité",
    "tokyo": "東京でパスワードリセットを申請します",
    "kyoto": "京都の猫はかわいい",
    "wrapped": "出張の旅\n費規程",
    "refund": "我们的退款政策很简单",
    "korea": "환불은 API를 통해 책이 도착하면 가능합니다",
    "thai": "นโยบายการคืนเงินของเรา",
    "brand": "Acme™ ﬁlters, hy\u00adphen",
}
LANGUAGES = [*FORMS, "japanese", "none"]
CONFIG = "".join(
    f"[[index]]\nname = '{name}'\ntable = 'TABLE'\ntext = 'text'\nlanguage = '{name.title()}'\n"
    for name in LANGUAGES
)


@pytest.fixture(scope="module", params=TARGETS)
def target(request, aws, tmp_path_factory):
    rows = pa.table({"id": list(TEXTS), "text": list(TEXTS.values())})
    with open_target(request.param, aws, tmp_path_factory.mktemp("lake"), CONFIG, rows) as target:
        for name in LANGUAGES:
            target.tidemark("index", "sync", name)
        yield target


def found(target, index, queries):
    answers = target.tidemark("search", index, "-", "--mode", "keyword", stdin="\n".join(queries))
    return {answer["query"]: [hit["key"] for hit in answer["hits"]] for answer in answers}


def test_a_language_finds_another_form_of_a_word_and_none_does_not(target):
    hits = {name: target.keys(name, form) for name, (_, form) in FORMS.items()}
    assert hits == {name: [name] for name in FORMS}
    assert not any(found(target, "none", [form for _, form in FORMS.values()]).values())
    assert target.keys("none", "HAUSERN") == ["german"]


def test_accents_may_be_left_out_or_loose_and_stop_words_are_the_languages_own(target):
    spellings = ["Gebühr", "gebuhr", "Gebuehren", unicodedata.normalize("NFD", "Gebühr"), "STRASSE"]
    expected = {word: ["fees"] for word in spellings} | {"die für": []}
    assert found(target, "german", expected) == expected
    expected = {"securite": ["safety"], "équipes": ["safety"], "l\u2019été de": []}
    assert found(target, "french", expected) == expected


@pytest.mark.parametrize("index", ["english", "japanese"])
def test_words_are_found_within_scripts_that_do_not_set_them_apart(target, index):
    words = {
        "tokyo": ["東京", "パスワード", "ﾊﾟｽﾜｰﾄﾞ", "リセットの申請"],
        "kyoto": ["京都", "猫", "猫が好き", "かわいい"],
        "wrapped": ["旅費"],
        "refund": ["退款", "退款政策是什么"],
        "korea": ["환불", "환불을", "책을", unicodedata.normalize("NFD", "도착"), "\uff21pi"],
        "thai": ["คืนเงิน"],
        "brand": ["acme", "filter", "hyphen"],
    }
    expected = {word: [key] for key in words for word in words[key]}
    assert found(target, index, expected) == expected


def test_another_language_builds_the_index_anew_and_an_unknown_one_is_refused(target):
    config = target.tidemark.folder / "tidemark.toml"
    original = config.read_text()
    config.write_text(original.replace("'Danish'", "'klingon'"))
    error = target.tidemark.run("index", "sync", "danish", status=2).stderr
    assert "tidemark.toml" in error
    assert "use one of arabic, chinese" in error

    for text, keys in ((original.replace("'Danish'", "'german'"), ["german"]), (original, [])):
        config.write_text(text)
        [report] = target.tidemark("index", "sync", "danish")
        assert (report["embedded"], report["reused"]) == (0, len(TEXTS))
        assert target.keys("danish", "Haus") == keys
