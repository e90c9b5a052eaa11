import importlib.util
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import onnxfold


def model(body):
    header = '<ir_version: 8, opset_import: ["" : 18, "x" : 1]>'
    return f'{header} g (float[N,2] "x:0") => (float[N,2] y) {{ {body} }}'.encode()


RELU = model('t = Identity("x:0") y = Relu(t)')
ABS = model('y = Abs("x:0")')


class Module(unittest.TestCase):
    def test_optimize_in_memory(self):
        result = onnxfold.optimize(RELU, input_shapes={"x:0": (3, 2)}, require_verify=True)
        self.assertEqual((result.before.nodes, result.after.ops, result.files), (2, {"Relu": 1}, []))
        self.assertEqual(len(result.serialized), result.after.bytes)
        self.assertTrue(result.verification)
        self.assertEqual(onnxfold.optimize(RELU, keep=["t"]).after.nodes, 2)

    def test_optimize_files(self):
        with tempfile.TemporaryDirectory() as name:
            source, target = Path(name, "in.onnxtxt"), Path(name, "out é.onnx")
            source.write_bytes(RELU)
            self.assertEqual(onnxfold.optimize(source, target).files, [target])
            self.assertTrue(onnxfold.verify(str(source), target, test_shapes={"x:0": [5, 2]}))

    def test_limits_and_interface(self):
        edits = {"input_type": "uint8", "mean": {"x:0": [1, 2]}, "std": 2.0, "rename": {"x:0": "x"}}
        result = onnxfold.optimize(RELU, deny_ops=["Relu"], max_rank=2, **edits)
        self.assertEqual((result.after.ops["Cast"], "Relu" in result.after.ops), (1, False))
        frozen = onnxfold.optimize(ABS, input_shapes={"x:0": [1, 2]}, freeze_inputs={"x:0": [1, -2.5]})
        self.assertEqual(frozen.after.nodes, 0)
        with self.assertRaisesRegex(onnxfold.UnsupportedError, "--input-shape"):
            onnxfold.optimize(RELU, static_shapes=True)
        with tempfile.TemporaryDirectory() as name:
            files = onnxfold.optimize(RELU, Path(name, "o.onnx"), split_at=["t"]).files
            self.assertEqual([file.name for file in files], ["o.onnx", "o.tail.onnx"])

    def test_a_difference_is_a_result(self):
        result = onnxfold.verify(RELU, ABS)
        self.assertFalse(result)
        self.assertEqual((result.status, result.outputs[0].name), ("failed", "y"))
        self.assertTrue(onnxfold.verify(RELU, ABS, input_ranges={"x:0": (1, 2)}))

    def test_bench(self):
        result = onnxfold.bench(RELU, ABS, runs=5, threads=1, flags=["--no-onnxruntime"])
        self.assertEqual((result.backend, result.threads, len(result.models)), ("cpu", 1, 2))
        self.assertGreater(result.speedup.ratio, 0)

    def test_errors(self):
        with self.assertRaisesRegex(onnxfold.BadInputError, "missing.onnx"):
            onnxfold.optimize("-missing.onnx")
        with self.assertRaisesRegex(onnxfold.UnsupportedError, "Plugin"):
            onnxfold.bench(model('y = x.Plugin("x:0")'))
        with self.assertRaisesRegex(TypeError, "input_shape'"):
            onnxfold.optimize(RELU, input_shape={})

    def test_messages_name_the_argument(self):
        with self.assertRaisesRegex(onnxfold.BadInputError, "^<second>: is not an ONNX model"):
            onnxfold.verify(RELU, b"junk")

    def test_command(self):
        done = subprocess.run(
            [sys.executable, "-m", "onnxfold", "inspect", "missing.onnx"], capture_output=True, check=False
        )
        self.assertEqual(done.returncode, 2)

    @unittest.skipUnless(importlib.util.find_spec("onnx"), "needs onnx")
    def test_protos_and_arrays(self):
        import numpy
        import onnx

        result = onnxfold.optimize(onnx.parser.parse_model(RELU.decode()))
        self.assertEqual([node.op_type for node in result.model.graph.node], ["Relu"])
        self.assertFalse(onnxfold.verify(result.model, ABS, inputs={"x:0": -numpy.ones((1, 2), "float32")}))


if __name__ == "__main__":
    unittest.main()
