"""The bundle for real GPUs, run here on the fake driver with the workload that needs no PyTorch."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from harness.paths import PYTHON, REPO, torch_python

NOBODY = 65534
SANDBOXED = {"served_in_a_sandbox", "fork_tier", "parked_tier"}
# They have targets, which a loaded machine may miss.
TIMED = {"two_shares", "shim_overhead"}


def pack(archive, *flags):
    command = [sys.executable, REPO / "scripts/gpu_bundle.py", archive, *flags]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(scope="module")
def bundle():
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o755)
    packed = pack(folder / "bundle.tar.gz")
    assert packed.returncode == 0, packed.stderr
    subprocess.run(["tar", "-xf", "bundle.tar.gz"], cwd=folder, check=True)
    return folder / "stoker-gpu-checks"


def run_checks(bundle, gpus, *flags, python=PYTHON, **options):
    """The report's checks by name."""
    scratch = Path(tempfile.mkdtemp())
    scratch.chmod(0o777)
    command = [bundle / "run", "--workload", "driver", "--seconds", "0.3", "--scratch", scratch, *flags]
    env = {**gpus.env, "PATH": os.environ["PATH"], "PYTHON": str(python)}
    status = subprocess.run(command, cwd=scratch, env=env, **options).returncode
    checks = json.loads((scratch / "gpu-report/report.json").read_text())["checks"]
    assert status == any(check["outcome"] in ("failed", "missed") for check in checks)
    assert all(check["name"] in (scratch / "gpu-report/report.txt").read_text() for check in checks)
    assert os.listdir(scratch) == ["gpu-report"]
    return {check["name"]: check for check in checks}


def with_outcome(checks, *outcomes):
    return {name for name, check in checks.items() if check["outcome"] in outcomes}


def test_its_programs_need_only_glibc_of_the_machine(bundle):
    env = {"LD_LIBRARY_PATH": str(bundle / "lib")}

    loaded = subprocess.check_output(["/usr/bin/ldd", *(bundle / "bin").iterdir()], env=env, text=True)

    outside = {name for name, path in re.findall(r"(\S+) => (\S+)", loaded) if str(bundle) not in path}
    assert "libc.so.6" in outside <= {"libc.so.6", "libm.so.6", "libresolv.so.2"}


def test_without_root_all_but_the_sandboxes_are_checked(bundle, gpu_launcher):
    gpus = gpu_launcher.machine(gpus=2, memory_mib=512, context_mib=8, persistence=True)

    checks = run_checks(bundle, gpus, "--other-gpu", "1", user=NOBODY, group=NOBODY)

    assert with_outcome(checks, "not run", "failed") == SANDBOXED
    assert with_outcome(checks, "missed") <= TIMED
    assert checks["fork_tier"]["reason"] == "sandboxes need root"
    assert checks["scrub"]["figures"]["marker_found_without_scrub"]
    assert checks["park_and_resume"]["figures"]["restore_persistent_s"] > 0
    assert gpus.calls("nvmlDeviceSetMigMode") == 0


def test_sandboxes_are_checked_with_a_python_that_the_host_image_does_not_show(bundle, gpu_launcher):
    gpus = gpu_launcher.machine(gpus=2, memory_mib=512, context_mib=8)
    system_python = os.readlink(PYTHON)

    checks = run_checks(bundle, gpus, "--gpu", "1", "--only", *SANDBOXED, python=torch_python())

    assert with_outcome(checks, "passed") == {"discovery", *SANDBOXED}
    assert gpus.gpu_time(0) == {}
    assert os.readlink(PYTHON) == system_python


def test_pytorch_in_a_venv_is_shown_below_usr_and_its_workload_runs_on_the_cpu(bundle, tmp_path):
    workload = """
import gpu_workloads, importlib.util
assert importlib.util.find_spec("torch").origin.startswith("/usr/")
workload = gpu_workloads.TorchWorkload("expandable", device="cpu")
workload.WIDTH = 64
answers = []
for size in (1 << 16, 1 << 16, 1 << 17):
    workload.prepare(size)
    workload.start()
    answers.append(workload.predict())
assert answers[0] == answers[1] != answers[2]
assert workload.fill(100, 1000, False) == 1000
workload.release()
assert workload.rate("large", 0, 0) > 0 and workload.rate("small", 0, 0) > 0
"""
    script = f"""
import enclosure, os, pathlib
enclosure.enter(pathlib.Path({str(tmp_path)!r}))
os.execv({PYTHON!r}, ["python3", "-c", {workload!r}])
"""

    subprocess.run([torch_python(), "-c", script], cwd=bundle / "checks", check=True)


def test_without_the_shim_its_checks_fail(bundle, gpu_launcher, tmp_path):
    gpus = gpu_launcher.machine(memory_mib=512)
    broken = shutil.copytree(bundle, tmp_path / "broken", ignore=shutil.ignore_patterns("libstoker-share.so"))
    wanted = {"resolver", "memory_cap_plain"}

    assert with_outcome(run_checks(broken, gpus, "--only", *wanted), "failed") == wanted


def test_faults_fail_their_checks_and_what_is_missing_is_listed(bundle, gpu_launcher):
    gpus = gpu_launcher.machine(memory_mib=512, driver="550.54.15")
    gpus.corrupt(0)
    wanted = ["diagnostic", "two_shares", "park_and_resume"]

    checks = run_checks(bundle, gpus, "--workload", "torch", "--only", *wanted)

    assert [checks[name]["outcome"] for name in wanted] == ["failed", "not run", "not run"]
    assert "--workload driver" in checks["two_shares"]["reason"]
    assert "570" in run_checks(bundle, gpus, "--only", "park_and_resume")["park_and_resume"]["reason"]


def test_a_bundle_that_is_too_large_is_not_made(tmp_path):
    packed = pack(tmp_path / "bundle.tar.gz", "--limit", "1000000")

    assert "must stay under 1,000,000" in packed.stderr
    assert packed.returncode == 1
    assert list(tmp_path.iterdir()) == []
