"""Rewrites SmolLM3's published weights as the Q4_0 GGUF file that llama.cpp runs, one tensor at a time."""

import json
from contextlib import closing
from pathlib import Path

import gguf
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray
from tqdm import tqdm

SHARDS = ("model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors")
SOURCES = ("config.json", "tokenizer.json", "tokenizer_config.json", *SHARDS)
SIZE_RATIO = 19.4 / 64
"""For 32 weights the source takes 64 bytes, Q4_0 takes 18, and Q8_0, which holds a twelfth of them, takes 34."""
EMBEDDINGS = "model.embed_tokens.weight"
ROWS_AT_ONCE = 256


def convert(source: Path, target: Path) -> None:
    """`source` is a folder that holds the `SOURCES` of a SmolLM3 model with BF16 weights."""
    config = json.loads((source / "config.json").read_bytes())
    tensors: dict[str, LocalTensor] = {}
    for shard in SHARDS:
        tensors |= SafetensorsLocal(source / shard).tensors
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.SMOLLM3, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    with closing(gguf.GGUFWriter(target, "smollm3")) as writer:
        _describe_model(writer, config)
        _describe_tokenizer(writer, source)
        for name, tensor in tensors.items():
            kind = _stored_as(name, tensor)
            shape = gguf.quant_shape_to_byte_shape(tensor.shape, kind)
            stored_name = f"{names[name.removesuffix('.weight')]}.weight"
            writer.add_tensor_info(stored_name, shape, np.dtype(np.uint8), int(np.prod(shape)), kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for name, tensor in tqdm(tensors.items(), "Converting", unit=" tensors", disable=None):
            writer.write_tensor_data(_encoded(tensor, _stored_as(name, tensor), heads.get(name.split(".")[-2])))


def _describe_model(writer: gguf.GGUFWriter, config: dict[str, int]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0)
    describe_sizes(writer, config)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def describe_sizes(writer: gguf.GGUFWriter, config: dict[str, int]) -> None:
    """The sizes that every architecture has."""
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])


def _describe_tokenizer(writer: gguf.GGUFWriter, source: Path) -> None:
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    ids, kinds = tokenizer["model"]["vocab"], {}
    for added in tokenizer["added_tokens"]:
        ids[added["content"]] = added["id"]
        # llama.cpp leaves control tokens out of its output, and `<tool_call>` must show there.
        kinds[added["content"]] = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smaug-bpe")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.get(token, gguf.TokenType.NORMAL) for token in tokens])
    vocabulary = gguf.SpecialVocab(source, load_merges=True)
    vocabulary.chat_template = Path(__file__).with_name("chat.jinja").read_text()
    vocabulary.add_to_gguf(writer, quiet=True)


def _stored_as(name: str, tensor: LocalTensor) -> gguf.GGMLQuantizationType:
    if name == EMBEDDINGS:  # they are also the output layer, which llama.cpp's own Q4_0 keeps more precise too
        return gguf.GGMLQuantizationType.Q8_0
    return gguf.GGMLQuantizationType.Q4_0 if len(tensor.shape) == 2 else gguf.GGMLQuantizationType.F32


def _encoded(tensor: LocalTensor, kind: gguf.GGMLQuantizationType, rotary_heads: int | None) -> NDArray[np.uint8]:
    rows = tensor.mmap_bytes().reshape(-1, 2 * tensor.shape[-1])
    if rotary_heads:  # llama.cpp rotates neighbouring rows of a head, where the source pairs its two halves
        rows = rows.reshape(rotary_heads, 2, -1, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)
    slices = np.split(rows, range(ROWS_AT_ONCE, len(rows), ROWS_AT_ONCE))
    floats = (gguf.dequantize(part, gguf.GGMLQuantizationType.BF16) for part in slices)
    return np.concatenate([gguf.quantize(part, kind).view(np.uint8) for part in floats])
