"""Turn a SmolLM checkpoint into a Q8_0 GGUF, holding one tensor in memory at a time."""

from __future__ import annotations

import json
import math
from collections.abc import Generator, Mapping
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from .tensors import list_tensors

Q8_0 = gguf.GGMLQuantizationType.Q8_0
ROWS_AT_ONCE = 256  # quantising takes several float32 copies, so it is done in strips
# With any other pre-tokenizer, prose still looks right but JSON and numbers are split wrongly.
PRE_TOKENIZERS = {"llama": "smollm", "smollm3": "smaug-bpe"}


def convert(sources: Mapping[str, Path], target: Path) -> Generator[tuple[int, int]]:
    """Write `target` from a checkpoint's files, yielding the bytes read so far and their total."""
    config = json.loads(sources["config.json"].read_bytes())
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    writer = gguf.GGUFWriter(target, config["model_type"])
    _describe_model(writer, config)
    _describe_tokenizer(writer, config, json.loads(sources["tokenizer.json"].read_bytes()))
    if template := json.loads(sources["tokenizer_config.json"].read_bytes()).get("chat_template"):
        writer.add_chat_template(template)

    tensors = list_tensors(sources)
    for name, tensor in tensors.items():
        kind = Q8_0 if len(tensor.shape) == 2 else gguf.GGMLQuantizationType.F32
        size = math.prod(gguf.quant_shape_to_byte_shape(tensor.shape, kind))
        renamed = str(names.get_name(name, try_suffixes=(".weight",)))
        writer.add_tensor_info(renamed, tensor.shape, np.dtype(np.float32), size, kind)

    done, total = 0, sum(2 * tensor.size for tensor in tensors.values())
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for name, tensor in tensors.items():
            values = tensor.read()
            if name.endswith("q_proj.weight"):
                values = _interleave(values, config["num_attention_heads"])
            elif name.endswith("k_proj.weight"):
                values = _interleave(values, config["num_key_value_heads"])
            writer.write_tensor_data(_quantise(values) if values.ndim == 2 else _widen(values))
            done += values.nbytes
            yield done, total
    finally:
        writer.close()


def _widen(values: NDArray[np.uint16]) -> NDArray[np.float32]:
    """A bfloat16 is the upper half of a float32."""
    return (values.astype(np.uint32) << 16).view(np.float32)


def _quantise(matrix: NDArray[np.uint16]) -> NDArray[np.uint8]:
    strips = (matrix[row : row + ROWS_AT_ONCE] for row in range(0, len(matrix), ROWS_AT_ONCE))
    return np.concatenate([gguf.quantize(_widen(strip), Q8_0) for strip in strips])


def _interleave(matrix: NDArray[np.uint16], heads: int) -> NDArray[np.uint16]:
    """Transformers rotates a head's two halves against each other; llama.cpp rotates neighbouring rows."""
    return matrix.reshape(heads, 2, -1, matrix.shape[1]).swapaxes(1, 2).reshape(matrix.shape)


def _describe_model(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def _describe_tokenizer(writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    added = tokenizer["added_tokens"]
    ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    tokens = sorted(ids, key=ids.get)
    # llama.cpp leaves control tokens out of the answer, and keeps user-defined ones, such as <think>.
    kinds = {
        token["content"]: gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
        for token in added
    }
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(PRE_TOKENIZERS[config["model_type"]])
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.get(token, gguf.TokenType.NORMAL) for token in tokens])
    merges = tokenizer["model"]["merges"]
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
