"""The choice between Triton and `grid_sample`, on a stand-in for a machine with a GPU."""

import pytest
import torch
from fusiontrack_ops import op, toolchain


class OnGpu(torch.Tensor):
    is_cpu, is_cuda = False, True


@pytest.mark.parametrize("missing", [None, "Triton", "compiler", "Python.h"])
def test_each_part_that_triton_needs_is_looked_for(tmp_path, monkeypatch, missing):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setattr(toolchain, "find_spec", lambda _: missing != "Triton")
    monkeypatch.setattr(toolchain, "which", lambda name: name == "gcc" and missing != "compiler")
    monkeypatch.setattr(toolchain, "get_path", lambda _: tmp_path)
    if missing != "Python.h":
        (tmp_path / "Python.h").touch()
    found = toolchain.missing_for_triton()
    assert missing in found if missing else found is None


def test_without_one_the_gpu_takes_grid_sample_and_says_so_once(problem, monkeypatch, caplog):
    monkeypatch.setattr(op, "_MISSING_FOR_TRITON", "Python.h")
    monkeypatch.setattr(op, "_backend", None)
    op._report_missing.cache_clear()
    case = problem()
    case.value = case.value.as_subclass(OnGpu)
    case.run()
    case.check()
    (line,) = caplog.messages
    assert "grid_sample" in line and "Python.h" in line
