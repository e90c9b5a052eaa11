"""Exports the models that the benchmarks use: published architectures with seeded random weights.

Only the trained ones, which must be named, are downloaded.
The exporter's constant folding is left on, as it is by default.
"""

import argparse
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import transformers
from onnxruntime import quantization

OPSET = 17
IMAGE = (1, 3, 224, 224)
TOKENS = (1, 128)


def export(model: Any, inputs: dict[str, Any], dynamic_axes: dict[int, str], path: Path) -> None:
    with torch.no_grad():
        torch.onnx.export(
            model.eval(),
            (),
            str(path),
            kwargs=inputs,
            dynamo=False,
            opset_version=OPSET,
            input_names=list(inputs),
            dynamic_axes=dict.fromkeys(inputs, dynamic_axes),
        )


def randomize_vectors(model: Any) -> None:
    """Biases and scales start as zeros and ones, which an optimizer would remove. Trained ones are neither."""
    for name, parameter in model.named_parameters():
        if parameter.ndim == 1:
            low, high = (-0.1, 0.1) if name.endswith("bias") else (0.5, 1.0)
            torch.nn.init.uniform_(parameter, low, high)


def image_model(architecture: str, path: Path, dynamic: bool = False) -> None:
    model = timm.create_model(architecture, exportable=not dynamic)
    randomize_vectors(model)
    # BatchNorm takes its statistics from one batch, so that activations keep their size.
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        model.train()(torch.randn(4, *IMAGE[1:]))
    export(model, {"x": torch.zeros(IMAGE)}, {0: "batch", 2: "height", 3: "width"} if dynamic else {}, path)


def text_model(config: Any, path: Path) -> None:
    config.use_cache, config.return_dict = False, False
    model = transformers.AutoModel.from_config(config, attn_implementation="eager")
    randomize_vectors(model)
    inputs = {name: torch.ones(TOKENS, dtype=torch.int64) for name in ("input_ids", "attention_mask")}
    export(model, inputs, {0: "batch", 1: "sequence"}, path)


class RandomImages:
    """Calibration samples, in the form that ONNX Runtime's quantizer reads."""

    def __init__(self) -> None:
        random = np.random.default_rng(0)
        self.samples: Iterator[dict[str, Any]] = ({"x": random.standard_normal(IMAGE, np.float32)} for _ in range(4))

    def get_next(self) -> dict[str, Any] | None:
        return next(self.samples, None)


def quantized_image_model(architecture: str, path: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "float.onnx")
        image_model(architecture, source)
        quantization.quantize_static(
            source, path, RandomImages(), per_channel=True, activation_type=quantization.QuantType.QUInt8
        )


MINI = {"hidden_size": 256, "num_hidden_layers": 4, "num_attention_heads": 4}
MODELS: dict[str, Callable[[Path], None]] = {
    "resnet18": partial(image_model, "resnet18"),
    "resnet50": partial(image_model, "resnet50"),
    "mobilenet-v2": partial(image_model, "mobilenetv2_100"),
    "mobilenet-v2-qdq": partial(quantized_image_model, "mobilenetv2_100"),
    "efficientnet-b0": partial(image_model, "tf_efficientnet_b0", dynamic=True),
    "convnext-atto": partial(image_model, "convnext_atto"),
    "vit-tiny": partial(image_model, "vit_tiny_patch16_224"),
    "swin-tiny": partial(image_model, "swin_tiny_patch4_window7_224"),
    "bert-mini": partial(text_model, transformers.BertConfig(intermediate_size=1024, **MINI)),
    "gpt2-mini": partial(text_model, transformers.GPT2Config(**MINI)),
}


def trained_resnet18(path: Path) -> None:
    export(timm.create_model("resnet18.a1_in1k", pretrained=True), {"x": torch.zeros(IMAGE)}, {}, path)


def trained_classifier(repository: str, path: Path) -> None:
    model = transformers.AutoModelForSequenceClassification.from_pretrained(repository, return_dict=False)
    inputs = {name: torch.ones(TOKENS, dtype=torch.int64) for name in ("input_ids", "attention_mask")}
    export(model, inputs, {0: "batch", 1: "sequence"}, path)


def trained_dinov2(path: Path) -> None:
    model = transformers.AutoModel.from_pretrained("facebook/dinov2-small", return_dict=False)
    export(model, {"pixel_values": torch.zeros(IMAGE)}, {0: "batch", 2: "height", 3: "width"}, path)


TRAINED: dict[str, Callable[[Path], None]] = {
    "trained-resnet18": trained_resnet18,
    "distilbert-sst2": partial(trained_classifier, "distilbert/distilbert-base-uncased-finetuned-sst-2-english"),
    "reranker": partial(trained_classifier, "cross-encoder/ms-marco-MiniLM-L6-v2"),
    "dinov2-small": trained_dinov2,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark-models", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="gets NAME.onnx for each model")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"only these of: {', '.join(MODELS | TRAINED)}")
    args = parser.parse_args()
    if unknown := sorted(set(args.names) - set(MODELS | TRAINED)):
        parser.error(f"no such model: {', '.join(unknown)}")
    args.folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    for name in args.names or MODELS:
        print(f"exporting {name}", file=sys.stderr)
        torch.manual_seed(0)
        (MODELS | TRAINED)[name](args.folder / f"{name}.onnx")


if __name__ == "__main__":
    main()
