"""Holds the figures of `verify --metrics` against NumPy's."""

import unittest
from pathlib import Path

import numpy as np
import onnx
from small_models import RANDOM, InFolder, cosine, normal, run_onnxruntime, save, save_decoder, weight


def disturb(source, path, **noise):
    model = onnx.load(source)
    for each in model.graph.initializer:
        if each.name not in noise:
            continue
        values = onnx.numpy_helper.to_array(each)
        change = np.float32(noise[each.name]) * values.std() * normal(*values.shape)
        each.CopyFrom(onnx.numpy_helper.from_array(values + change, each.name))
    onnx.save(model, path)


def log_softmax(logits):
    return logits - np.log(np.exp(logits).sum(-1, keepdims=True))


class Accuracy(InFolder):
    def measure(self, status=0, flags="--min-cosine 0.5"):
        report = self.report(status, f"verify a.onnx b.onnx --input samples {flags}")
        return report["accuracy"]

    def outputs(self):
        feeds = [dict(np.load(path)) for path in sorted(Path("samples").iterdir())]
        return (np.concatenate(run_onnxruntime(path, feeds)) for path in ("a.onnx", "b.onnx"))

    def save_pair(self):
        graph = """(float[4,32] x) => (float[4,32] y) {
            a = MatMul(x, first)  t = Tanh(a)  b = MatMul(t, second)  u = Tanh(b)  y = MatMul(u, third) }"""
        save("a.onnx", graph, first=weight(32, 32), second=weight(32, 32), third=weight(32, 32))
        disturb("a.onnx", "b.onnx", first=0.01, second=0.3)
        self.write_samples(lambda: {"x": normal(4, 32)})

    def test_the_figures_cover_all_samples(self):
        self.save_pair()
        output, (a, b) = self.measure()["outputs"][0], self.outputs()
        self.assertAlmostEqual(output["cosine"], cosine(a, b), 5)
        self.assertAlmostEqual(output["sqnr_db"], 10 * np.log10((a**2).sum() / ((a - b) ** 2).sum()), 3)
        self.assertAlmostEqual(output["top1_agreement"], np.mean(a.argmax(1) == b.argmax(1)))

    def test_it_names_the_layer_that_loses_most_and_not_the_first_that_differs(self):
        self.save_pair()
        layers = self.measure(1, "--metrics --report r.html")["layers"]
        self.assertEqual([layer["node"] for layer in sorted(layers, key=lambda layer: -layer["loss"])], ["b", "a"])
        self.assertIn("<svg", Path("r.html").read_text())

    def test_the_budget_decides_the_status_and_gates_a_baseline(self):
        self.save_pair()
        self.measure(1, "--min-cosine 0.99")
        for folder, name in (("old", "a.onnx"), ("new", "b.onnx")):
            Path(folder).mkdir()
            Path(name).rename(f"{folder}/m.onnx")
        self.expect(0, "check new/m.onnx --baseline old/m.onnx --input samples --min-cosine 0.8")
        self.assertIn(
            "lowest cosine", self.expect(1, "check new/m.onnx --baseline old/m.onnx --input samples --min-cosine 0.99")
        )

    def test_decoders_get_kl_divergence(self):
        save_decoder("a.onnx")
        disturb("a.onnx", "b.onnx", head=0.2)
        self.write_samples(lambda: {"input_ids": RANDOM.integers(0, 512, (1, 8)), "past_0": normal(1, 2, 256)}, 4)
        output, (a, b) = self.measure()["outputs"][0], map(log_softmax, self.outputs())
        self.assertAlmostEqual(output["kl_divergence"], (np.exp(a) * (a - b)).sum(-1).mean(), 4)

    def test_a_small_part_of_an_output_is_not_hidden_by_a_large_one(self):
        graph = """(float[4,32] x) => (float[4,16] y) {
            b = MatMul(x, boxes)  s = MatMul(x, scores)  y = Concat<axis = 1>(b, s) }"""
        save("a.onnx", graph, boxes=500 * weight(32, 4), scores=weight(32, 12))
        disturb("a.onnx", "b.onnx", scores=1)
        self.write_samples(lambda: {"x": normal(4, 32)})
        cosines = {output["name"]: output["cosine"] for output in self.measure(1, "--min-cosine 0.99")["outputs"]}
        self.assertGreater(cosines["y"], 0.999)
        self.assertLess(cosines["y[:, 4:]"], 0.9)

    def test_parts_are_followed_through_later_nodes(self):
        self.write_samples(lambda: {"x": normal(1, 8, 32)})
        tails = (
            "y = Mul(c, two)",
            "t = Transpose<perm = [0,2,1]>(c)  y = Flatten(t)",
            "m = ReduceMax<axes = [0,2], keepdims = 0>(c)  v, i = TopK(m, k)  y = Gather<axis = 1>(c, i)",
        )
        for tail, shape in zip(tails, ("1,8,16", "1,128", "1,5,16"), strict=True):
            with self.subTest(tail):
                graph = f"""(float[1,8,32] x) => (float[{shape}] y) <float two = {{2}}, int64[1] k = {{5}}> {{
                    b = MatMul(x, boxes)  s = MatMul(x, scores)  c = Concat<axis = 2>(b, s)  {tail} }}"""
                boxes = 500 * weight(32, 4)
                save("a.onnx", graph, boxes=boxes, scores=weight(32, 12))
                save("b.onnx", graph, boxes=boxes, scores=weight(32, 12))
                self.assertLess(self.measure(1, "--min-cosine 0.99")["cosine"], 0.5)

    def test_what_a_cosine_would_miss(self):
        self.write_samples(lambda: {"x": normal(64, 32)})
        masked = "(float[64,32] y) <float low = {-1e9}, float two = {2}> { p = MatMul(x, w)  m = Greater(x, two)"
        classes = "(uint8[64] y) { p = MatMul(x, w)  a = ArgMax<axis = 1, keepdims = 0>(p)  y = Cast<to = 2>(a) }"
        for graph, noise in ((masked + "  y = Where(m, low, p) }", 0.3), (classes, 0.02)):
            with self.subTest(graph):
                save("a.onnx", f"(float[64,32] x) => {graph}", w=weight(32, 32))
                disturb("a.onnx", "b.onnx", w=noise)
                self.measure(1, "--min-cosine 0.975")

    def test_boxes_are_matched_in_any_order(self):
        graph = """(float[20,4] x) => (float[20,4] y) <int64[1] k = {20}> {
            s = MatMul(x, score)  v, i = TopK(s, k)  g = Gather(x, i)  y = Add(g, move) }"""
        save("a.onnx", graph, score=normal(4), move=np.float32([0, 0, 0, 0]))
        sizes = np.array([0, 0, 20, 20])
        self.write_samples(lambda: {"x": np.float32(np.tile(RANDOM.uniform(0, 500, (20, 2)), 2) + sizes)}, 4)
        for move, share in ((1, 1), (1000, 0)):
            save("b.onnx", graph, score=normal(4), move=np.float32([move] * 4))
            output = self.measure()["outputs"][0]
            self.assertEqual(output["matched_boxes"], share)
            self.assertEqual(output["cosine"] > 0.9999, share == 1)

    def test_a_nan_is_beyond_any_budget(self):
        save("a.onnx", "(float[64] x) => (float[64] y) { y = Abs(x) }")
        save("b.onnx", "(float[64] x) => (float[64] y) { r = Sqrt(x)  y = Mul(r, r) }")
        self.write_samples(lambda: {"x": np.float32([-1] + 63 * [9])}, 2)
        self.assertEqual(self.measure(1, "--min-cosine 0.01")["outputs"][0]["cosine"], 0)


if __name__ == "__main__":
    unittest.main()
