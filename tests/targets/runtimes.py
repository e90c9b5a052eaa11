"""Runs a model in OpenCV, tract or OpenVINO. Any of them may abort, so they get a process of their own."""

import multiprocessing
import os
import resource
import signal
from concurrent.futures import ProcessPoolExecutor

import cv2
import numpy as np
import openvino
import tract


def in_opencv(path, feeds, outputs):
    net = cv2.dnn.readNetFromONNX(path)
    for name, value in feeds.items():
        net.setInput(value, name)
    return list(net.forward(outputs))


def in_tract(path, feeds, outputs):
    runnable = tract.onnx().load(path).into_model().into_runnable()
    return [value.to_numpy() for value in runnable.run(list(feeds.values()))]


def in_openvino(path, feeds, outputs):
    # By default it takes bfloat16 where the CPU has that.
    compiled = openvino.compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return list(compiled(list(feeds.values())).values())


def prepare_process():
    os.environ["RUST_BACKTRACE"] = "0"
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)


def attempt(run, path, feeds, expected):
    signal.alarm(30)
    try:
        for got, (name, want) in zip(run(path, feeds, list(expected)), expected.items(), strict=True):
            # OpenCV has no scalars.
            if got.shape != want.shape and not (want.ndim == 0 and got.size == 1):
                return f"{name} has the shape {got.shape}, not {want.shape}"
            np.testing.assert_allclose(got.astype(float), want.astype(float), rtol=1e-3, atol=1e-4, err_msg=name)
    except Exception as error:
        return " ".join(str(error).split()) or repr(error)
    finally:
        signal.alarm(0)
    return ""


class Runtime:
    def __init__(self, name):
        self.run = {"opencv": in_opencv, "tract": in_tract, "openvino": in_openvino}[name]
        self.pool = None

    def failure(self, path, feeds, expected):
        """Why the model does not give the expected outputs, or "" if it does."""
        self.pool = self.pool or ProcessPoolExecutor(1, multiprocessing.get_context("fork"), prepare_process)
        future = self.pool.submit(attempt, self.run, str(path), feeds, expected)
        why = "the runtime aborted or hung" if future.exception() else future.result()
        if why:  # It may have damaged the process.
            self.close()
        return why

    def close(self):
        if self.pool:
            self.pool.shutdown()
        self.pool = None
