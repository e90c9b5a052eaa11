"""Makes models of the lines of cases.txt, which explains the format."""

import functools
import itertools
import os
import re
import subprocess
import tempfile
import zlib
from pathlib import Path

import numpy as np
import onnx

SCRATCH = tempfile.TemporaryDirectory()
FOLDERS = itertools.count()


def onnxfold(*words):
    return subprocess.run([os.environ["ONNXFOLD"], *map(str, words)], capture_output=True, text=True, check=False)


def operators(model):
    return {f"{node.domain or 'ai.onnx'}::{node.op_type}" for node in model.graph.node}


def draw(name, kind, shape, low, high):
    random, shape = np.random.default_rng(zlib.crc32(name.encode())), [int(size) for size in shape.split(",") if size]
    if kind == "float":
        return np.asarray(random.uniform(float(low), float(high), shape), np.float32)
    return np.asarray(random.integers(int(low), int(high), shape, endpoint=True), kind)


class Case:
    def __init__(self, line, inputs, weights):
        self.text, _, note = (part.strip() for part in line.partition(" | "))
        self.fails_in = note.split()[2:] if note.startswith("fails in ") else []
        self.fault = note.split()[1] if note.startswith("fault ") else None
        opset, nodes = re.fullmatch(r"(?:opset (\d+): )?(.*)", self.text).groups("22")
        nodes = nodes if re.match(r"[\w, ]+ = ", nodes) else f"y = {nodes}"
        literals = []

        def name_literal(match):
            kind = match[1] or f"int64[{match[2].count(',') + 1}]"
            literals.append(f"{kind} literal{len(literals)} = {match[2]}")
            return f"literal{len(literals) - 1}"

        nodes = re.sub(r"(\w+(?:\[[\d,]+\])?)?(\{[-\d.,e]+\})", name_literal, nodes).replace("ms.", "com.microsoft.")
        imports = f'"": {opset}' + (', "com.microsoft": 1' if "com.microsoft" in nodes else "")
        header = f"<ir_version: 10, opset_import: [{imports}]>"
        self.model = onnx.parser.parse_model(f"{header} g () => () <{', '.join(literals)}> {{ {nodes} }}")
        self.opset, self.operators, graph = int(opset), operators(self.model), self.model.graph
        read = dict.fromkeys(name for node in graph.node for name in node.input)
        self.feeds = {name: inputs[name] for name in read if name in inputs}
        graph.input.extend(declare(name, value) for name, value in self.feeds.items())
        graph.initializer.extend(onnx.numpy_helper.from_array(weights[name], name) for name in read if name in weights)
        self.outputs = [name for node in graph.node for name in node.output if name.startswith("y")]
        self.folder = Path(SCRATCH.name, str(next(FOLDERS)))
        self.path = self.folder / "model.onnx"

    @functools.cached_property
    def expected(self):
        """What the reference backend gives. That also tells the types of the outputs, with which the model is saved."""
        self.folder.mkdir()
        self.model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, self.outputs))
        onnx.save(self.model, self.path)
        np.savez(self.folder / "inputs.npz", **self.feeds)
        flags = ["--backend", "reference", "--input", self.folder / "inputs.npz", "--output-dir", self.folder]
        done = onnxfold("run", self.path, *flags)
        assert done.returncode == 0, done.stderr
        values = {name: np.load(self.folder / f"output_{i}.npy") for i, name in enumerate(self.outputs)}
        for output in self.model.graph.output:
            output.CopyFrom(declare(output.name, values[output.name]))
        onnx.save(self.model, self.path)
        return values

    def optimize(self, target):
        """The finished process, and the path of its result."""
        assert self.expected
        result = self.folder / "result.onnx"
        result.unlink(missing_ok=True)
        return onnxfold("optimize", self.path, "-o", result, "--target", target, "--no-verify"), result


def declare(name, value):
    return onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)


@functools.cache
def read_cases():
    values, cases = {"input": {}, "weight": {}}, []
    text = re.sub(r"\n +", " ", Path(__file__).with_name("cases.txt").read_text())
    for line in text.splitlines():
        if match := re.fullmatch(r"(input|weight) (\w+)\[([\d,]*)\] (\S+)\.\.(\S+): (.*)", line):
            role, kind, shape, low, high, names = match.groups()
            values[role] |= {name: draw(name, kind, shape, low, high) for name in names.split()}
        elif match := re.fullmatch(r"each (.*?): (.*)", line):
            cases += [Case(match[2].replace("$", op), *values.values()) for op in match[1].split()]
        elif line and not line.startswith("#"):
            cases.append(Case(line, *values.values()))
    return cases
