import re
import subprocess
import typing
import unittest

import onnxfold
from onnxfold._call import Call
from onnxfold._flags import to_flags
from onnxfold._options import flag_of
from onnxfold._program import find_program

COMMANDS = ["optimize", "quantize", "verify", "bench", "check", "run", "inspect", "diff"]
# The first is an argument, and the others choose what a function returns anyway.
WITHOUT_KEYWORD = {"--output", "--json", "--exit-code", "--help"}


def options_of(command):
    return getattr(onnxfold, f"{command.title()}Options")


def flags_of(command):
    """By their last spelling."""
    text = subprocess.check_output([find_program(), command, "--help"], text=True)
    return set(re.findall(r"^ {2,6}(?:-[\w-]+, )*(--[\w-]+)", text, re.MULTILINE))


class Flags(unittest.TestCase):
    def test_each_flag_has_its_keyword_and_each_keyword_its_flag(self):
        for command in COMMANDS:
            with self.subTest(command):
                keywords = options_of(command).__annotations__.keys() - {"progress", "flags"}
                self.assertEqual(flags_of(command) - WITHOUT_KEYWORD, set(map(flag_of, keywords)))

    def test_only_switches_are_typed_bool(self):
        for command in COMMANDS:
            text = subprocess.check_output([find_program(), command, "--help"], text=True)
            for keyword, kind in typing.get_type_hints(options_of(command)).items():
                if keyword not in ("progress", "flags"):
                    takes_value = re.search(rf"^ +(-[\w-]+, )*{flag_of(keyword)} \S", text, re.MULTILINE)
                    self.assertEqual(kind is bool, not takes_value, f"{command} {keyword}")

    def test_values(self):
        import numpy

        options = {
            "dims": {"batch": numpy.int64(2), "n": "M"},
            "test_shapes": {"a:0": (), "b": numpy.array([1, 2])},
            "atol": {"y": 1e-3},
            "image_mean": numpy.array([0.5, 1], numpy.float32),
            "report": ["a.md", "b.html"],
            "cut_inputs": "t",
            "explain": numpy.True_,
            "bench": False,
            "seed": 0,
            "opset": None,
        }
        with Call({}) as call:
            self.assertEqual(
                " ".join(to_flags(options, onnxfold.OptimizeOptions, call)),
                "--dim=batch=2 --dim=n=M --test-shape=a:0=[] --test-shape=b=[1, 2] --atol=y=0.001 --image-mean=0.5,1.0 "
                "--report=a.md --report=b.html --inputs=t --explain --ignore-key=bench --seed=0",
            )

    def test_a_misspelt_keyword_gets_a_suggestion(self):
        with self.assertRaisesRegex(TypeError, "'min_cosin'; did you mean 'min_cosine'"):
            onnxfold.quantize("model.onnx", min_cosin=0.9)
