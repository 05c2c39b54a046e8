"""Local embeddings: on a tiny model with random weights, and with the `model` mark on the real ones."""

import json
import os
import signal
import string
from pathlib import Path

import numpy as np
import pytest

from benchmarks import retrieval
from cuecard import Knowledge
from cuecard.memory import Memory
from cuecard.models.embedded.convert_bert import convert
from cuecard.search.embedders import embedder_for
from cuecard.storage import open_database

WIDTH = 32
SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
TOKENS = [*SPECIAL, *string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]
LAYERS = [f"attention.self.{name}" for name in ("query", "key", "value")]
LAYERS += ["attention.output.dense", "intermediate.dense", "output.dense"]


@pytest.fixture
def tiny(tmp_path):
    """The name of a model with one layer, converted from the files that BERT models are published as."""
    rows = {"word": len(TOKENS), "position": 512, "token_type": 2}
    shapes = {f"embeddings.{name}_embeddings.weight": (count, WIDTH) for name, count in rows.items()}
    for name in LAYERS:
        shapes |= {f"encoder.layer.0.{name}.weight": (WIDTH, WIDTH), f"encoder.layer.0.{name}.bias": (WIDTH,)}
    for name in ("embeddings", "encoder.layer.0.attention.output", "encoder.layer.0.output"):
        shapes |= {f"{name}.LayerNorm.weight": (WIDTH,), f"{name}.LayerNorm.bias": (WIDTH,)}
    header, data, random = {}, b"", np.random.default_rng(0)
    for name, shape in shapes.items():
        weights = random.uniform(-1, 1, shape).astype("<f4").tobytes()
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [len(data), len(data) + len(weights)]}
        data += weights
    index = json.dumps(header).encode()
    (tmp_path / "model.safetensors").write_bytes(len(index).to_bytes(8, "little") + index + data)
    config = {"hidden_size": WIDTH, "intermediate_size": WIDTH, "max_position_embeddings": 512, "type_vocab_size": 2}
    config |= {"num_attention_heads": 1, "num_hidden_layers": 1, "layer_norm_eps": 1e-12}
    (tmp_path / "config.json").write_text(json.dumps(config))
    model = {"type": "WordPiece", "vocab": {token: number for number, token in enumerate(TOKENS)}}
    added = [{"content": token} for token in SPECIAL]
    (tmp_path / "tokenizer.json").write_text(json.dumps({"model": model, "added_tokens": added}))
    convert(tmp_path, tmp_path / "tiny.gguf")
    return f"local:{tmp_path / 'tiny.gguf'}"


def children():
    return {int(pid) for file in Path("/proc/self/task").glob("*/children") for pid in file.read_text().split()}


@pytest.mark.skipif(not Path(f"/proc/self/task/{os.getpid()}/children").exists(), reason="it finds the server in /proc")
def test_a_model_reads_a_text_of_any_length_and_is_started_again_if_it_dies(tiny):
    embedder, before = embedder_for(tiny), children()
    matrix = np.concatenate(list(embedder.passages(["tea", "x " * 5000, "coffee"])))
    [server] = children() - before
    os.kill(server, signal.SIGKILL)
    os.waitid(os.P_PID, server, os.WEXITED | os.WNOWAIT)
    assert (matrix @ embedder.query("Coffee")).round(3).tolist().index(1) == 2


def test_a_model_that_cannot_run_leaves_words(tmp_path, caplog):
    mem = Memory(open_database(":memory:"), embedding=f"local:{tmp_path / 'missing.gguf'}")
    mem.remember("Moved to Berlin")
    assert [found.content for found in mem.recall("Berlin")] == ["Moved to Berlin"]
    assert "there is no model file" in caplog.text


def test_the_benchmark_counts_what_words_find():
    assert retrieval.corrections(None)["A newer memory about something else does not"] == "8 of 8"


@pytest.mark.model
@pytest.mark.timeout(1800)
class TestRealModels:
    def test_a_move_comes_before_the_old_home(self):
        mem = Memory(open_database(":memory:"), embedding="local")
        for text in ("Lives in Paris", "Plays chess", "Moved to Berlin", "Does not like crowds", "Now owns a kayak"):
            mem.remember(text)
        assert [one.content for one in mem.recall("Where does the user live?", 2)] == [
            "Moved to Berlin",
            "Lives in Paris",
        ]

    @pytest.mark.parametrize(
        ("embedding", "question"),
        [("local", "Can I get my money back?"), ("local:multilingual", "¿Me devuelven el dinero?")],
    )
    def test_an_article_is_found_by_meaning_or_not_at_all(self, tmp_path, embedding, question):
        (tmp_path / "refunds.md").write_text("# Refunds\n\nWe repay the price of a returned item in five days.")
        (tmp_path / "delivery.md").write_text("# Delivery\n\n" + "A courier brings the parcel to your door. " * 200)
        articles = Knowledge(tmp_path, embedding, store=":memory:")
        assert articles.search(question)[0].source == "refunds.md"
        assert articles.search("Who painted the Mona Lisa?") == []
