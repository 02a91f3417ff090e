"""CUDA does not survive a fork, so a template may look at the GPUs but not use them."""

from __future__ import annotations

import ctypes
import sys

from .native import Unsafe, loaded_libraries

# With this, torch.cuda.is_available() asks NVML, which can be shut down again, and leaves CUDA alone.
TEMPLATE_VARIABLES = {"PYTORCH_NVML_BASED_CUDA_CHECK": "1"}
CUDA_ERROR_NOT_INITIALIZED = 3
CUDA_ERROR_STUB_LIBRARY = 34
MAX_NVML_REFERENCES = 100_000
ADVICE = "Use the GPU in a plain @stoker.enter() method, not in imports or a snapshot."


def check_cuda() -> None:
    # torch.cuda.is_initialized() misses a bare cuInit, so the driver is asked.
    for driver in loaded_libraries("libcuda.so"):
        status = driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int()))
        if status not in (CUDA_ERROR_NOT_INITIALIZED, CUDA_ERROR_STUB_LIBRARY):
            raise Unsafe(f"CUDA was initialised, and it does not survive a fork. {ADVICE}")


def shut_down_nvml() -> None:
    # Each nvmlInit needs its own shutdown, and PyTorch makes one at every check.
    for nvml in loaded_libraries("libnvidia-ml.so"):
        for _ in range(MAX_NVML_REFERENCES):
            if nvml.nvmlShutdown() != 0:
                break


def restore_nvml() -> None:
    """Code that left pynvml initialised in the template expects to find it so in a replica."""
    pynvml = sys.modules.get("pynvml")
    if pynvml is None:
        return
    for _ in range(vars(pynvml).get("_nvmlLib_refcount", 0)):
        pynvml.nvmlLib.nvmlInit_v2()
