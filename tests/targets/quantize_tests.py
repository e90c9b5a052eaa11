"""Runs what `quantize` writes in ONNX Runtime and OpenVINO, on inputs that it has not seen."""

import unittest
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from cases import onnxfold
from runtimes import in_openvino
from small_models import RANDOM, InFolder, cosine, normal, run_onnxruntime, save, save_cnn, save_decoder, weight


def image():
    return {"x": normal(1, 3, 32, 32)}


def prompt():
    return {"input_ids": RANDOM.integers(0, 512, (1, 16)), "past_0": np.zeros((1, 0, 256), np.float32)}


class Quantizing(InFolder):
    def quantize(self, flags="", base="standard", status=0):
        """The profile turns the stopwatch off, so that no result depends on the machine's load."""
        Path("t.toml").write_text(f"extends = '{base}'\nquantize.timed = false")
        report = self.report(status, f"quantize m.onnx -o q.onnx --target t.toml {flags}")
        if status == 0:
            onnx.checker.check_model("q.onnx", full_check=True)
            self.graph = onnx.load("q.onnx").graph
            self.ops = Counter(node.op_type for node in self.graph.node)
            self.constants = {each.name: onnx.numpy_helper.to_array(each) for each in self.graph.initializer}
        self.precisions = {layer["node"]: layer["precision"] for layer in report["quantization"]["layers"]}
        return report

    def unseen_cosine(self, make, run=run_onnxruntime, part=np.s_[...]):
        feeds = [make() for _ in range(8)]
        return cosine(np.array(run_onnxruntime("m.onnx", feeds))[part], np.array(run("q.onnx", feeds))[part])

    def stored_types(self, op, index):
        return {self.constants[node.input[index]].dtype.name for node in self.graph.node if node.op_type == op}


class StaticInt8(Quantizing):
    def setUp(self):
        super().setUp()
        save_cnn("m.onnx")
        self.write_samples(image)

    def test_each_form_is_within_the_budget_on_onnxruntime(self):
        for base in ("standard", "onnxruntime", "tensorrt", "conservative"):
            with self.subTest(base):
                report = self.quantize("--input samples --min-cosine 0.999", base)
                self.assertEqual(report["verification"]["accuracy"]["samples"], 6)
                self.assertEqual(report["quantization"]["calibration_samples"], 18)
                self.assertEqual(self.precisions["c"], "static int8")
                self.assertEqual({node.domain for node in self.graph.node}, {""})
                self.assertGreater(self.unseen_cosine(image), 0.999)

    def test_the_form_for_openvino_runs_there(self):
        self.quantize("--input samples --min-cosine 0.999", "openvino")
        self.assertGreaterEqual(self.ops["QuantizeLinear"], 4)
        self.assertGreater(
            self.unseen_cosine(image, lambda path, feeds: [in_openvino(path, f, [])[0] for f in feeds]), 0.999
        )

    def test_the_form_for_tensorrt_is_symmetric_with_float_weights(self):
        self.quantize("--input samples", "tensorrt")
        self.assertEqual(self.stored_types("DequantizeLinear", 2), {"int8"})
        for node in self.graph.node:
            if node.op_type == "DequantizeLinear":
                self.assertFalse(self.constants[node.input[2]].any())
                self.assertNotIn(node.input[0], self.constants)

    def test_no_pair_of_products_saturates_16_bits(self):
        self.quantize("--input samples")
        kernels = [each for each in self.constants.values() if each.dtype == np.int8 and each.ndim == 4]
        dense = [
            each.transpose(0, 2, 3, 1).reshape(len(each), -1, 2).astype(int) for each in kernels if each.shape[1] > 3
        ]
        self.assertEqual(len(dense), 3)
        for pairs in dense:
            self.assertLessEqual(max(pairs.clip(min=0).sum(-1).max(), -pairs.clip(max=0).sum(-1).min()), 128)
            self.assertGreater(abs(pairs).max(), 64)

    def test_keep_holds_a_node_in_float(self):
        self.quantize("--input samples --keep q")
        self.assertEqual((self.precisions["c"], self.precisions["q"]), ("static int8", "float"))
        self.assertEqual(self.constants["last"].dtype, np.float32)

    def test_the_result_is_the_same_each_time_and_on_any_number_of_threads(self):
        self.quantize("--input samples --threads 1")
        first = Path("q.onnx").read_bytes()
        self.quantize("--input samples --threads 2")
        self.assertEqual(first, Path("q.onnx").read_bytes())

    def test_an_old_opset_is_raised_unless_it_is_fixed(self):
        save_cnn("m.onnx", opset=11)
        self.quantize("--input samples")
        self.assertEqual(onnx.load("q.onnx").opset_import[0].version, 13)
        self.assertIn("needs opset 13", self.expect(3, "quantize m.onnx -o old.onnx --input samples --opset 11"))

    def test_nothing_is_written_beyond_the_budget(self):
        report = self.quantize("--input samples --min-cosine 0.99999999", status=1)
        self.assertIn("no mix of precisions is within the budget", report["verification"]["reason"])
        self.assertFalse(Path("q.onnx").exists())

    def test_wrong_calls(self):
        self.assertIn("needs real samples", self.expect(2, "quantize m.onnx -o q.onnx"))
        self.assertIn("at least 2 samples", self.expect(2, "quantize m.onnx -o q.onnx --input samples/00.npz"))
        for budget in ("nan", "1.5", "-2"):
            self.assertIn("--min-cosine", self.expect(2, f"quantize m.onnx -o q.onnx --min-cosine={budget}"))
        self.expect(3, "quantize m.onnx -o q.onnx --input samples --deny-ops QuantizeLinear,DequantizeLinear")
        self.assertFalse(Path("q.onnx").exists())


class Search(Quantizing):
    def test_the_layer_that_loses_most_stays_float(self):
        # The large offset cancels in `b`, but its rounding error does not.
        graph = """(float[1,16,16,16] x) => (float[1,16,16,16] y) {
            a = Conv(x, first)  o = Add(a, offset)  v = Sqrt(o)  b = Conv(v, second, back)
            u = Tanh(b)  y = Conv(u, third) }"""
        second = weight(16, 16, 1, 1)
        weights = {"first": 400 * weight(16, 16, 1, 1), "second": second, "third": weight(16, 16, 1, 1)}
        save("m.onnx", graph, offset=np.float32([40000]), back=-200 * second.sum((1, 2, 3)), **weights)
        self.write_samples(make := lambda: {"x": normal(1, 16, 16, 16)})
        report = self.quantize("--input samples", "openvino")
        self.assertLess(report["quantization"]["mixes"][0]["cosine"], 0.99)
        self.assertEqual(self.precisions["b"], "float")
        self.assertGreater(self.unseen_cosine(make), 0.99)

    def test_scores_survive_beside_boxes(self):
        graph = """(float[1,32,16,16] x) => (float[1,8,16,16] y) {
            a = Conv<pads = [1,1,1,1]>(x, body)  r = Relu(a)  b = Conv(r, boxes)  c = Conv(r, classes)  s = Sigmoid(c)
            y = Concat<axis = 1>(b, s) }"""
        save("m.onnx", graph, body=weight(64, 32, 3, 3), boxes=600 * weight(4, 64, 1, 1), classes=weight(4, 64, 1, 1))
        self.write_samples(make := lambda: {"x": normal(1, 32, 16, 16)})
        report = self.quantize("--input samples", "onnxruntime")
        self.assertIn("y[:, 4:]", [output["name"] for output in report["verification"]["accuracy"]["outputs"]])
        self.assertGreater(self.unseen_cosine(make, part=np.s_[:, :, 4:]), 0.99)

    def test_branches_may_use_the_same_names(self):
        graph = """(float[16,64] x, bool c) => (float[16,64] y) {
            y = If(c) <then_branch = t () => (float[16,64] p) { p = MatMul(x, first) },
                       else_branch = e () => (float[16,64] p) { p = MatMul(x, second) }> }"""
        save("m.onnx", graph, first=weight(64, 64), second=weight(64, 64))
        self.write_samples(lambda: {"x": normal(16, 64), "c": np.array(True)})
        for precision in ("int8", "int4"):
            self.quantize(f"--input samples --precision {precision}")
            self.assertGreater(self.unseen_cosine(lambda: {"x": normal(16, 64), "c": np.array(False)}), 0.99)

    def test_samples_must_cover_each_input_and_give_a_result(self):
        graph = """(float[20,64] x, float[20,64] z) => (float[?,4] y) {
            s = Add(x, z)  r = MatMul(s, w)  m = ReduceMax<axes = [1], keepdims = 0>(r)  g = Greater(m, least)
            y = Compress<axis = 0>(r, g) }"""
        save("m.onnx", graph, w=weight(64, 4), least=np.float32(50))
        self.write_samples(lambda: {"x": normal(20, 64)})
        command = "quantize m.onnx -o q.onnx --input samples"
        self.assertIn("lack the input 'z'", self.expect(2, command))
        self.assertIn("no sample gives anything in 'y'", self.expect(3, f"{command} --input-range z:0..1"))

    def test_random_numbers_are_the_same_on_both_sides(self):
        graph = "(float[64,64] x) => (float[64,64] y) { p = MatMul(x, w)  n = RandomNormalLike(p)  y = Add(p, n) }"
        save("m.onnx", graph, w=weight(64, 64))
        self.expect(0, "quantize m.onnx -o q.onnx --precision float16 --backend onnxruntime")

    def test_channels_of_unlike_scales_are_equalized(self):
        scales = np.float32(np.geomspace(1, 50, 32))
        graph = """(float[1,32,16,16] x) => (float[1,32,16,16] y) {
            a = Conv(x, up)  r = Relu(a)  y = Conv<pads = [1,1,1,1]>(r, down) }"""
        save(
            "m.onnx",
            graph,
            up=weight(32, 32, 1, 1) * scales[:, None, None, None],
            down=weight(32, 32, 3, 3) / scales[:, None, None],
        )
        self.write_samples(make := lambda: {"x": normal(1, 32, 16, 16)})
        self.quantize("--input samples --min-cosine 0.999")
        self.assertEqual(set(self.precisions.values()), {"static int8"})
        self.assertGreater(self.unseen_cosine(make), 0.999)

    def test_the_stopwatch_decides_whether_a_model_is_written(self):
        save("m.onnx", "(float[64,4] x) => (float[64,4] y) { y = MatMul(x, w) }", w=weight(4, 4))
        self.write_samples(lambda: {"x": normal(64, 4)})
        done = onnxfold("quantize", "m.onnx", "-o", "q.onnx", "--input", "samples")
        self.assertEqual(Path("q.onnx").exists(), done.returncode == 0)
        self.assertRegex(done.stdout + done.stderr, r"ONNX Runtime.* takes [\d.]+ of the original's")

    def test_a_model_without_layers_is_refused(self):
        save("m.onnx", "(float[1,4] x) => (float[1,4] y) { y = Tanh(x) }")
        self.assertIn("no float Conv, Gemm or MatMul", self.expect(3, "quantize m.onnx -o q.onnx"))


class Decoders(Quantizing):
    def setUp(self):
        super().setUp()
        save_decoder("m.onnx")
        self.write_samples(prompt)

    def test_dynamic_int8_needs_no_samples(self):
        self.quantize(base="onnxruntime")
        self.assertEqual(self.ops["MatMulInteger"], 4)
        self.assertGreater(self.unseen_cosine(prompt), 0.999)

    def test_int4_covers_the_head_and_the_embedding(self):
        for base, op in (("onnxruntime", "MatMulNBits"), ("standard", "DequantizeLinear")):
            with self.subTest(base):
                report = self.quantize("--input samples --precision int4 --min-cosine 0.97 --generate 3", base)
                self.assertEqual(list(self.precisions.values()), 5 * ["4-bit weights"])
                self.assertEqual(self.ops[op], 4)
                self.assertLess(Path("q.onnx").stat().st_size, Path("m.onnx").stat().st_size / 6)
                self.assertLess(report["verification"]["accuracy"]["outputs"][0]["kl_divergence"], 0.1)
                self.assertGreater(self.unseen_cosine(prompt), 0.97)

    def test_8_bits_take_over_where_4_hurt(self):
        self.quantize("--input samples --precision int4 --min-cosine 0.996", "onnxruntime")
        self.assertEqual(set(self.precisions.values()), {"4-bit weights", "8-bit weights"})
        self.assertGreater(self.unseen_cosine(prompt), 0.995)


class Rounding(Quantizing):
    def test_samples_improve_it(self):
        # Data in a few directions leaves the others free to take the rounding errors.
        basis = weight(8, 256)
        save("m.onnx", "(float[64,256] x) => (float[64,256] y) { y = MatMul(x, w) }", w=weight(256, 256))
        self.write_samples(make := lambda: {"x": normal(64, 8) @ basis})
        self.quantize("--precision int4")
        blind = 1 - self.unseen_cosine(make)
        self.quantize("--precision int4 --input samples")
        self.assertLess(1 - self.unseen_cosine(make), blind / 4)


class Float16(Quantizing):
    def test_what_would_overflow_stays_float(self):
        graph = """(float[4,64] x) => (float[4,64] y) {
            a = MatMul(x, first)  s = Mul(a, a)  m = ReduceMean<axes = [1]>(s)  r = Sqrt(m)
            n = Div(a, r)  y = MatMul(n, second) }"""
        save("m.onnx", graph, first=weight(64, 64), second=weight(64, 64))
        self.write_samples(make := lambda: {"x": 1000 * normal(4, 64)})
        for command in ("quantize --precision float16", "optimize --fp16"):
            with self.subTest(command):
                self.expect(0, f"{command} m.onnx -o q.onnx --input samples")
                self.assertLess(Path("q.onnx").stat().st_size, 0.6 * Path("m.onnx").stat().st_size)
                self.assertGreater(self.unseen_cosine(make), 0.99999)

    def test_a_result_without_float16_is_refused(self):
        save_cnn("m.onnx")
        self.expect(3, "quantize m.onnx -o q.onnx --precision float16 --deny-ops Cast")
        self.assertIn("--precision", self.expect(2, "quantize m.onnx -o q.onnx --enable float16"))

    def test_optimize_holds_it_to_tolerances_only_if_they_are_given(self):
        save_cnn("m.onnx")
        self.assertIn("Within the budget of 0.99", self.expect(0, "optimize m.onnx -o q.onnx --fp16"))
        self.expect(1, "optimize m.onnx -o exact.onnx --fp16 --rtol 0 --atol 1e-7")


if __name__ == "__main__":
    unittest.main()
