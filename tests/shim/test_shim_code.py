"""The memory of modules and libraries, on the hollow driver."""

import json
import textwrap

import pytest
from capped import environment, output_of

from harness.paths import PYTHON


def load_code(rig, client, *calls, **variables):
    """After each call on the hollow driver: its status, the MiB that are charged, and the unloads so far."""
    script = f"""
        from ctypes import *
        cuda, code, free, total = CDLL("libcuda.so.1"), c_size_t(), c_size_t(), c_size_t()
        def step(call):
            status = eval("cuda." + call)
            cuda.cuMemGetInfo_v2(byref(free), byref(total))
            return [status, (total.value - free.value) >> 20, c_int.in_dll(cuda, "unloads").value]
        print([step(call) for call in {calls!r}])
    """
    env = environment(rig.share(64), client.parent) | variables
    return json.loads(output_of(PYTHON, "-c", textwrap.dedent(script), env=env))


@pytest.mark.parametrize(
    ("load", "unload"),
    [
        ("cuModuleLoadData", "cuModuleUnload"),
        ("cuLibraryLoadData", "cuLibraryUnload"),
        ("cuLibraryLoadFromFile", "cuLibraryUnload"),
    ],
)
def test_code_is_measured_and_a_neighbours_allocation_is_not_taken_for_it(rig, client, load, unload):
    loads = [f"{load}(byref(code), b'{image}')" for image in ("2 0", "100 0", "40 200")]

    steps = load_code(rig, client, *loads, f"{unload}(code)", CUDA_MODULE_LOADING="EAGER")

    assert steps == [[0, 2, 0], [2, 2, 1], [0, 42, 2], [0, 2, 3]]


def test_a_lazy_library_is_loaded_once_and_costs_only_the_kernels_that_are_loaded(rig, client):
    loads = [f"cuLibraryLoadData(byref(code), b'0 {neighbours}')" for neighbours in (2, 200)]

    assert load_code(rig, client, *loads, "cuFuncLoad(3 << 20)") == [[0, 0, 0], [0, 0, 0], [0, 3, 0]]


def test_nothing_is_unloaded_during_a_capture(rig, client):
    steps = load_code(rig, client, "cuStreamBeginCapture_v2(7, 0)", "cuModuleLoadData(byref(code), b'4 200')")

    assert steps[1] == [0, 4, 0]
