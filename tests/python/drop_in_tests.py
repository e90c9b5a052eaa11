import contextlib
import inspect
import io
from pathlib import Path
from unittest import mock

import numpy
import onnx
import onnxfold
from onnxfold import _simplify, simplify, slim
from support import InEmptyFolder, dense_model, names, normal, ops, parse, sample_model, shape

BRANCHES = parse(
    "(float[N,M] a, float[N,M] b, float[2] k) => (float[N,M] y, float[N,M] z) <float[2] k = {1, 2}>"
    "{ t = Relu(a) y = Abs(t) z = Neg(b) }"
)
FILLED = parse(
    "(float[200,200] a) => (float[400,200] y) <int64[2] s = {200, 200}>"
    "{ c = ConstantOfShape<value = float[1] {2}>(s) y = Concat<axis = 0>(a, c) }"
)
GELU = parse(
    "(float[4] a) => (float[4] y) <float r = {1.4142135}, float one = {1}, float half = {0.5}>"
    "{ d = Div(a, r) e = Erf(d) s = Add(e, one) m = Mul(a, s) y = Mul(m, half) }",
    opset=20,
)
PLUGIN = parse("(float[2] a) => (float[2] y) { t = Identity(a) u = Relu(t) y = x.Plugin(u) }")
FUNCTION = parse(
    '(float[2] a) => (float[2] y) { y = x.F(a) } <domain: "x", opset_import: ["" : 18]> F (p) => (q) { q = Relu(p) }'
)
# Each of the 20 rewrites rounds differently, and so fails without a tolerance. Only 16 are taken back.
_CHAINS = "".join(f"m{i} = Mul(x{i}, p) y{i} = Mul(m{i}, q) " for i in range(20))
_INPUTS, _OUTPUTS = (",".join(f"float[256] {letter}{i}" for i in range(20)) for letter in "xy")
ROUNDING = parse(f"({_INPUTS}) => ({_OUTPUTS}) <float p = {{1.1}}, float q = {{1.3}}> {{ {_CHAINS} }}")


class Simplify(InEmptyFolder):
    def test_it_gives_the_model_and_true(self):
        model = sample_model()
        onnx.save(model, "model.onnx")
        simple, ok = simplify(model)
        self.assertEqual((len(simple.graph.node), ok, model), (6, True, sample_model()))
        self.assertEqual(simplify("model.onnx"), (simple, True))

    def test_the_order_of_the_arguments(self):
        parameters = inspect.signature(simplify).parameters.values()
        self.assertEqual(
            " ".join(each.name for each in parameters if each.kind == each.POSITIONAL_OR_KEYWORD),
            "model check_n perform_optimization skip_fuse_bn overwrite_input_shapes test_input_shapes "
            "skipped_optimizers skip_constant_folding skip_shape_inference input_data dynamic_input_shape custom_lib "
            "include_subgraph unused_output tensor_size_threshold mutable_initializer",
        )

    def test_shapes(self):
        for options, expected in [
            ({"test_input_shapes": {None: [3, 3, 32, 32]}}, "batch"),
            ({"overwrite_input_shapes": {None: [2, 3, 32, 32]}, "check_n": 5}, 2),
            ({"input_shapes": {"image": [4, 3, 32, 32]}, "dynamic_input_shape": True}, 4),
        ]:
            simple, ok = simplify(sample_model(), **options)
            self.assertEqual((shape(simple.graph.output[0]), ok), ([expected, 4], True))
        simple, _ = simplify(dense_model(), overwrite_input_shapes={"x": [-1, 64]})
        self.assertEqual(shape(simple.graph.input[0]), ["N", 64])
        simple, _ = simplify(BRANCHES, overwrite_input_shapes={"a": [0, 3], "b": [-1, 3]})
        self.assertEqual(shape(simple.graph.input[0]), ["N", 3])

    def test_the_interface(self):
        simple, _ = simplify(BRANCHES, unused_output=["z"])
        self.assertEqual((names(simple.graph.input), names(simple.graph.output)), (["a", "b"], ["y"]))
        self.assertEqual(names(simplify(BRANCHES, mutable_initializer=True)[0].graph.input), ["a", "b", "k"])
        with self.assertRaisesRegex(onnxfold.BadInputError, "unused_output.*'w'"):
            simplify(BRANCHES, unused_output=["w"])

    def test_what_is_left_out(self):
        for model, options, operator in [
            (sample_model(), {"skip_fuse_bn": True}, "BatchNormalization"),
            (sample_model(), {"perform_optimization": False}, "Dropout"),
            (sample_model(), {"skipped_optimizers": ["fuse_pad_into_conv"]}, "Pad"),
            (sample_model(), {"skipped_optimizers": ["fuse_matmul_add_bias_into_gemm"]}, "MatMul"),
            (FILLED, {"skip_constant_folding": True}, "ConstantOfShape"),
            (FILLED, {"tensor_size_threshold": "1KB"}, "ConstantOfShape"),
        ]:
            with self.subTest(options):
                self.assertNotIn(operator, ops(simplify(model)[0]))
                self.assertIn(operator, ops(simplify(model, **options)[0]))
        self.assertTrue(simplify(sample_model())[0].graph.value_info)
        self.assertFalse(simplify(sample_model(), skip_shape_inference=True)[0].graph.value_info)

    def test_what_must_be_asked_for(self):
        self.assertEqual(ops(simplify(FUNCTION)[0]), ["F"])
        self.assertEqual(ops(simplify(FUNCTION, inline_functions=True)[0]), ["Relu"])
        self.assertIn("Erf", ops(simplify(GELU)[0]))
        self.assertEqual(ops(simplify(GELU, target="standard")[0]), ["Gelu"])
        self.assertEqual(simplify(dense_model(), target_opset_version=13)[0].opset_import[0].version, 13)

    def test_check_n_counts_samples(self):
        own = len(onnxfold.optimize(dense_model()).verification.data["samples"])
        with mock.patch.object(_simplify, "verify", wraps=onnxfold.verify) as verify:
            self.assertTrue(simplify(dense_model(), 2 * own + 1)[1])
        self.assertEqual([call.kwargs["seed"] for call in verify.call_args_list], [own, 2 * own])
        with self.assertRaisesRegex(onnxfold.BadInputError, r"float\[1,3\]"):
            simplify(dense_model(), 1, input_data={"x": normal(1, 3)})

    def test_a_difference_gives_the_original_and_false(self):
        self.assertEqual(len(simplify(ROUNDING, check_rtol=0, check_atol=0)[0].graph.node), 20)
        with self.assertLogs("onnxfold"):
            result = simplify(ROUNDING, 1, check_rtol=0, check_atol=0, output_path="out.onnx")
        self.assertEqual((result, Path("out.onnx").exists()), ((ROUNDING, False), False))

    def test_a_settings_file_is_ignored(self):
        Path("onnxfold.toml").write_text("[optimize]\nopset = 13\n")
        self.assertEqual(onnxfold.optimize(dense_model()).model.opset_import[0].version, 13)
        simplify(dense_model(), output_path="out.onnx")
        self.assertEqual(onnx.load("out.onnx").opset_import[0].version, 18)

    def test_false_and_an_empty_list_overrule_a_settings_file(self):
        Path("onnxfold.toml").write_text("[optimize]\nfloat16 = true\nno-verify = true\ndeny-ops = ['Relu']\n")
        result = onnxfold.optimize(dense_model(), float16=False, no_verify=False, deny_ops=[])
        self.assertEqual((ops(result.model), result.verification.status), (["MatMul", "Relu"], "passed"))
        self.assertNotIn("Cast", ops(onnxfold.optimize(dense_model(), float32=True).model))

    def test_the_weights_of_the_source_survive_in_another_folder(self):
        Path("out").mkdir()
        onnx.save(dense_model(), "m.onnx", save_as_external_data=True, location="out/o.onnx.data")
        weights = Path("out/o.onnx.data").read_bytes()
        with self.assertRaisesRegex(onnxfold.BadInputError, "would replace the weights"):
            slim("m.onnx", "out/o.onnx", save_as_external_data=True)
        self.assertEqual(Path("out/o.onnx.data").read_bytes(), weights)

    def test_a_result_does_not_give_a_later_model(self):
        first = onnxfold.optimize(dense_model(), "z.onnx")
        onnxfold.optimize(sample_model(), "z.onnx")
        self.assertRaisesRegex(onnxfold.BadInputError, "has changed", getattr, first, "model")

    def test_constants_can_stay_unfolded(self):
        model = parse("(float[2] x) => (float[2] y) <float[2] a = {1, 2}> { b = Neg(a) y = Mul(x, b) }")
        self.assertEqual(ops(simplify(model, skip_constant_folding=True)[0]), ["Neg", "Mul"])

    def test_output_path(self):
        simple, _ = simplify(dense_model(), output_path="one.onnx")
        self.assertEqual(onnx.load("one.onnx"), simple)
        simplify(dense_model(), output_path="two.onnx", external_data_threshold="1KB")
        self.assertEqual(sorted(file.name for file in self.folder.iterdir()), ["one.onnx", "two.onnx", "two.onnx.data"])

    def test_what_cannot_be_honoured_is_named(self):
        self.assertEqual(
            ops(simplify(PLUGIN, custom_lib="a.so", providers=None, certify=False, quiet=True)[0]), ["Relu", "Plugin"]
        )
        for options in [
            {"custom_lib": "a.so", "check_n": 1},
            {"check_n": 1},
            {"skipped_optimizers": ["fuse_nothing"]},
            {"initializers_as_constants": False},
            {"custom_rewriter": print},
            {"providers": ["CUDAExecutionProvider"]},
            {"certify": True},
        ]:
            with self.subTest(options), self.assertRaisesRegex(onnxfold.UnsupportedError, f"^{next(iter(options))}="):
                simplify(PLUGIN, quiet=True, **options)
        with self.assertRaisesRegex(TypeError, "'skip_all'"):
            simplify(PLUGIN, skip_all=True)


class Slim(InEmptyFolder):
    def test_it_gives_the_model(self):
        model = sample_model()
        self.assertEqual((len(slim(model, model_check=True).graph.node), model), (6, sample_model()))
        self.assertEqual((ops(slim(FILLED)), len(slim(FILLED, size_threshold=1000).graph.node)), (["Concat"], 2))

    def test_with_an_output_it_writes_and_gives_none(self):
        onnx.save(dense_model(), "model.onnx")
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            self.assertIsNone(slim("model.onnx", "out.onnx", save_as_external_data=True))
        self.assertIn("Wrote out.onnx and out.onnx.data.", printed.getvalue())
        self.assertTrue(onnxfold.verify("model.onnx", "out.onnx"))

    def test_a_list_is_described(self):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            self.assertIsNone(slim([GELU, FILLED], inspect=True))
        self.assertRegex(printed.getvalue(), "(?s)Erf.*ConstantOfShape")

    def test_the_interface(self):
        self.assertEqual(names(slim(BRANCHES).graph.input), ["a", "b"])
        unused = parse("(float[2] a, float[2] b) => (float[2] y) { y = Relu(a) }")
        self.assertEqual(names(slim(unused).graph.input), ["a"])
        for shapes in (["x:0:3,64"], {"x:0": [3, 64]}):
            self.assertEqual(shape(slim(dense_model("x:0"), input_shapes=shapes).graph.output[0]), [3, 64])
        cut = slim(BRANCHES, inputs=["t:fp32"], outputs=["y"])
        self.assertEqual((names(cut.graph.input), ops(cut), names(cut.graph.output)), (["t"], ["Abs"], ["y"]))

    def test_outputs_get_their_known_sizes(self):
        model = parse("(float[N,2] a) => (float[N,Concat_dim_1] y) { y = Concat<axis = 1>(a, a) }")
        self.assertEqual(shape(slim(model).graph.output[0]), ["N", 4])
        self.assertEqual(shape(slim(model, no_shape_infer=True).graph.output[0]), ["N", "Concat_dim_1"])

    def test_an_input_that_only_a_subgraph_reads_stays(self):
        model = parse(
            "(bool c, float[2] a) => (float[2] y) { y = If(c) <"
            "then_branch = t () => (float[2] p) { p = Relu(a) }, else_branch = e () => (float[2] q) { q = Neg(a) }> }"
        )
        self.assertEqual(names(slim(model).graph.input), ["c", "a"])

    def test_dtype_converts_the_interface_too(self):
        half = slim(dense_model(), dtype="fp16")
        onnx.checker.check_model(half, full_check=True)
        self.assertEqual((ops(half), names(half.graph.output)), (["MatMul", "Relu"], ["y"]))
        x = normal(2, 64).astype("float16")
        expected, got = (onnxfold.run(each, {"x": x}).outputs["y"] for each in (dense_model(), half))
        self.assertEqual(got.dtype, numpy.float16)
        numpy.testing.assert_allclose(got, expected, atol=0.05)
        self.assertEqual(onnxfold.inspect(slim(half, dtype="fp32")).outputs[0].type, "float[N,64]")

    def test_what_is_left_out(self):
        for model, options, operator in [
            (sample_model(), {"skip_fusion_patterns": ["FusionConvBN"]}, "BatchNormalization"),
            (sample_model(), {"skip_optimizations": ["graph_fusion"]}, "Pad"),
            (sample_model(), {"skip_optimizations": ["dead_node_elimination"]}, "Dropout"),
            (FILLED, {"skip_optimizations": ["constant_folding"]}, "ConstantOfShape"),
        ]:
            with self.subTest(options):
                self.assertIn(operator, ops(slim(model, **options)))

    def test_the_inputs_of_the_check(self):
        numpy.save("x.npy", normal(1, 3))
        for given in ("x:x.npy", "x:1,3"):
            with self.subTest(given), self.assertRaisesRegex(onnxfold.BadInputError, r"\[1,3\]"):
                slim(dense_model(), model_check=True, model_check_inputs=[given])

    def test_a_difference(self):
        with self.assertRaises(onnxfold.VerificationError):
            slim(ROUNDING, rtol=0, atol=0)
        with self.assertLogs("onnxfold"):
            self.assertIsNone(slim(ROUNDING, "out.onnx", model_check=True, rtol=0, atol=0))
        self.assertFalse(Path("out.onnx").exists())

    def test_what_cannot_be_honoured_is_named(self):
        for options in [
            {"dtype": "int8"},
            {"dump_to_disk": True},
            {"model_check": True},
            {"outputs": ["u:int32"]},
            {"input_shapes": ["a:-1"]},
            {"skip_fusion_patterns": ["FusionNothing"]},
        ]:
            with self.subTest(options), self.assertRaisesRegex(onnxfold.UnsupportedError, f"^{next(iter(options))}="):
                slim(PLUGIN, "out.onnx", quiet=True, **options)
        self.assertFalse(Path("out.onnx").exists())
