"""Turns keyword options into flags."""

import difflib
import numbers
import os
from collections.abc import Iterable, Mapping
from typing import Any

from ._call import Call
from ._options import flag_of
from ._samples import array_file, samples_path


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str) and getattr(value, "ndim", 1) > 0


def _text(value: Any) -> str:
    """A word, a path, a number, or a list of numbers."""
    if _is_list(value):
        return ",".join(str(item) for item in value)
    return str(os.fspath(value) if isinstance(value, os.PathLike) else value)


def _entry(keyword: str, name: str, index: int, value: Any, call: Call) -> str:
    """The VALUE of NAME=VALUE."""
    if keyword in ("test_shapes", "input_shapes"):
        return str([int(size) for size in value])
    if keyword == "input_ranges":
        low, high = value
        return f"{low}..{high}"
    if keyword == "freeze_inputs" and isinstance(value, int | float):
        return str(value)
    if keyword == "freeze_inputs" and isinstance(value, list | tuple) and {*map(type, value)} <= {int, float}:
        return str(list(value))
    if keyword in ("inputs", "freeze_inputs"):
        return array_file(value, f"{keyword}[{name!r}]", call.path(f"{keyword}_{index}.npy"))
    return _text(value)


def _values(keyword: str, value: Any, call: Call) -> list[str]:
    """The flag is given once for each."""
    if keyword == "samples":
        return [samples_path(value, call)]
    if keyword == "baseline":
        return [call.model(value, "baseline")]
    if isinstance(value, Mapping):
        return [f"{name}={_entry(keyword, name, index, value[name], call)}" for index, name in enumerate(value)]
    if keyword == "inputs":
        raise TypeError("inputs must map names to arrays or paths; see also samples and cut_inputs")
    items = list(value) if _is_list(value) else [value]
    if items and all(isinstance(item, numbers.Number) for item in items):
        return [_text(items)]
    return [_text(item) for item in items]


def require_known(options: Mapping[str, Any], known: type) -> None:
    for keyword in options:
        if keyword not in known.__annotations__:
            close = difflib.get_close_matches(keyword, known.__annotations__, 1)
            raise TypeError(f"unexpected option {keyword!r}" + (f"; did you mean {close[0]!r}?" if close else ""))


def to_flags(options: Mapping[str, Any], known: type, call: Call) -> list[str]:
    require_known(options, known)
    words: list[str] = []
    for keyword, value in options.items():
        if value is None or keyword == "progress":
            continue
        if keyword == "flags":
            words += [value] if isinstance(value, str) else value
            continue
        flag, is_switch = flag_of(keyword), known.__annotations__[keyword] is bool
        own = [flag] * bool(value) if is_switch else [f"{flag}={text}" for text in _values(keyword, value, call)]
        # False and [] overrule onnxfold.toml too.
        words += own or ([f"--ignore-key={flag[2:]}"] if "ignore_key" in known.__annotations__ else [])
    return words
