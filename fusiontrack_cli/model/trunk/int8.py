"""The trunk on a CPU: int8 in ONNX Runtime, built on first use and cached."""

import gc
import hashlib
import logging
import os
import tempfile
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
import safetensors.torch
import torch
from torch import Tensor

from fusiontrack_cli.model.resnet import IMAGENET_MEAN
from fusiontrack_cli.model.trunk.checkpoint import checkpoint_identity, find_checkpoint, read_trunk
from fusiontrack_cli.model.trunk.detr import sine_positions

# Read once, as the library loads. Without it the official builds store a device ID and report to Microsoft.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, InvalidGraph, InvalidProtobuf

onnxruntime.disable_telemetry_events()

FORMAT_VERSION = 1  # of the cached graph: raise it when `export` or `quantize` gives a different one
CALIBRATION = files("fusiontrack_weights") / "trunk-calibration.safetensors"
_MEAN_COLOUR = np.rint(255 * np.array(IMAGENET_MEAN)).astype(np.uint8)


def open_session(graph: Path | bytes, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = threads
    options.enable_mem_pattern = False  # it would keep a plan, and a block of memory, for each size of input
    options.add_session_config_entry("session.force_spinning_stop", "1")  # leave the cores to PyTorch between calls
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def _pixel_blocks(image: np.ndarray) -> np.ndarray:
    """(h, w, 3) as the graph takes it: bordered by 3 pixels that normalise to zero, then (1, h/2 + 3, w/2 + 3, 12)."""
    height, width = image.shape[0] + 6, image.shape[1] + 6
    canvas = np.tile(np.tile(_MEAN_COLOUR, (width, 1)), (height, 1, 1))
    canvas[3:-3, 3:-3] = image
    return canvas.reshape(height // 2, 2, width // 2, 6).swapaxes(1, 2).reshape(1, height // 2, width // 2, 12)


@lru_cache(maxsize=4)
def _positions(height: int, width: int) -> np.ndarray:
    return sine_positions(height // 32, width // 32, torch.device("cpu")).numpy()


class Int8Trunk:
    """Runs a graph from `export_int8`, on as many threads as PyTorch uses."""

    def __init__(self, graph: Path | bytes) -> None:
        self._graph = graph
        self._threads = torch.get_num_threads()
        self._session = open_session(graph, self._threads)

    def __call__(self, images: Tensor) -> list[Tensor]:
        """As `DetrTrunk.forward`. Pictures go one at a time, so memory does not grow with the batch."""
        if self._threads != torch.get_num_threads():
            self._threads = torch.get_num_threads()
            self._session = open_session(self._graph, self._threads)
        positions = _positions(*images.shape[1:3])
        results = [
            self._session.run(None, {"pixels": _pixel_blocks(x), "positions": positions}) for x in images.numpy()
        ]
        maps = results[0] if len(results) == 1 else map(np.concatenate, zip(*results, strict=True))
        return [torch.from_numpy(level).permute(0, 3, 1, 2) for level in maps]


def load_int8() -> Int8Trunk:
    """With a cached graph, neither the checkpoint nor the hub's client is touched."""
    calibration = CALIBRATION.read_bytes()
    digest = hashlib.sha256(checkpoint_identity().encode() + calibration).hexdigest()[:16]
    folder = os.environ.get("FUSIONTRACK_CACHE") or platformdirs.user_cache_dir("fusiontrack", appauthor=False)
    path = Path(folder).expanduser() / f"trunk-int8-v{FORMAT_VERSION}-{digest}.onnx"
    if os.access(path, os.R_OK):
        try:
            return Int8Trunk(path)
        except (Fail, InvalidArgument, InvalidGraph, InvalidProtobuf):
            logging.getLogger(__name__).warning("%s is damaged; building it again.", path)

    from fusiontrack_cli.model.trunk.export import export_int8

    graph = export_int8(read_trunk(find_checkpoint()), safetensors.torch.load(calibration))
    gc.collect()  # tracing leaves cycles that hold the float32 weights
    try:
        _write_atomically(path, graph)
    except OSError as error:
        message = "%s: cannot cache the trunk (%s), so every start is slow. Set FUSIONTRACK_CACHE to a writable folder."
        logging.getLogger(__name__).warning(message, path.parent, error.strerror)
        return Int8Trunk(graph)
    return Int8Trunk(path)


def _write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder) / path.name
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
