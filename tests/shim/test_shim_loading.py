"""The shim is found by every route to the driver, and harms no program that it is loaded into."""

import contextlib
import os
import platform
import re
import subprocess
import textwrap
from pathlib import Path

import pytest
from capped import CONTEXT_MIB, MIB, PROGRAMS, SHIM, Rig, build_client, environment, output_of

from harness.paths import PYTHON, torch_python
from harness.waiting import wait_for

FIRST_GLIBC = {"x86_64": "GLIBC_2.2.5", "aarch64": "GLIBC_2.17"}[platform.machine()]


def export(name):
    return f"ctypes.cast(ctypes.CDLL({str(SHIM)!r})[{name!r}], c_void_p).value"


def build_chain(folder, *compiler):
    for depth, name in ((1, "libfirst.so"), (2, "libsecond.so")):
        output_of(
            *compiler,
            "-shared",
            "-fPIC",
            f"-DDEPTH={depth}",
            PROGRAMS / "next.c",
            "-o",
            folder / name,
            "-ldl",
        )
    libraries = [f"-L{folder}", "-Wl,--no-as-needed", "-lfirst", "-lsecond", "-ldl"]
    output_of(*compiler, "-DDEPTH=3", PROGRAMS / "next.c", *libraries, "-o", folder / "chain")
    return folder / "chain"


def test_a_program_that_is_linked_to_the_driver_is_capped(rig, client):
    assert output_of(client, "fill", env=environment(rig.share(mib=64), client.parent)) == "64"
    assert output_of(client, "fill", env=environment(None, client.parent)) == "2000"


@pytest.mark.parametrize("version", [FIRST_GLIBC, "GLIBC_2.34"])
def test_fault_2_dlsym_of_either_version_changes_only_the_drivers_own_functions(
    rig, client, tmp_path, version
):
    chain = build_chain(tmp_path, "gcc", f'-DVERSION="{version}"')
    env = environment(rig.share(), client.parent, tmp_path)

    # RTLD_NEXT from the program and each library; cuDNN's function and a namesake; no error left; a refusal.
    assert output_of(chain, env=env).split() == ["213", "2", "2", "1", "2"]


def test_fault_1_it_needs_no_symbol_version_and_nothing_but_the_c_library():
    described = output_of("readelf", "--wide", "--dynamic", "--dyn-syms", "--version-info", SHIM)
    needed = re.findall(r" UND (\S+)", described)

    assert re.findall(r"NEEDED.*\[(.*)\]", described) == ["libdl.so.2", "libpthread.so.0"]
    assert "dlvsym" in needed
    assert [name for name in needed if "@" in name or name.startswith(("_Z", "_dl", "cu", "nvml"))] == []
    assert "Version needs" not in described


def test_it_works_under_glibc_2_28(rig, tmp_path):
    root = Path(os.environ["STOKER_TEST_OLD_GLIBC"]).resolve()
    (loader,) = root.glob("lib64/ld-2.28.so")
    compiler = ["gcc", f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/usr/lib64", f"-L{root}/lib64"]
    client, chain = build_client(tmp_path, *compiler), build_chain(tmp_path, *compiler)
    env = environment(rig.share(mib=64, compute=500), root / "lib64", tmp_path)

    assert output_of(loader, client, "fill", env=env) == "64"
    assert output_of(loader, chain, env=env).split() == ["213", "2", "2", "1", "2"]


def test_it_does_no_harm_under_musl(rig, tmp_path):
    build_client(tmp_path, "musl-gcc")
    chain = build_chain(tmp_path, "musl-gcc")

    # NVIDIA has no driver for musl, so there is nothing to cap.
    assert output_of(chain, env=environment(rig.share(), tmp_path)).split() == ["213", "2", "2", "1", "0"]


@pytest.mark.parametrize("cgo", ["0", "1"])
def test_it_does_no_harm_to_a_go_program_static_or_not(rig, tmp_path_factory, tmp_path, cgo):
    source = tmp_path / "main.go"
    linked = 'import "C"' if cgo == "1" else ""
    source.write_text(
        f'package main\n{linked}\nimport "os"\nfunc main() {{ os.Stdout.WriteString("hello") }}'
    )
    cache = tmp_path_factory.getbasetemp() / "go"
    tools = {"PATH": os.environ["PATH"], "CGO_ENABLED": cgo, "GOCACHE": str(cache), "GOPROXY": "off"}
    output_of("go", "build", "-o", tmp_path / "hello", source, env=tools)

    assert output_of(tmp_path / "hello", env=environment(rig.share())) == "hello"


def test_a_process_without_cuda_gets_no_thread_no_open_file_and_no_false_symbol(rig):
    script = """
        import ctypes, os
        print(len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd")))
        print(hasattr(ctypes.CDLL(None), "cuMemAlloc_v2"), "stoker-share" in open("/proc/self/maps").read())
    """
    env = environment(rig.share(compute=300))

    assert output_of(PYTHON, "-c", textwrap.dedent(script), env=env).split() == ["1", "4", "False", "True"]


def test_fault_12_it_works_with_a_driver_that_lacks_newer_calls():
    with Rig(driver="470.57.02") as rig:
        puppet = rig.puppet(rig.share(mib=64, compute=500))

        assert puppet("cuda.spin(1000), cuda.synchronize(), fill_up()") == [None, None, 64 - CONTEXT_MIB]
        assert puppet("cuda.resolve('cuGreenCtxCreate')") is None


@pytest.mark.parametrize(
    ("base", "version", "flags", "expected"),
    [
        ("cuGetProcAddress", 11030, 0, "cuGetProcAddress"),
        ("cuGetProcAddress", 12000, 0, "cuGetProcAddress_v2"),
        ("cuMemAlloc", 2000, 0, "cuMemAlloc"),
        ("cuMemAlloc", 13000, 2, "cuMemAlloc_v2"),
        ("cuCtxCreate", 11030, 0, "cuCtxCreate_v2"),
        ("cuCtxCreate", 12040, 0, "cuCtxCreate_v3"),
        ("cuCtxCreate", 12050, 0, "cuCtxCreate_v4"),
        ("cuCtxSynchronize", 12090, 0, "cuCtxSynchronize"),
        ("cuCtxSynchronize", 13000, 0, "cuCtxSynchronize_v2"),
        ("cuLaunchKernel", 7000, 1, "cuLaunchKernel"),
        ("cuLaunchKernel", 7000, 2, "cuLaunchKernel_ptsz"),
        ("cuLaunchKernelEx", 11060, 2, "cuLaunchKernelEx_ptsz"),
        ("cuStreamBeginCapture", 10010, 2, "cuStreamBeginCapture_v2_ptsz"),
    ],
)
def test_fault_3_both_resolvers_give_the_variant_that_was_asked_for(rig, base, version, flags, expected):
    puppet = rig.puppet(rig.share())
    arguments = f"b'{base}', byref(p := c_void_p()), {version}, c_uint64({flags})"
    old = f"cuda.library.cuGetProcAddress({arguments}) or p.value"

    assert puppet(f"cuda.resolve({base!r}, {version}, {flags}), {old}") == [puppet(export(expected))] * 2


def test_fault_4_all_else_passes_through_the_resolver_with_no_call_of_the_shims_own(rig):
    puppet = rig.puppet(rig.share(compute=300), started=False)
    puppet("kept.update(driver=sys.modules['cuda_driver'].Driver())")
    table = "ctypes.cast(kept['driver'].library.cuGetExportTable, c_void_p).value"

    assert puppet(f"kept['driver'].resolve('cuGetExportTable', 12080) == {table}")
    assert (
        puppet("kept['driver'].resolve('cuNoSuchThing'), kept['driver'].resolve('cuMemAlloc', 99000)")
        == [None] * 2
    )
    assert puppet("kept['driver'].status('cuMemAlloc', byref(c_uint64()), 1), threads()") == [3, 1]
    assert rig.gpus.calls("cuInit") == 0


def test_a_resolvers_private_address_is_recognised_and_an_unknown_variant_is_left_alone(rig, client):
    script = f"""
        import os
        from ctypes import *
        os.dup2(1, 2)
        for version in (13000, 14000):
            found = c_void_p()
            CDLL("libcuda.so.1").cuGetProcAddress(b"cuMemAlloc", byref(found), version, c_long(0))
            print(CFUNCTYPE(c_int, c_void_p, c_size_t)(found.value)(byref(c_long()), {512 * MIB}), flush=True)
    """

    known, warning, unknown = output_of(
        PYTHON, "-c", textwrap.dedent(script), env=environment(rig.share(), client.parent)
    ).splitlines()

    assert (known, unknown) == ("2", "42")
    assert "a newer cuMemAlloc than Stoker knows" in warning


def test_the_real_cuda_runtime_asks_the_shim_and_gets_its_hook_for_each_call_that_it_has(rig, client, capfd):
    runtime = next(torch_python().parents[1].glob("lib/*/site-packages/nvidia/*/lib/libcudart.so.*"))
    script = f"from ctypes import *; CDLL({str(runtime)!r}).cudaGetDeviceCount(byref(c_int()))"
    env = environment(rig.share(), client.parent)
    started = subprocess.run([PYTHON, "-c", script], env=env, capture_output=True, text=True, check=True)
    asked = [line.split(",") for line in started.stdout.splitlines()]
    hooked = set(re.findall(r" (cu[^\W_]+)\S*$", output_of("nm", "--dynamic", "--defined-only", SHIM), re.M))
    questions = sorted(
        {(name, int(version), int(flags)) for name, version, flags, _ in asked if name in hooked}
    )

    assert {caller for *_, caller in asked} == {str(SHIM)}
    assert {"cuMemAlloc", "cuLaunchKernel", "cuGraphLaunch"} <= {name for name, *_ in questions}
    with_shim = rig.puppet(rig.share())
    assert with_shim(f"[each for each in {questions} if file_of(cuda.resolve(*each)) != {str(SHIM)!r}]") == []
    assert capfd.readouterr().err == ""


def test_a_first_call_does_not_wait_for_a_thread_that_is_loading_a_library(rig):
    puppet, library = rig.puppet(rig.share()), rig.folder / "slow.so"
    os.mkfifo(library)
    puppet(f"load_in_background({str(library)!r})")

    def open_once_the_loader_has():
        with contextlib.suppress(OSError):
            return os.fdopen(os.open(library, os.O_WRONLY | os.O_NONBLOCK), "wb")

    # The loader has its lock from before it opens the file until it has read it.
    with wait_for(open_once_the_loader_has, "the load to start"):
        assert puppet("allocate('stream_ordered', 60) or used_mib()") == CONTEXT_MIB + 60
