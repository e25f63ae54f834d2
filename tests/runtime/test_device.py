"""The choice of a device, with stand-ins for GPUs."""

import warnings

import pytest
import torch

from fusiontrack_cli.errors import InputError
from fusiontrack_cli.runtime.device import choose_device, gpu_or_cpu
from fusiontrack_cli.runtime.processes import process_group

NO_KERNELS = "CUDA error: no kernel image is available for execution on the device"


@pytest.fixture
def gpu(monkeypatch):
    """PyTorch sees a GPU. If it has a fault, PyTorch warns and then fails, as for one that is too old or too new."""

    def install(fault=None):
        def ones_anywhere(*size, device):
            if fault and device != "cpu":
                warnings.warn("This GPU is not compatible with the current PyTorch installation.", stacklevel=1)
                raise RuntimeError(f"{fault}\nFor debugging consider passing CUDA_LAUNCH_BLOCKING=1")
            return ones(*size)

        monkeypatch.setattr(torch, "ones", ones_anywhere)

    ones = torch.ones
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    gpu_or_cpu.cache_clear()
    yield install
    gpu_or_cpu.cache_clear()


def test_a_gpu_that_works_is_the_default(gpu, caplog):
    gpu()
    assert choose_device(None) == torch.device("cuda") and choose_device("1") == torch.device("cuda:1")
    assert not caplog.messages


def test_a_gpu_without_kernels_gives_way_to_the_cpu_in_one_line(gpu, caplog, recwarn):
    gpu(NO_KERNELS)
    assert choose_device(None) == choose_device(None) == torch.device("cpu")
    (line,) = caplog.messages
    assert "Using the CPU" in line and NO_KERNELS in line and "\n" not in line and not recwarn


def test_a_gpu_that_was_asked_for_does_not_give_way(gpu):
    gpu(NO_KERNELS)
    with pytest.raises(InputError, match=f"cuda can't be used .*{NO_KERNELS}.*Try cpu"):
        choose_device("cuda")


@pytest.mark.parametrize(("fault", "device"), [(None, "cuda:1"), (NO_KERNELS, "cpu")])
def test_each_of_several_processes_tries_its_own_gpu(gpu, monkeypatch, fault, device):
    gpu(fault)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr("os.environ", {"RANK": "3", "WORLD_SIZE": "4"})
    with process_group(None) as group:
        assert group.device == device


@pytest.mark.parametrize("name", ["gpu", "cuda:99", "meta", ""])
def test_a_name_that_is_no_device(name):
    with pytest.raises(InputError, match=f"The device {name} can't be used"):
        choose_device(name)
