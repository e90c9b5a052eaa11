import contextlib
import io
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from html.parser import HTMLParser
from pathlib import Path
from unittest import mock

import onnx
import onnxfold
from google.protobuf.message import EncodeError
from onnxfold._program import find_program
from onnxfold._progress import ProgressLine
from support import ROOT, InEmptyFolder, dense_model, normal, parse, sample_model


class Transport(InEmptyFolder):
    def test_models_need_no_temporary_folder(self):
        model = sample_model()
        with mock.patch.object(tempfile, "tempdir", "/none"), mock.patch.dict(os.environ, TMPDIR="/none"):
            small = onnxfold.optimize(model, require_verify=True).model
            self.assertTrue(onnxfold.verify(model, small))
            self.assertTrue(onnxfold.check(small, baseline=model))

    def test_no_descriptor_stays_open(self):
        before = os.listdir("/proc/self/fd")
        onnxfold.optimize(sample_model())
        with self.assertRaises(onnxfold.BadInputError):
            onnxfold.optimize(b"junk")
        self.assertEqual(os.listdir("/proc/self/fd"), before)

    def test_files_that_are_named_like_descriptors(self):
        onnx.save(sample_model(), "fd:0")
        onnxfold.optimize("fd:0", "fd:1")
        self.assertEqual(len(onnx.load("fd:1").graph.node), 5)

    def test_a_model_that_protobuf_cannot_serialize(self):
        model = dense_model()
        serialize = onnx.ModelProto.SerializeToString

        def with_low_limit(proto):
            if len(serialized := serialize(proto)) > 10_000:
                raise EncodeError
            return serialized

        with mock.patch.object(onnx.ModelProto, "SerializeToString", with_low_limit):
            self.assertEqual(onnxfold.inspect(model).data["path"], "<temporary>/model.onnx")
            slimmed = onnxfold.slim(model)
        self.assertEqual(model, dense_model())
        self.assertEqual(slimmed.graph.initializer[0].raw_data, model.graph.initializer[0].raw_data)

    def test_external_data_that_is_not_loaded(self):
        onnx.save(dense_model(), "model.onnx", save_as_external_data=True)
        with self.assertRaisesRegex(onnxfold.BadInputError, "^<model>: .*external data"):
            onnxfold.optimize(onnx.load("model.onnx", load_external_data=False))

    def test_warnings_are_logged_unless_quiet(self):
        model = parse("(float[2] a) => (float[2] y) { y = x.Plugin(a) }")
        with self.assertLogs("onnxfold", "WARNING") as logs:
            onnxfold.optimize(model)
        self.assertRegex(logs.output[0], "unverified.*Plugin")
        with self.assertNoLogs("onnxfold"):
            onnxfold.optimize(model, quiet=True)


class Finding(InEmptyFolder):
    def python(self, package_folder, path, *words):
        shutil.copytree(ROOT / "tool/python/onnxfold", Path(package_folder, "onnxfold"), ignore=lambda *_: ["_bundle"])
        variables = {"PYTHONPATH": package_folder, "PATH": path}
        return subprocess.run([sys.executable, "-B", "-s", *words], env=variables, capture_output=True, text=True)

    def link_program(self, folder):
        Path(folder).mkdir(parents=True)
        Path(folder, "onnxfold").symlink_to(find_program())

    def assert_works(self, package_folder, path):
        code = f"import onnxfold; print(onnxfold.optimize({str(ROOT / 'models/sample.onnxtxt')!r}).after.nodes)"
        done = self.python(package_folder, path, "-c", code)
        self.assertEqual(done.stdout, "5\n", done.stderr)

    def test_in_a_checkout(self):
        self.link_program("build/bin")
        self.assert_works("tool/python", "/none")

    def test_on_the_path(self):
        self.link_program("bin")
        self.assert_works("site", str(self.folder / "bin"))

    def test_nowhere(self):
        done = self.python("site", "/none", "-c", "import onnxfold; onnxfold.inspect('a.onnx')")
        self.assertIn("the onnxfold command was not found", done.stderr)

    def test_the_version_is_the_commands(self):
        self.assertEqual(onnxfold.__version__, onnxfold.inspect(sample_model()).data["version"])


class Progress(InEmptyFolder):
    def test_a_callback_sees_the_stages(self):
        seen = []
        onnxfold.quantize(
            dense_model(),
            samples=list(normal(8, 1, 64)),
            target="conservative",
            progress=lambda *step: seen.append(step),
        )
        self.assertIn(("reading samples", 7, 0), seen)
        self.assertIn(("calibrating", 1, 6), seen)

    def test_ctrl_c_ends_the_command_and_leaves_nothing(self):
        def interrupt(stage, done, total):
            if list(self.folder.glob(".out.onnx*")):
                signal.raise_signal(signal.SIGINT)

        Path("out.onnx").write_text("old")
        self.addCleanup(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
        endless = {"bench": True, "warmup": 2_000_000_000, "threads": 1}
        with mock.patch.object(tempfile, "tempdir", str(self.folder)), self.assertRaises(KeyboardInterrupt):
            onnxfold.optimize(dense_model(), "out.onnx", inputs={"x": normal(1, 64)}, progress=interrupt, **endless)
        self.assertEqual({file.name: file.read_text() for file in self.folder.iterdir()}, {"out.onnx": "old"})
        with self.assertRaises(ChildProcessError):
            os.waitpid(-1, os.WNOHANG)

    def shown(self, is_terminal):
        errors = io.StringIO()
        errors.isatty = lambda: is_terminal
        with contextlib.redirect_stderr(errors), mock.patch("time.monotonic", side_effect=[0, 1, 3, 4, 6, 17]):
            line = ProgressLine()
            for step in [("loading", 0, 0), ("calibrating", 1, 4), ("calibrating", 2, 4), ("timing", 0, 0)]:
                line.update(*step)
            line.tick()
            line.erase()
        return errors.getvalue()

    def test_a_log_gets_few_lines(self):
        lines = ["onnxfold: calibrating 25% (3 s)", "onnxfold: timing (6 s)", "onnxfold: timing (17 s)"]
        self.assertEqual(self.shown(False).splitlines(), lines)

    def test_a_terminal_gets_one_line_that_is_erased(self):
        self.assertRegex(self.shown(True), r"^(\ronnxfold: [^\r\n]+){4}\r {23}\r$")


class Page(HTMLParser):
    def __init__(self, result):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(result._repr_html_())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


class Display(InEmptyFolder):
    def test_print_gives_what_the_command_does(self):
        onnx.save(sample_model(), "model.onnx")
        expected = subprocess.check_output([find_program(), "inspect", "model.onnx"], text=True)
        self.assertEqual(f"{onnxfold.inspect('model.onnx')}\n", expected)

    def test_a_notebook_gets_the_verdict_and_the_tables(self):
        page = Page(onnxfold.optimize(sample_model()))
        self.assertEqual(page.texts[0], "Made in memory: 15 -> 5 nodes.")
        self.assertIn("BatchNormalization", page.texts)
        self.assertIn("table", page.tags)

    def test_names_stay_text(self):
        name = "</td><img src=x onerror=alert(1)>$a$"
        first, second = (
            parse(f'(float[2] a) => (float[2] "{name}") {{ "{name}" = {op}(a) }}') for op in ("Abs", "Neg")
        )
        for result in (
            onnxfold.inspect(first),
            onnxfold.run(first),
            onnxfold.verify(first, second),
            onnxfold.diff(first, second),
            onnxfold.check(first, baseline=second),
        ):
            with self.subTest(type(result)):
                page = Page(result)
                self.assertNotIn("img", page.tags)
                self.assertIn(name, "".join(page.texts))
