"""Hatchling's build hook: compiles the command and puts it into the wheel, with the libraries that it needs."""

import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BundleHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            bundle = str(Path(self.root, "tool/python/onnxfold/_bundle"))
        else:
            self.scratch = tempfile.TemporaryDirectory()
            bundle = self.scratch.name
            build_data["force_include"][bundle] = "onnxfold/_bundle"
        # Without a conda client the set-up calls python3, which must be the one that has the build requirements.
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
        command = [str(Path(self.root, "scripts/package")), "install", bundle, "command"]
        subprocess.run(command, env={**os.environ, "PATH": path}, check=True)
        build_data["pure_python"] = False
        # The glibc of the sysroot in build-packages.txt.
        build_data["tag"] = f"py3-none-manylinux_2_28_{platform.machine()}"
