"""Exports a trained ResNet-18 without folding, optimizes it, and compares ONNX Runtime's logits.

The weights come from the Hugging Face Hub. Exits with 1 if the logits differ, or if a Pad or a
BatchNormalization is left.
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import numpy.typing as npt
import onnx
import onnxruntime
import timm
import torch

MODEL = "hf-hub:timm/resnet18.a1_in1k"
TOLERANCE = 1e-4

Array = npt.NDArray[np.float32]


def spell_out_padding(module: torch.nn.Module) -> None:
    """Puts a zero Pad before each padded layer. For the MaxPool that is right because it follows a Relu."""
    for name, child in module.named_children():
        if isinstance(child, torch.nn.Conv2d) and child.padding != (0, 0):
            amount, child.padding = int(child.padding[0]), (0, 0)
        elif isinstance(child, torch.nn.MaxPool2d):
            amount, child.padding = int(child.padding), 0
        else:
            spell_out_padding(child)
            continue
        setattr(module, name, torch.nn.Sequential(torch.nn.ZeroPad2d(amount), child))


def export(model: torch.nn.Module, path: Path) -> None:
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model.eval(),
            (torch.zeros(1, 3, 224, 224),),
            str(path),
            dynamo=False,
            do_constant_folding=False,
            opset_version=17,
            input_names=["image"],
            dynamic_axes={"image": {0: "batch"}},
        )


def logits(path: Path, images: Array) -> Array:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return np.asarray(session.run(None, {"image": images})[0], dtype=np.float32)


def operators(path: Path) -> Counter[str]:
    return Counter(node.op_type for node in onnx.load(path).graph.node if node.op_type != "Constant")


def check(title: str, model: torch.nn.Module, tool: str) -> bool:
    images = np.random.default_rng(0).standard_normal((4, 3, 224, 224), dtype=np.float32)
    with tempfile.TemporaryDirectory() as folder:
        original, optimized = Path(folder, "original.onnx"), Path(folder, "optimized.onnx")
        export(model, original)
        command = [tool, "optimize", str(original), "-o", str(optimized), "--require-verify"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        before, after = operators(original), operators(optimized)
        expected, actual = logits(original, images), logits(optimized, images)
    error = float(np.abs(expected - actual).max() / np.abs(expected).max())
    counts = ", ".join(f"{op} {before[op]} -> {after[op]}" for op in ("Pad", "BatchNormalization"))
    print(f"{title}: nodes {before.total()} -> {after.total()}, {counts}; logits differ by {error:.1e} of the largest")
    return error <= TOLERANCE and after["Pad"] + after["BatchNormalization"] == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tool", required=True, help="the onnxfold binary")
    tool = parser.parse_args().tool
    model = timm.create_model(MODEL, pretrained=True)
    holds = check("as published", model, tool)
    spell_out_padding(model)
    holds &= check("with explicit Pads", model, tool)
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
