"""Small models with seeded weights, and a test case that works in a folder of its own."""

import contextlib
import json
import os
import tempfile
import unittest
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from cases import onnxfold

os.environ["ONNXFOLD_ONNXRUNTIME"] = str(Path(onnxruntime.__file__).parent / "capi")
RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def weight(*shape):
    """It keeps the variance of the data, as a Conv's or as a matrix on the right."""
    return normal(*shape) / np.float32(np.sqrt(shape[0] if len(shape) == 2 else np.prod(shape[1:])))


def save(path, graph, opset=17, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> g {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in weights.items())
    onnx.save(model, path)


def save_cnn(path, opset=17):
    graph = """(float[1,3,32,32] x) => (float[1,40] y) {
        a = Conv<pads = [1,1,1,1]>(x, stem)  b = Relu(a)
        c = Conv<pads = [1,1,1,1]>(b, wide, bias)  d = Relu(c)
        e = Conv<pads = [1,1,1,1], group = 64>(d, depthwise)  f = Conv(e, narrow)  s = Add(f, b)
        p = MaxPool<kernel_shape = [2,2], strides = [2,2]>(s)  q = Conv<pads = [1,1,1,1]>(p, last)
        m = GlobalAveragePool(q)  r = Flatten(m)  y = Gemm(r, classes) }"""
    weights = {"stem": weight(32, 3, 3, 3), "wide": weight(64, 32, 3, 3), "depthwise": weight(64, 1, 3, 3)}
    weights |= {"narrow": weight(32, 64, 1, 1), "last": weight(64, 32, 3, 3), "classes": weight(64, 40)}
    save(path, graph, opset, bias=normal(64), **weights)


def save_decoder(path):
    graph = """(int64[1,L] input_ids, float[1,P,256] past_0) => (float[1,L,512] logits, float[1,T,256] present_0) {
        e = Gather(table, input_ids)  k = MatMul(e, keys)  present_0 = Concat<axis = 1>(past_0, k)
        m = ReduceMean<axes = [1]>(present_0)  s = Add(e, m)  u = MatMul(s, up)  t = Tanh(u)  d = MatMul(t, down)
        h = Add(s, d)  logits = MatMul(h, head) }"""
    weights = {"keys": weight(256, 256), "up": weight(256, 2048), "down": weight(2048, 256), "head": weight(256, 512)}
    save(path, graph, table=normal(512, 256), **weights)


def run_onnxruntime(path, feeds):
    session = onnxruntime.InferenceSession(path)
    return [session.run(None, feed)[0] for feed in feeds]


def cosine(first, second):
    first, second = np.ravel(first).astype(float), np.ravel(second).astype(float)
    return first @ second / np.linalg.norm(first) / np.linalg.norm(second)


class InFolder(unittest.TestCase):
    def setUp(self):
        RANDOM.bit_generator.state = np.random.PCG64(0).state
        self.enterContext(contextlib.chdir(self.enterContext(tempfile.TemporaryDirectory())))

    def expect(self, status, words):
        done = onnxfold(*words.split())
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done.stdout + done.stderr

    def report(self, status, words):
        done = onnxfold(*words.split(), "--json")
        self.assertEqual(done.returncode, status, done.stderr)
        return json.loads(done.stdout)

    def write_samples(self, make, count=24):
        Path("samples").mkdir()
        for number in range(count):
            np.savez(f"samples/{number:02}.npz", **make())
