"""Rewrites a BERT embedding model's published weights as the GGUF file that llama.cpp runs."""

import base64
import json
from contextlib import closing
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import SafetensorsLocal

from cuecard.models.embedded.convert import describe_sizes

SOURCES = ("config.json", "tokenizer.json", "model.safetensors")
SIZE_RATIO = 0.28
"""For 32 weights the source takes 128 bytes and Q8_0 takes 34. The vocabulary and small tensors are kept whole."""
_UNUSED = ("pooler.", "embeddings.position_ids")
_ADDED_AS_FLOATS = ("embeddings.position_embeddings.weight", "embeddings.token_type_embeddings.weight")
_WORDS = "embeddings.word_embeddings.weight"


def convert(source: Path, target: Path) -> None:
    """`source` is a folder that holds the `SOURCES` of a model with F32 weights, whose tokens' vectors are averaged."""
    config = json.loads((source / "config.json").read_bytes())
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
    with closing(gguf.GGUFWriter(target, "bert")) as writer:
        _describe_model(writer, config)
        if tokenizer["model"]["type"] == "Unigram":
            _describe_unigrams(writer, tokenizer)
        else:
            _describe_word_pieces(writer, tokenizer)
        for name, tensor in SafetensorsLocal(source / "model.safetensors").tensors.items():
            if name.startswith(_UNUSED):
                continue
            weights = tensor.mmap_bytes().view("<f4").reshape(tensor.shape)
            if name == _WORDS:
                weights = weights[: len(tokenizer["model"]["vocab"])]  # the rest is padding
            is_large = weights.ndim == 2 and name not in _ADDED_AS_FLOATS
            kind = gguf.GGMLQuantizationType.Q8_0 if is_large else gguf.GGMLQuantizationType.F32
            layer, _, part = name.rpartition(".")
            writer.add_tensor(f"{names[layer]}.{part}", gguf.quantize(np.asarray(weights), kind), raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()


def _describe_model(writer: gguf.GGUFWriter, config: dict[str, int]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    describe_sizes(writer, config)
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_token_type_count(config["type_vocab_size"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)


def _describe_word_pieces(writer: gguf.GGUFWriter, tokenizer: dict[str, Any]) -> None:
    """BERT marks a piece that goes on with a word, and llama.cpp one that starts a word."""
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    special = _describe_special_tokens(writer, tokenizer, tokens, ("[CLS]", "[SEP]", "[UNK]", "[PAD]"))
    writer.add_tokenizer_model("bert")
    writer.add_token_list(
        [token if token in special else token[2:] if token.startswith("##") else f"▁{token}" for token in tokens]
    )


def _describe_unigrams(writer: gguf.GGUFWriter, tokenizer: dict[str, Any]) -> None:
    tokens, scores = zip(*tokenizer["model"]["vocab"], strict=True)
    _describe_special_tokens(writer, tokenizer, list(tokens), ("<s>", "</s>", "<unk>", "<pad>"))
    writer.add_tokenizer_model("t5")
    writer.add_token_list(tokens)
    writer.add_token_scores(scores)
    writer.add_add_space_prefix(True)
    writer.add_remove_extra_whitespaces(True)
    writer.add_precompiled_charsmap(base64.b64decode(tokenizer["normalizer"]["precompiled_charsmap"]))


def _describe_special_tokens(
    writer: gguf.GGUFWriter, tokenizer: dict[str, Any], tokens: list[str], names: tuple[str, str, str, str]
) -> set[str]:
    """`names` are those of the first token of a text, its last, an unknown one and padding. Gives all special ones."""
    special = {added["content"] for added in tokenizer["added_tokens"]}
    first, last, unknown, padding = map(tokens.index, names)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_bos_token_id(first)
    writer.add_eos_token_id(last)
    writer.add_sep_token_id(last)
    writer.add_unk_token_id(unknown)
    writer.add_pad_token_id(padding)
    writer.add_add_bos_token(True)
    writer.add_add_eos_token(True)
    return special
