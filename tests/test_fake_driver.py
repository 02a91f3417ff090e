"""The fake driver behaves as the real one is documented to, in what other tests rely on."""

import os
import signal
import subprocess
import textwrap

import pytest

from harness.fake_gpus import CUDA_MODULE, FakeGpus
from harness.paths import PYTHON, REPO
from harness.waiting import wait_for

MIB = 1 << 20
PRELUDE = """
import ctypes, os, struct, sys
from ctypes import byref, c_float, c_int, c_uint, c_uint64, c_void_p
from cuda_driver import *
MIB = 1 << 20

def start_nvml():
    nvml, device = ctypes.CDLL("libnvidia-ml.so.1"), c_void_p()
    assert nvml.nvmlInit_v2() == nvml.nvmlDeviceGetHandleByIndex_v2(0, byref(device)) == 0
    return nvml, device

def pause():
    print(flush=True)
    sys.stdin.readline()
"""


def start(gpus, script, **env):
    env = {"PYTHONPATH": str(CUDA_MODULE.parent), **gpus.env, **env}
    command = [PYTHON, "-Bc", PRELUDE + textwrap.dedent(script)]
    return subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def start_paused(gpus, script, **env):
    process = start(gpus, script, **env)
    assert process.stdout.readline() == "\n"
    return process


def finish(process):
    output = process.communicate(timeout=60)[0]
    assert process.returncode == 0
    return output.split()


def run(gpus, script, **env):
    return finish(start(gpus, script, **env))


def resident_bytes(pid):
    with open(f"/proc/{pid}/statm") as figures:
        return int(figures.read().split()[1]) * os.sysconf("SC_PAGESIZE")


@pytest.fixture
def gpus():
    with FakeGpus(gpus=2, memory_mib=256) as gpus:
        yield gpus


def test_the_daemon_serves_every_export_and_the_resolver_knows_each(gpus):
    listed = subprocess.check_output(["nm", "-Dj", "--defined-only", *gpus.lib.glob("*.so")], text=True)
    exports = {name for name in listed.split() if name.startswith(("cu", "nvml"))}
    script = f"""
        sys.path.append({str(REPO / "tests/fakes")!r})
        from fake_driver.server import HANDLERS, base_name
        driver = Driver()
        for export in {sorted(exports)}:
            name, is_cuda = base_name(export), export.startswith("cu")
            if name not in HANDLERS or (is_cuda and not driver.resolve(name, 13000)):
                print(name)
    """
    in_the_libraries = "cuDriverGetVersion cuGetErrorName cuGetErrorString cuGetExportTable cuGetProcAddress"

    assert set(run(gpus, script)) == {*in_the_libraries.split(), "cuGraphAddNode", "nvmlErrorString"}


def test_a_killed_process_frees_its_memory_and_leaves_it_dirty(gpus):
    first = start_paused(gpus, "cuda = Cuda(); cuda.write(cuda.alloc(99 * MIB), b'secret'); pause()")
    assert gpus.processes(0) == {str(first.pid): 116 * MIB}

    first.kill()
    first.communicate()

    assert run(gpus, "cuda = Cuda(); print(cuda.read(cuda.alloc(240 * MIB), 6).decode())") == ["secret"]
    run(gpus, "cuda = Cuda(); cuda.fill(cuda.alloc(240 * MIB), 0, 240 * MIB)")
    assert not gpus.holds(0, "secret")


def test_pools_and_mapped_memory_outlive_their_frees(gpus):
    script = """
        cuda = Cuda()
        used = lambda: print(240 - cuda.mem_info()[0] // MIB)
        cuda.call("cuMemFreeAsync", cuda.make("cuMemAllocAsync", 10 * MIB, 0), 0)
        used()
        cuda.synchronize()
        used()
        handle = cuda.make("cuMemCreate", 4 * MIB, struct.pack("4i16x", 1, 0, 1, 0), 0)
        address = cuda.make("cuMemAddressReserve", 4 * MIB, 0, 0, 0)
        cuda.call("cuMemMap", address, 4 * MIB, 0, handle, 0)
        cuda.call("cuMemRelease", handle)
        used()
        cuda.call("cuMemUnmap", address, 4 * MIB)
        used()
    """

    assert run(gpus, script) == ["10", "0", "4", "0"]


def test_a_graph_takes_memory_and_time_when_launched_and_not_when_captured(gpus):
    script = """
        cuda = Cuda()
        stream, graph = cuda.make("cuStreamCreate", 0), c_void_p()
        cuda.call("cuStreamBeginCapture", stream, 0)
        cuda.make("cuMemAllocAsync", 8 * MIB, stream)
        cuda.spin(5_000_000, stream)
        cuda.call("cuStreamEndCapture", stream, byref(graph))
        executable = cuda.make("cuGraphInstantiateWithFlags", graph, 0)
        pause()
        cuda.call("cuGraphLaunch", executable, stream)
        cuda.synchronize()
        print(cuda.mem_info()[0] // MIB)
    """
    process = start_paused(gpus, script)
    assert (gpus.used(0), gpus.gpu_time(0)) == (16 * MIB, {})

    assert finish(process) == ["232"]
    assert gpus.gpu_time(0) == {str(process.pid): 0.005}


def test_elapsed_time_includes_the_turns_of_other_processes(gpus):
    rival = start_paused(gpus, "Cuda().spin(10**12); pause()")
    script = """
        cuda = Cuda()
        start, end, elapsed = cuda.make("cuEventCreate", 0), cuda.make("cuEventCreate", 0), c_float()
        cuda.call("cuEventRecord", start, 0)
        cuda.spin(50_000_000)
        cuda.call("cuEventRecord", end, 0)
        cuda.synchronize()
        cuda.call("cuEventElapsedTime", byref(elapsed), start, end)
        print(elapsed.value)
    """

    assert float(run(gpus, script)[0]) >= 98
    finish(rival)


def test_the_resolver_follows_versions_and_flags(gpus):
    script = """
        driver = Driver()
        def finds(export, *request):
            assert driver.resolve(*request) == ctypes.cast(driver.library[export], c_void_p).value, export
        finds("cuMemAlloc", "cuMemAlloc", 2000)
        finds("cuCtxCreate_v3", "cuCtxCreate", 12000)
        finds("cuLaunchKernel", "cuLaunchKernel", 4000, 2)
        finds("cuLaunchKernel_ptsz", "cuLaunchKernel", 7000, 2)
        finds("cuGetProcAddress", "cuGetProcAddress", 11030)
        print(driver.resolve("cuLaunchKernelEx", 11000), driver.resolve("cuInit", 99000))
    """

    assert run(gpus, script) == ["None", "None"]


def test_a_child_forked_after_initialisation_cannot_use_cuda(gpus):
    script = """
        driver = Driver()
        for _ in range(2):
            if os.fork() == 0:
                os._exit(driver.status("cuInit", 0))
            print(os.waitstatus_to_exitcode(os.wait()[1]))
            driver.call("cuInit", 0)
    """

    assert run(gpus, script) == ["0", "3"]


def test_an_old_driver_lacks_newer_symbols():
    script = "print(*(hasattr(Driver().library, name) for name in ('cuCheckpointProcessLock', 'cuInit')))"
    with FakeGpus(driver="550.54.15") as gpus:
        assert run(gpus, script) == ["False", "True"]


def test_a_call_hangs_and_fails_on_request(gpus):
    gpus.hang("nvmlDeviceGetPowerUsage")
    process = start(
        gpus, "nvml, gpu = start_nvml(); print(nvml.nvmlDeviceGetPowerUsage(gpu, byref(c_uint())))"
    )
    wait_for(lambda: gpus.hanging("nvmlDeviceGetPowerUsage") == 1, "the call to hang")

    gpus.fail("nvmlDeviceGetPowerUsage", 15)

    assert finish(process) == ["15"]


def test_a_checkpoint_moves_memory_into_the_process_and_a_restore_to_another_gpu(gpus):
    script = """
        cuda = Cuda()
        address = cuda.alloc(100 * MIB)
        cuda.write(address + 50 * MIB, b"weights")
        pause()
        print(cuda.read(address + 50 * MIB, 7).decode(), cuda.uuid())
    """
    target = start_paused(gpus, script, CUDA_VISIBLE_DEVICES="0")
    pair = bytes.fromhex((gpus.uuid(0) + gpus.uuid(1)).replace("GPU", "").replace("-", ""))

    def checkpoint(step, options="None"):
        script = f"driver = Driver(); driver.call('cuInit', 0); pair = ctypes.create_string_buffer({pair})\n"
        return run(
            gpus, f"{script}print(driver.status('cuCheckpointProcess{step}', {target.pid}, {options}))"
        )

    target.send_signal(signal.SIGSTOP)
    os.waitpid(target.pid, os.WUNTRACED)
    assert checkpoint("Lock", "struct.pack('I60x', 20)") == ["600"]
    target.send_signal(signal.SIGCONT)
    assert checkpoint("Checkpoint") == ["401"]
    assert checkpoint("Lock") == checkpoint("Checkpoint") == ["0"]
    assert gpus.used(0) == 0
    assert resident_bytes(target.pid) > 116 * MIB

    assert checkpoint("Restore", "struct.pack('PI52x', ctypes.addressof(pair), 1)") == ["0"]
    assert resident_bytes(target.pid) < 100 * MIB
    assert checkpoint("Unlock") == ["0"]
    assert finish(target) == ["weights", gpus.uuid(1)]


def test_a_slice_needs_the_mode_an_id_and_a_free_place(gpus):
    script = """
        nvml, gpu = start_nvml()
        activation, made = c_int(), c_void_p()
        def cut(profile, *place):
            place = struct.pack("II", *place)
            print(nvml.nvmlDeviceCreateGpuInstanceWithPlacement(gpu, profile, place, byref(made)))
        cut(9, 4, 4)
        print(nvml.nvmlDeviceSetMigMode(gpu, 1, byref(activation)), activation.value)
        cut(2, 4, 4)
        cut(9, 4, 4)
        cut(19, 6, 1)
    """
    monitor = start_paused(gpus, "start_nvml(); pause()")
    assert run(gpus, script) == ["3", "0", "19", "3", "3", "3"]
    finish(monitor)

    assert run(gpus, script) == ["3", "0", "0", "2", "0", "23"]
    assert [(each["profile"], each["id"]) for each in gpus.slices(0)] == [("3g.40gb", 2)]


def test_cuda_finds_a_slice_only_through_its_capability_nodes():
    with FakeGpus(mig=[0]) as gpus:
        gpus.cut(0, 9, 4)
        assert run(gpus, "print(Cuda().mem_info()[1] // MIB)") == ["502"]

        next((gpus.dev / "nvidia-caps").iterdir()).unlink()

        assert run(gpus, "print(Driver().status('cuInit', 0))") == ["100"]
