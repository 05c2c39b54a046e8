import gguf
import numpy as np
import pytest

from cuecard.models.embedded.convert import convert
from tests.support.hub import HEADS, TOKENS, WIDTH, tiny_model, tiny_weights


@pytest.fixture
def converted(tmp_path):
    for name, content in tiny_model().items():
        (tmp_path / name).write_bytes(content)
    convert(tmp_path, tmp_path / "tiny.gguf")
    return gguf.GGUFReader(tmp_path / "tiny.gguf")


def test_added_tokens_follow_the_vocabulary_and_only_special_ones_are_hidden(converted):
    assert converted.fields["tokenizer.ggml.tokens"].contents() == TOKENS
    kinds = [gguf.TokenType(kind).name for kind in converted.fields["tokenizer.ggml.token_type"].contents()]
    assert kinds[-4:] == ["NORMAL", "CONTROL", "CONTROL", "USER_DEFINED"]


def test_weights_keep_their_values_and_rotary_rows_become_neighbours(converted):
    stored = {tensor.name: gguf.dequantize(tensor.data, tensor.tensor_type) for tensor in converted.tensors}
    source, size = tiny_weights(), WIDTH // HEADS
    paired = [head * size + half + n for head in range(HEADS) for n in range(size // 2) for half in (0, size // 2)]
    expected = {
        "token_embd": source["model.embed_tokens.weight"],
        "output_norm": source["model.norm.weight"],
        "blk.0.attn_q": source["model.layers.0.self_attn.q_proj.weight"][paired],
        "blk.0.attn_k": source["model.layers.0.self_attn.k_proj.weight"][paired],
        "blk.0.attn_v": source["model.layers.0.self_attn.v_proj.weight"],
    }
    assert len(stored) == len(source)
    for name, weights in expected.items():
        step = 0.13 if name.startswith("blk") else 0.01  # four bits give steps of an eighth
        np.testing.assert_allclose(stored[f"{name}.weight"], weights, atol=step)
