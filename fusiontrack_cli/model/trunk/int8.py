"""The trunk on a CPU: int8 in ONNX Runtime, built on first use and cached."""

import gc
import hashlib
from functools import lru_cache
from importlib.resources import files
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from fusiontrack_cli.model.onnx_runtime import cached_graph, open_session
from fusiontrack_cli.model.resnet import IMAGENET_MEAN
from fusiontrack_cli.model.trunk.checkpoint import checkpoint_identity, find_checkpoint, read_trunk
from fusiontrack_cli.model.trunk.detr import sine_positions

FORMAT_VERSION = 1  # of the cached graph: raise it when `export` or `quantize` gives a different one
CALIBRATION = files("fusiontrack_weights") / "trunk-calibration.safetensors"
_MEAN_COLOUR = np.rint(255 * np.array(IMAGENET_MEAN)).astype(np.uint8)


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

    def build() -> bytes:
        from fusiontrack_cli.model.trunk.export import export_int8

        graph = export_int8(read_trunk(find_checkpoint()), safetensors.torch.load(calibration))
        gc.collect()  # tracing leaves cycles that hold the float32 weights
        return graph

    return cached_graph(f"trunk-int8-v{FORMAT_VERSION}-{digest}", build, Int8Trunk)
