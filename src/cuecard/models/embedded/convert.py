"""Rewrites SmolLM2's published weights as the Q8_0 GGUF file that llama.cpp runs, one tensor at a time."""

import json
from contextlib import closing
from pathlib import Path

import gguf
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray
from tqdm import tqdm

SOURCES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
SIZE_RATIO = 34 / 64
"""Q8_0 holds 32 weights in 34 bytes, where the source takes 64."""
ROWS_AT_ONCE = 256


def convert(source: Path, target: Path) -> None:
    """`source` is a folder that holds the `SOURCES` of a Llama model with BF16 weights and SmolLM's tokenizer."""
    config = json.loads((source / "config.json").read_bytes())
    tensors = SafetensorsLocal(source / "model.safetensors").tensors
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    with closing(gguf.GGUFWriter(target, "llama")) as writer:
        _describe_model(writer, config)
        _describe_tokenizer(writer, source)
        for name, tensor in tensors.items():
            kind = _stored_as(tensor)
            shape = gguf.quant_shape_to_byte_shape(tensor.shape, kind)
            stored_name = f"{names[name.removesuffix('.weight')]}.weight"
            writer.add_tensor_info(stored_name, shape, np.dtype(np.uint8), int(np.prod(shape)), kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for name, tensor in tqdm(tensors.items(), "Converting", unit=" tensors", disable=None):
            writer.write_tensor_data(_encoded(tensor, heads.get(name.split(".")[-2])))


def _describe_model(writer: gguf.GGUFWriter, config: dict[str, int]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _describe_tokenizer(writer: gguf.GGUFWriter, source: Path) -> None:
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    vocabulary = gguf.SpecialVocab(source, load_merges=True)
    vocabulary.chat_template = Path(__file__).with_name("chat.jinja").read_text()
    vocabulary.add_to_gguf(writer, quiet=True)


def _stored_as(tensor: LocalTensor) -> gguf.GGMLQuantizationType:
    return gguf.GGMLQuantizationType.Q8_0 if len(tensor.shape) == 2 else gguf.GGMLQuantizationType.F32


def _encoded(tensor: LocalTensor, rotary_heads: int | None) -> NDArray[np.uint8]:
    rows = tensor.mmap_bytes().reshape(-1, 2 * tensor.shape[-1])
    if rotary_heads:  # llama.cpp rotates neighbouring rows of a head, where the source pairs its two halves
        rows = rows.reshape(rotary_heads, 2, -1, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)
    slices = np.split(rows, range(ROWS_AT_ONCE, len(rows), ROWS_AT_ONCE))
    floats = (gguf.dequantize(part, gguf.GGMLQuantizationType.BF16) for part in slices)
    return np.concatenate([gguf.quantize(part, _stored_as(tensor)).view(np.uint8) for part in floats])
