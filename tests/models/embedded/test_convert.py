import gguf
import numpy as np

from cuecard.models.embedded.convert import convert
from tests.support.hub import HEADS, WIDTH, tiny_model, tiny_weights


def test_weights_keep_their_values_and_rotary_rows_become_neighbours(tmp_path):
    for name, content in tiny_model().items():
        (tmp_path / name).write_bytes(content)
    convert(tmp_path, tmp_path / "tiny.gguf")
    stored = {t.name: gguf.dequantize(t.data, t.tensor_type) for t in gguf.GGUFReader(tmp_path / "tiny.gguf").tensors}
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
        np.testing.assert_allclose(stored[f"{name}.weight"], weights, atol=0.01)
