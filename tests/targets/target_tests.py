"""Holds the built-in profiles against their runtimes. run.sh starts it."""

import functools
import re
import unittest
from pathlib import Path

import onnx
import tomllib
from cases import SCRATCH, onnxfold, operators, read_cases
from runtimes import Runtime

ROOT = Path(__file__).parents[2]
# A profile that denies one of these may refuse the model. Any other operator must be decomposed.
MAY_BE_REFUSED = re.compile(
    "Bernoulli|BitCast|Compress|DeformConv|Det|Loop|MaxRoiPool|MaxUnpool|Multinomial|Optional|Random|RoiAlign|Sequence"
    "|DynamicQuantizeLSTM|GatherBlockQuantized|GroupQueryAttention|TfIdfVectorizer|Unique"
)


def is_named(operator, names):
    return operator in names or operator.split("::")[1] in names


class RuntimeTests:
    name = ""

    @classmethod
    def setUpClass(cls):
        cls.profile = tomllib.loads((ROOT / f"passes/targets/{cls.name}.toml").read_text())
        cls.denied, cls.max_opset = cls.profile["accepts"]["deny_ops"], cls.profile["accepts"]["max_opset"]
        cls.runtime = Runtime(cls.name)
        cls.addClassCleanup(cls.runtime.close)
        cls.failure_of = staticmethod(functools.cache(lambda case: cls.failure(case, case.path)))

    @classmethod
    def failure(cls, case, path):
        return cls.runtime.failure(path, case.feeds, case.expected)

    def accepts(self, case):
        return case.opset <= self.max_opset and not any(is_named(op, self.denied) for op in case.operators)

    def test_it_runs_what_the_profile_accepts_but_for_the_known_forms(self):
        for case in filter(self.accepts, read_cases()):
            with self.subTest(case.text):
                why = self.failure_of(case)
                self.assertEqual(bool(why), self.name in case.fails_in, why or "it works now")

    def test_it_fails_on_each_denied_operator(self):
        for name in self.denied:
            with self.subTest(name):
                uses = [case for case in read_cases() if any(is_named(op, [name]) for op in case.operators)]
                self.assertTrue(any(map(self.failure_of, uses)))

    def test_it_fails_at_the_next_opset(self):
        self.assertTrue(any(self.failure_of(case) for case in read_cases() if case.opset == self.max_opset + 1))

    def test_results_for_it_are_right(self):
        for case in (case for case in read_cases() if self.name not in case.fails_in):
            with self.subTest(case.text):
                done, result = case.optimize(self.name)
                if done.returncode == 3 and not self.accepts(case) and any(map(MAY_BE_REFUSED.search, case.operators)):
                    self.assertFalse(result.exists())
                else:
                    self.assertEqual(done.returncode, 0, done.stderr)
                    self.assertEqual(self.failure(case, result), "")

    def test_it_has_just_the_listed_faults(self):
        cases = {case.fault: case for case in read_cases() if case.fault}
        self.assertEqual(cases.keys(), self.profile["faults"].keys())
        profile = Path(SCRATCH.name, "careless.toml")
        for fault, is_listed in self.profile["faults"].items():
            with self.subTest(fault):
                profile.write_text(f"faults.{fault} = false")
                done, result = cases[fault].optimize(profile)
                self.assertEqual(done.returncode, 0, done.stderr)
                self.assertNotEqual(operators(onnx.load(result)), cases[fault].operators)
                # A write past the end of a buffer need not show.
                if (self.name, fault) != ("opencv", "narrow_conv_groups"):
                    why = self.failure(cases[fault], result)
                    self.assertEqual(bool(why), is_listed, why)


class OpenCv(RuntimeTests, unittest.TestCase):
    name = "opencv"


class OpenVino(RuntimeTests, unittest.TestCase):
    name = "openvino"


class Tract(RuntimeTests, unittest.TestCase):
    name = "tract"


class WithoutRuntime(unittest.TestCase):
    def lowered(self, target, start):
        """The verified result for the case that starts so, which the target must refuse before and accept after."""
        case = next(case for case in read_cases() if case.text.startswith(start))
        done, result = case.optimize(target)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(onnxfold("verify", case.path, result).returncode, 0)
        self.assertEqual(onnxfold("check", case.path, "--target", target).returncode, 1)
        self.assertEqual(onnxfold("check", result, "--target", target).returncode, 0)
        return onnx.load(result)

    def test_tensorrt(self):
        self.assertEqual(operators(self.lowered("tensorrt", "opset 24: Swish")), {"ai.onnx::Mul", "ai.onnx::Sigmoid"})
        self.assertEqual(operators(self.lowered("tensorrt", "ms.Gelu")), {"ai.onnx::Gelu"})
        self.assertEqual(self.lowered("tensorrt", "opset 28: SwiGLU").opset_import[0].version, 24)

    def test_the_example_for_an_npu(self):
        for start in ("Gelu", "HardSwish", "LayerNormalization", "Gemm", "Einsum", "opset 23: Attention", "GRU"):
            with self.subTest(start):
                self.assertEqual(self.lowered(ROOT / "docs/example-npu.toml", start).opset_import[0].version, 13)

    def test_the_cases_cover_the_operators(self):
        table = (ROOT / "lib/core/ir/op_list.inc").read_text()
        standard = re.findall(r"STANDARD_OP\((\w+), (\d+)\)", table)
        known = {f"ai.onnx::{name}" for name, opset in standard if int(opset) <= 27}
        known |= {f"com.microsoft::{name}" for name in re.findall(r"MICROSOFT_OP\(\w+, (\w+)\)", table)}
        missing = known.difference(*(case.operators for case in read_cases()))
        self.assertEqual({name for name in missing if not re.search("String|Regex|ImageDecoder", name)}, set())


if __name__ == "__main__":
    unittest.main()
