"""An index's `model`: real ones from Hugging Face and from folders, and Bedrock's stand-in."""

import json
import shutil
import struct
from pathlib import Path

import pyarrow as pa
import pytest
from huggingface_hub import hf_hub_download

from search_targets import open_target
from standins import bedrock
from standins.http_server import HttpServer, Response
from tiny_models import SIZE, write_model

#: The default model's weights, as sentence-transformers saves them.
NAME = "sentence-transformers/all-MiniLM-L6-v2"
INDEX = "[[index]]\nname = '{}'\ntable = 'kb.docs'\ntext = 'text'\n"
TEXTS = {
    "tides": "The moon pulls the ocean.",
    "bread": "Knead the dough, and then bake it.",
    "cats": "Kittens sleep all day. " * 8,
    "long": "Waves break on the shore. " * 50,
}


def configure(tidemark, **models):
    entries = (INDEX.format(k) + (f"model = '{v}'\n" if v else "") for k, v in models.items())
    tidemark.configure("".join(entries))


def sync(tidemark, model):
    configure(tidemark, docs=model)
    return tidemark("index", "sync", "docs")[0]["embedded"]


def cosines(tidemark, index="docs", query="what causes tides", *options):
    [answer] = tidemark("search", index, query, "--mode", "vector", *options)
    return {hit["key"]: hit["similarity"] for hit in answer["hits"]}


@pytest.fixture
def docs(tidemark):
    rows = "".join(json.dumps({"id": key, "text": text}) + "\n" for key, text in TEXTS.items())
    tidemark("ingest", "-", "--table", "kb.docs", stdin=rows)
    return tidemark


@pytest.fixture
def folder(docs):
    model = docs.folder / "models/mine"
    (model / "1_Pooling").mkdir(parents=True)
    for name in ("config.json", "tokenizer.json", "model.safetensors"):
        (model / name).symlink_to(Path(hf_hub_download(NAME, name)).resolve())
    return model


def test_a_model_from_the_hub_gives_the_vectors_of_its_onnx_export_and_then_works_offline(docs):
    configure(docs, docs=None, named=NAME)
    assert [it["embedded"] for it in docs("invoke", "indexer")[0]["indexes"]] == [4, 4]
    docs.environment |= {"HF_HUB_OFFLINE": "1"}
    assert cosines(docs, "named") == pytest.approx(cosines(docs), abs=0.002)
    assert docs("index", "sync", "named")[0]["embedded"] == 0
    assert sync(docs, "Xenova/all-MiniLM-L6-v2") == 0


def test_a_model_is_fetched_into_an_empty_cache_from_a_mirror(docs):
    files = docs.folder / "files"
    files.mkdir()
    write_model(files, "bert", "cls_token", 32, "bert.")
    shutil.copy(hf_hub_download(NAME, "tokenizer.json"), files)

    class Mirror(HttpServer):
        def respond(self, request):
            commit, name = request.path.removeprefix("/some/model/resolve/").split("/", 1)
            if request.method == "HEAD":
                return Response(200, headers={"X-Repo-Commit": "a" * 40})
            is_there = commit in ("main", "a" * 40) and (files / name).exists()
            return Response(200, (files / name).read_bytes()) if is_there else Response(404)

    with Mirror() as mirror:
        cache = str(docs.folder / "cache")
        docs.environment |= {"HF_ENDPOINT": mirror.url, "HF_HUB_CACHE": cache}
        docs.environment |= {"HF_HUB_OFFLINE": "0"}
        assert sync(docs, "some/model") == 4
    assert len(cosines(docs)) == 4


def test_a_folder_is_pooled_as_it_says_and_is_another_model_once_its_files_change(docs, folder):
    assert sync(docs, "models/mine") == 4
    by_mean = cosines(docs)
    pooling = {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}
    (folder / "1_Pooling/config.json").write_text(json.dumps(pooling))
    refused = docs.run("search", "docs", "moon", "--mode", "vector", status=1)
    assert "whose files have changed" in refused.stderr

    assert sync(docs, "models/mine") == 4
    # This model's first token is much the same for any text.
    assert cosines(docs)["bread"] > by_mean["bread"] + 0.3
    shutil.move(folder, docs.folder / "mine")
    assert sync(docs, "./mine/") == 0


def test_a_folder_with_onnx_is_found_beside_the_config_and_gets_its_prompts(docs, folder):
    assert sync(docs, None) == 4
    [plain] = docs("search", "docs", "moon: what causes tides", "--mode", "vector", "--limit", 1)
    cache = Path(hf_hub_download(NAME, "config.json")).parents[3]
    [onnx] = cache.glob("models--Xenova--all-MiniLM-L6-v2/snapshots/751bff*/onnx/model.onnx")
    (folder / "model.safetensors").unlink()
    (folder / "model.onnx").symlink_to(onnx)
    (folder / "config_sentence_transformers.json").write_text('{"prompts": {"query": "moon: "}}')
    config = docs.folder / "tidemark.toml"
    configure(docs, docs="mine")
    elsewhere = ("--config", config.rename(folder.parent / config.name))
    docs("index", "sync", "docs", *elsewhere)
    prompted = cosines(docs, "docs", "what causes tides", *elsewhere)
    assert prompted["tides"] == pytest.approx(plain["hits"][0]["score"], abs=1e-3)


#: The vectors' first halves are those of sentence-transformers 5.3, on PyTorch.
@pytest.mark.parametrize(
    ("saved_as", "expected"),
    [
        (("mpnet", "max_tokens", 32, ""), [-0.04591, -0.67986, 0.58823, -0.09359]),
        (("xlm-roberta", "lasttoken", 16, "roberta."), [-0.16101, 0.29911, 0.30712, 0.55828]),
        (("bert", "cls_token", 32, "bert."), [-0.33178, 0.23866, 0.32231, 0.403]),
    ],
)
def test_each_kind_of_network_and_pooling_gives_the_references_vector(tidemark, saved_as, expected):
    write_model(tidemark.folder, *saved_as)
    shutil.copy(hf_hub_download(NAME, "tokenizer.json"), tidemark.folder)
    row = {"text": "Waves break on the shore. " * 25 + "The end."}
    tidemark("ingest", "-", "--table", "kb.docs", stdin=json.dumps(row))
    assert sync(tidemark, ".") == 1
    [kept] = tidemark.folder.glob(f"lake/indexes/embeddings/*/{SIZE}/*")
    vector = struct.unpack(f"<{SIZE}f", kept.read_bytes()[-4 * SIZE :])
    assert vector[:4] == pytest.approx(expected, abs=1e-4)


def test_a_model_that_cannot_be_used_is_named_with_the_cause(docs, folder):
    def refusal(model="models/mine"):
        configure(docs, docs=model)
        return docs.run("index", "sync", "docs", status=2).stderr

    assert "[[index]] docs: model: there is no folder" in refusal("./nowhere")
    assert "Bedrock's models need an s3:// lake" in refusal("cohere.embed-english-v3")
    assert "model is empty" in refusal(" ")
    for name, text, cause in [
        ("model.safetensors", "version https://git-lfs", "model.safetensors is damaged"),
        ("config.json", '{"model_type": "t5"}', '"t5", so it needs an export'),
        ("1_Pooling/config.json", '{"pooling_mode": "weightedmean"}', "pooling by weightedmean"),
        ("modules.json", '[{"type": "models.Dense", "path": "2_Dense"}]', 'module "Dense"'),
    ]:
        (folder / name).unlink(missing_ok=True)
        (folder / name).write_text(text)
        assert cause in refusal()

    class Hub(HttpServer):
        def respond(self, request):
            return Response(401)

    with Hub() as hub:
        docs.environment |= {"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": "0"}
        assert "check its name" in refusal("someone/mistyped")
    assert not list(docs.folder.glob("lake/indexes/state/*"))


def test_each_of_bedrocks_models_gets_whole_texts_and_keeps_its_own_vectors(aws, tmp_path):
    # Over Cohere's limit of tokens, and of characters.
    texts = ["moon tides", "bake bread", "字" * 600, "wave " * 500]
    rows = pa.Table.from_pylist([{"id": n, "text": text} for n, text in enumerate(texts)])
    config = INDEX.format("docs").replace("kb.docs", "TABLE") + "chunk_size = 0\n"
    with open_target("opensearch", aws, tmp_path, config, rows) as target:
        tidemark, server = target.tidemark, target.bedrock
        config = (tmp_path / "tidemark.toml").read_text()
        assert tidemark("index", "sync", "docs")[0]["embedded"] == 4
        for model in (bedrock.TITAN_V1, *bedrock.COHERE_V3, bedrock.COHERE_V4):
            tidemark.configure(f"{config}model = '{model}'")
            # Until the sync, a query goes to the model that made the index.
            assert cosines(tidemark, "docs", "moon")["0"] == pytest.approx(0.71, abs=0.02)
            server.paid.clear()
            [report] = tidemark("index", "sync", "docs")
            assert (report["embedded"], report["dead_letters"]) == (4, 0)
            sent = "".join(server.texts)
            assert (sent.count("字"), sent.count("wave")) == (600, 500)
            assert cosines(tidemark, "docs", "moon")["0"] == pytest.approx(0.71, abs=0.02)
            if model.startswith("cohere"):
                *documents, query = [(it["input_type"], it["truncate"]) for it in server.paid]
                assert set(documents) == {("search_document", "NONE")}
                assert query == ("search_query", "NONE")

        tidemark.configure(f"{config}model = '{NAME}'")
        assert bedrock.COHERE_V4 in tidemark.run("index", "sync", "docs", status=2).stderr
        assert bedrock.COHERE_V4 in tidemark.run("check", status=2).stdout
        tidemark.configure(config)
        assert tidemark("index", "sync", "docs")[0]["embedded"] == 0
