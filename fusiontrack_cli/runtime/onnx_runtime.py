"""ONNX Runtime with its telemetry off, and the cache of the graphs that are built for it on first use."""

import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import platformdirs

from fusiontrack_cli.atomic import atomic_write

# Read once, as the library loads. Without it the official builds store a device ID and report to Microsoft.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, InvalidGraph, InvalidProtobuf

onnxruntime.disable_telemetry_events()

T = TypeVar("T")
_log = logging.getLogger(__name__)


def open_session(graph: Path | bytes, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = threads
    options.enable_mem_pattern = False  # it would keep a block of memory for each size of input
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # waiting threads leave their cores
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def cached_graph(name: str, build: Callable[[], bytes], open_graph: Callable[[Path | bytes], T]) -> T:
    """Open the graph of that name, after building it if it is missing or damaged."""
    folder = os.environ.get("FUSIONTRACK_CACHE") or platformdirs.user_cache_dir("fusiontrack", appauthor=False)
    path = Path(folder).expanduser() / f"{name}.onnx"
    if os.access(path, os.R_OK):
        try:
            return open_graph(path)
        except (Fail, InvalidArgument, InvalidGraph, InvalidProtobuf):
            _log.warning("%s is damaged; building it again.", path)
    graph = build()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        atomic_write(path, graph, shared=True)
    except OSError as error:
        message = "%s: cannot cache a graph (%s), so every start is slow. Set FUSIONTRACK_CACHE to a writable folder."
        _log.warning(message, path.parent, error.strerror)
        return open_graph(graph)
    return open_graph(path)
