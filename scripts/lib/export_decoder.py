"""Exports a Llama model as model.onnx with Optimum and as model.gguf in float, with some text as tokens.npy.

usage: export_decoder.py REPOSITORY FOLDER
"""

import sys
import tempfile
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import gguf
import numpy as np
import torch
import transformers
from optimum.exporters.onnx import main_export

TOKENS = 20_000


def with_paired_rows(weights: Any, heads: int) -> Any:
    """Transformers rotates the two halves of a head against each other, and llama.cpp neighbouring numbers."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def write_gguf(repository: str, path: Path) -> None:
    """Without a tokenizer, which a benchmark does not need."""
    model = transformers.AutoModelForCausalLM.from_pretrained(repository, torch_dtype=torch.float32)
    config = model.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_rope_freq_base(config.rope_theta)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    rotated = {"q_proj": config.num_attention_heads, "k_proj": config.num_key_value_heads}
    for name, parameter in model.named_parameters():
        weights, heads = parameter.detach().numpy(), rotated.get(name.split(".")[-2])
        writer.add_tensor(
            names.get_name(name, try_suffixes=[".weight"]), with_paired_rows(weights, heads) if heads else weights
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def export(repository: str, folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        ready = Path(scratch, "ready")
        main_export(
            repository, ready, task="text-generation-with-past", library_name="transformers", do_validation=False
        )
        write_gguf(repository, ready / "model.gguf")
        # Python's language reference.
        text = " ".join(" ".join(topics.values()).split()[:TOKENS])
        np.save(ready / "tokens.npy", transformers.AutoTokenizer.from_pretrained(repository).encode(text)[:TOKENS])
        ready.rename(folder)


if __name__ == "__main__":
    export(sys.argv[1], Path(sys.argv[2]))
