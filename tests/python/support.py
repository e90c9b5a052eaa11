import contextlib
import tempfile
import unittest
from pathlib import Path

import numpy
import onnx

ROOT = Path(__file__).parents[2]


def parse(graph, opset=18):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : {opset}, "x" : 1]> g {graph}')


def sample_model():
    return onnx.parser.parse_model((ROOT / "models/sample.onnxtxt").read_text())


def dense_model(name="x"):
    model = parse(f'(float[N,64] "{name}") => (float[N,64] y) {{ t = MatMul("{name}", w) y = Relu(t) }}')
    model.graph.initializer.append(onnx.numpy_helper.from_array(normal(64, 64), "w"))
    return model


def normal(*shape, seed=0):
    return numpy.random.default_rng(seed).standard_normal(shape, numpy.float32)


def ops(model):
    return [node.op_type for node in model.graph.node]


def names(values):
    return [value.name for value in values]


def shape(value):
    return [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]


class InEmptyFolder(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(contextlib.chdir(self.folder))
