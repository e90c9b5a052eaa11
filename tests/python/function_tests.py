import numpy
import onnx
import onnxfold
from support import InEmptyFolder, dense_model, normal, ops, parse, sample_model

ADD = parse("(float[2] a, float[2] b) => (float[2] y) { y = Add(a, b) }")


class Reader:
    """As ONNX Runtime's are, whose length is not known either."""

    def __init__(self, samples):
        self.samples = iter(samples)

    def get_next(self):
        return next(self.samples, None)

    def __len__(self):
        raise NotImplementedError


class Quantize(InEmptyFolder):
    def test_all_kinds_of_samples_give_one_result(self):
        model, stack = dense_model("file"), normal(12, 4, 64)
        samples = [{"file": each} for each in stack]
        expected = onnxfold.quantize(model, samples=samples, target="conservative")
        self.assertIn("QuantizeLinear", ops(expected.model))
        self.assertTrue(0.99 <= expected.cosine < 1)
        self.assertEqual([(layer.op, layer.precision) for layer in expected.layers], [("MatMul", "static int8")])
        numpy.save("stack.npy", stack)
        for given in (iter(samples), Reader(samples), list(stack), stack, {"file": stack}, "stack.npy"):
            with self.subTest(type(given)):
                result = onnxfold.quantize(model, samples=given, target="conservative")
                self.assertEqual(result.serialized, expected.serialized)

    def test_a_missed_budget_raises_and_writes_nothing(self):
        with self.assertRaisesRegex(onnxfold.VerificationError, "budget"):
            onnxfold.quantize(dense_model(), "out.onnx", samples=normal(8, 64), target="conservative", min_cosine=1)
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_bad_samples_are_named(self):
        good = {"x": normal(1, 64)}
        for samples, error, message in [
            (Reader([]), onnxfold.BadInputError, "samples is empty"),
            (5, TypeError, "samples must be .* not int"),
            ([good, (good, 3)], TypeError, "sample 1 must be a dict"),
            ([good, {"x": [[1], [1, 2]]}], onnxfold.BadInputError, "'x' of sample 1 is no array"),
            ([good, {"x": normal(1, 3)}], onnxfold.BadInputError, r"^<temporary>/samples/0000001.npz: .*float\[1,3\]"),
            (None, onnxfold.BadInputError, "real samples .*--input is `samples` or `inputs`"),
        ]:
            with self.subTest(message), self.assertRaisesRegex(error, message):
                onnxfold.quantize(dense_model(), samples=samples, target="conservative")


class Run(InEmptyFolder):
    def test_it_gives_arrays_by_name(self):
        result = onnxfold.run(ADD, {"a": numpy.float32([1, 2]), "b": [10, 20]})
        self.assertEqual((result.outputs["y"].tolist(), result.outputs["y"].dtype), ([11, 22], numpy.float32))

    def test_samples_keep_their_order(self):
        result = onnxfold.run(ADD, samples=({"a": [i, i], "b": [0, 1]} for i in range(12)), output_dir="out")
        self.assertEqual([sample["y"].tolist() for sample in result.samples], [[i, i + 1] for i in range(12)])
        self.assertEqual(numpy.load("out/sample_11/output_0.npy").tolist(), [11, 12])
        with self.assertRaisesRegex(onnxfold.BadInputError, "12 samples"):
            _ = result.outputs

    def test_a_missing_input_is_not_made_up(self):
        with self.assertRaisesRegex(onnxfold.BadInputError, "'b' is not given"):
            onnxfold.run(ADD, {"a": [1, 2]})
        self.assertEqual(onnxfold.run(ADD, {"a": [1, 2]}, input_ranges={"b": (3, 3)}).outputs["y"].tolist(), [4, 5])

    def test_sequences_optionals_and_strings(self):
        model = parse(
            "(string[2] a) => (seq(string[2]) s, optional(string[2]) o, string[2] t)"
            "{ s = SequenceConstruct(a, a) o = Optional(a) t = Identity(a) }"
        )
        outputs = onnxfold.run(model, {"a": numpy.array(["é", "b"], object)}, output_format="pb").outputs
        self.assertEqual([each.tolist() for each in (*outputs["s"], outputs["o"], outputs["t"])], [["é", "b"]] * 4)


class Check(InEmptyFolder):
    def test_problems_are_a_result(self):
        onnx.save(ADD, "add.onnx")
        result = onnxfold.check("add.onnx", sample_model(), deny_ops=["Dropout"])
        self.assertFalse(result)
        self.assertEqual(result.models, {"add.onnx": "passed", "<model 1>": "failed"})
        self.assertEqual([problem.model for problem in result.problems], ["<model 1>"])
        self.assertIn("Dropout", result.problems[0].node + result.problems[0].message)

    def test_a_baseline_in_memory(self):
        self.assertTrue(onnxfold.check(onnxfold.optimize(ADD).model, baseline=ADD, optimized=True))
        self.assertFalse(onnxfold.check(parse("(float[2] a, float[2] b) => (float[2] y) {y = Sub(a,b)}"), baseline=ADD))

    def test_what_cannot_be_checked_does_not_pass(self):
        result = onnxfold.check(parse("(float[2] a) => (float[2] y) { y = x.Plugin(a) }"))
        self.assertEqual((bool(result), result.status), (False, "unsupported"))


class Others(InEmptyFolder):
    def test_inspect(self):
        result = onnxfold.inspect(dense_model(), test_shapes={"x": [2, 64]}, text=True)
        self.assertEqual(result.inputs, [onnxfold.Port("x", "float[N,64]", [None, 64], False)])
        self.assertEqual((result.parameters, result.flops), (64 * 64, 2 * 64 * 64 * 2 + 2 * 64))
        self.assertIn("y = Relu(t)", result.text)

    def test_diff(self):
        model = sample_model()
        result = onnxfold.diff(model, onnxfold.optimize(model).model)
        self.assertEqual((result.same, result.before.nodes, result.after.nodes), (False, 15, 5))
        self.assertIn(("removed", "Dropout"), [(node.change, node.type) for node in result.nodes])

    def test_a_dry_run_has_no_model(self):
        result = onnxfold.optimize(sample_model(), dry_run=True)
        self.assertEqual((result.after.nodes, result.serialized), (5, None))
        with self.assertRaisesRegex(onnxfold.BadInputError, "dry run"):
            _ = result.model
