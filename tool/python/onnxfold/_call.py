"""One run of the command. Models travel as files in memory, and arrays through a temporary folder."""

from __future__ import annotations

import copy
import ctypes
import json
import logging
import os
import select
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

from ._errors import BadInputError, Error, UnsupportedError
from ._options import Model, Serializable, with_keywords
from ._program import environment, find_program
from ._progress import ProgressLine

Json = dict[str, Any]

TEMPORARY = "<temporary>/"

logger = logging.getLogger("onnxfold")


def path_argument(path: str | os.PathLike[str]) -> str:
    """The command would take a name like "fd:3" for an open file."""
    name = os.fspath(path)
    return f"./{name}" if name.startswith("fd:") else name


def serialized(model: bytes | Serializable) -> bytes | None:
    """None for a model above protobuf's limit of 2 GiB."""
    if isinstance(model, bytes):
        return model
    if not hasattr(model, "SerializeToString"):
        raise TypeError(f"a model is a path, bytes or an onnx.ModelProto, not {type(model).__name__}")
    from google.protobuf.message import EncodeError

    try:
        return model.SerializeToString()
    except (EncodeError, ValueError):
        return None


class Call(ExitStack):
    """A context that owns all which the command is handed."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        super().__init__()
        self.summary: Json | None = None
        self.status = 0
        self._descriptors: list[int] = []
        self._line = ProgressLine()
        self.callback(self._line.erase)
        self.progress = options.get("progress") or (self._line.update if not options.get("quiet") else lambda *_: None)

    @cached_property
    def _scratch(self) -> str:
        return self.enter_context(TemporaryDirectory(prefix="onnxfold-"))

    def path(self, name: str) -> Path:
        """In a folder that goes with the call."""
        return Path(self._scratch, name)

    def memory_file(self) -> IO[bytes]:
        # Many builds of Python lack os.memfd_create, since they are made for an older C library.
        descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"onnxfold", 1)  # MFD_CLOEXEC
        if descriptor < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        self._descriptors.append(descriptor)
        return self.enter_context(open(descriptor, "w+b"))

    def model(self, model: Model, name: str) -> str:
        """The argument for it. Messages call a model in memory <name>."""
        if isinstance(model, str | os.PathLike):
            return path_argument(model)
        if (message := serialized(model)) is None:
            return self._with_external_data(model, name)
        file = self.memory_file()
        file.write(message)
        file.flush()
        return f"fd:{file.fileno()}:<{name}>"

    def _with_external_data(self, model: Any, name: str) -> str:
        import onnx

        path = str(self.path(f"{name}.onnx"))
        # Saving takes the weights out of the model.
        onnx.save(copy.deepcopy(model), path, save_as_external_data=True, convert_attribute=True)
        return path

    def run(self, command: str, flags: list[str], models: list[str]) -> Json:
        """The command's JSON. A check that fails is a result, not an error."""
        output, errors = self.memory_file(), self.memory_file()
        reading, writing = os.pipe()
        self.callback(os.close, reading)
        try:
            process = subprocess.Popen(
                [find_program(), command, "--json", *flags, "--", *models],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                pass_fds=[*self._descriptors, writing],
                env={**environment(), "ONNXFOLD_EVENTS_FD": str(writing)},
            )
        finally:
            os.close(writing)
        try:
            for line in self._lines(reading):
                self._handle(self._parse(line))
            self.status = process.wait()
        except BaseException:
            process.terminate()  # Unlike a kill, this lets it remove its temporary files.
            process.wait()
            raise
        try:
            data = self._parse(contents(output))
        except ValueError:
            message = contents(errors).decode(errors="replace")
            raise Error(f"onnxfold ended with status {self.status}: {message}") from None
        if "error" in data:
            raise (BadInputError if self.status == 2 else UnsupportedError)(with_keywords(data["error"]))
        return data

    def _lines(self, descriptor: int) -> Iterator[bytes]:
        """Until the command ends. Meanwhile the progress line counts the seconds."""
        waiting = select.poll()
        waiting.register(descriptor, select.POLLIN)
        rest = b""
        while True:
            if not waiting.poll(250):
                self._line.tick()
            elif piece := os.read(descriptor, 1 << 16):
                *lines, rest = (rest + piece).split(b"\n")
                yield from lines
            else:
                return

    def _parse(self, text: bytes) -> Json:
        """The temporary folder will be gone, so names and messages do not give its path."""
        if "_scratch" in vars(self):
            text = text.replace(json.dumps(os.path.join(self._scratch, ""))[1:-1].encode(), TEMPORARY.encode())
        data: Json = json.loads(text)
        return data

    def _handle(self, event: Json) -> None:
        match event:
            case {"progress": [stage, done, total]}:
                self.progress(stage, done, total)
            case {"summary": summary}:
                self.summary = summary
            case {"message": ["warning:", text]}:
                self._line.erase()
                logger.warning("%s", with_keywords(text))
            case {"message": ["note:", text]}:
                self._line.erase()
                logger.info("%s", text)
            case {"message": ["onnxfold:", stage]}:
                self._line.erase()
                print("onnxfold:", stage, file=sys.stderr)


def contents(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read()
