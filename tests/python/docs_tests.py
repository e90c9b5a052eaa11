import contextlib
import io
import re
import shutil

import onnx
from support import ROOT, InEmptyFolder, sample_model


class Docs(InEmptyFolder):
    def test_the_examples_run(self):
        shutil.copytree(ROOT / "models", "models")
        blocks_run = 0
        for page in (ROOT / "README.md", ROOT / "docs/python.md", ROOT / "docs/migrating.md"):
            onnx.save(sample_model(), "model.onnx")
            variables = {}
            for block in re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
                with self.subTest(page.name), contextlib.redirect_stdout(io.StringIO()):
                    exec(block, variables)
                blocks_run += 1
        self.assertGreaterEqual(blocks_run, 3)
