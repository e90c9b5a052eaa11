"""Shows on standard error what takes long."""

import shutil
import sys
import time

_SECONDS_BEFORE_FIRST_LINE = 2


class ProgressLine:
    """One line that changes on a terminal and in a notebook. A log gets a line per stage, and one every 10 s."""

    def __init__(self) -> None:
        self._rewrites = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._start = self._shown_at = time.monotonic()
        self._stage = self._shown_stage = self._share = ""
        self._width = 0

    def update(self, stage: str, done: int, total: int) -> None:
        self._stage, self._share = stage, f" {100 * done // total}%" if total else ""
        self.tick()

    def tick(self) -> None:
        now = time.monotonic()
        pause = 0.25 if self._rewrites else 2 if self._stage != self._shown_stage else 10
        if not self._stage or now - self._start < _SECONDS_BEFORE_FIRST_LINE or now - self._shown_at < pause:
            return
        self._shown_at, self._shown_stage = now, self._stage
        line = f"onnxfold: {self._stage}{self._share} ({now - self._start:.0f} s)"
        if self._rewrites:
            line = line[: shutil.get_terminal_size().columns - 1]
            print(f"\r{line:{self._width}}", end="", file=sys.stderr, flush=True)
            self._width = len(line)
        else:
            print(line, file=sys.stderr, flush=True)

    def erase(self) -> None:
        if self._width:
            print(f"\r{'':{self._width}}\r", end="", file=sys.stderr, flush=True)
            self._width = 0
