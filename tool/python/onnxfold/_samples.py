"""Writes arrays to files for the command. Samples are taken one at a time, so they need not fit in memory together."""

import os
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ._call import Call
from ._errors import BadInputError


def _as_array(value: Any) -> Any:
    import numpy

    array = numpy.asarray(value)
    # ONNX Runtime takes strings as objects.
    return array.astype(str) if array.dtype == object and all(isinstance(item, str) for item in array.flat) else array


def _write(file: Any, value: Any, what: str) -> None:
    import numpy

    try:
        numpy.save(file, _as_array(value), allow_pickle=False)
    except (TypeError, ValueError) as error:
        raise BadInputError(f"{what} is no array of numbers or strings: {error}") from error


def array_file(value: Any, what: str, path: Path) -> str:
    """The value itself if that is a path, or else `path`, to which it is written."""
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    _write(path, value, what)
    return str(path)


def _is_sample(value: Any) -> bool:
    return isinstance(value, Mapping) or hasattr(value, "__array__")


def _each(samples: Any) -> Iterator[Any]:
    if hasattr(samples, "get_next"):
        while sample := samples.get_next():
            yield sample
    elif _is_sample(samples):
        yield samples
    elif isinstance(samples, Iterable):
        yield from samples
    else:
        raise TypeError(f"samples must be a path, an iterable or a CalibrationDataReader, not {type(samples).__name__}")


def samples_path(samples: Any, call: Call) -> str:
    """Their own path, or a folder with an .npz for each."""
    if isinstance(samples, str | os.PathLike):
        return os.fspath(samples)
    folder = call.path("samples")
    folder.mkdir()
    for index, sample in enumerate(_each(samples)):
        call.progress("reading samples", index, 0)
        if not _is_sample(sample):
            raise TypeError(f"sample {index} must be a dict of arrays by input name, not {type(sample).__name__}")
        # numpy.savez would take an input named "file" for its own argument.
        with zipfile.ZipFile(folder / f"{index:07}.npz", "w") as archive:
            for name, value in (sample if isinstance(sample, Mapping) else {"array": sample}).items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                    _write(entry, value, f"{name!r} of sample {index}")
    if not any(folder.iterdir()):
        raise BadInputError("samples is empty; a generator or a CalibrationDataReader can be read only once")
    return str(folder)
