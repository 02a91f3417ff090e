"""What the shim adds to a call, over a driver that does nothing, and how a fake GPU's time is divided."""

import statistics
import subprocess
import tempfile
from pathlib import Path

from harness.fake_gpus import CUDA_MODULE, FakeGpus
from harness.gpu_time import measure_percent
from harness.paths import BUILD, PYTHON, REPO

PROGRAMS = REPO / "tests/shim/programs"
ROUNDS = 5
WINDOW_S = 10
SPINNER = "from cuda_driver import Cuda\ncuda = Cuda()\nwhile True: cuda.spin(2_000_000)"


def capped(folder: Path, compute: int) -> dict[str, str]:
    share = Path(tempfile.mkdtemp(dir=folder))
    (folder / "turns").touch()
    (share / "limits").write_text(f"* {1 << 28} {compute} {folder}/turns\n")
    return {"LD_PRELOAD": str(BUILD / "shim/libstoker-share.so"), "STOKER_SHARE": str(share)}


def print_costs(folder: Path) -> None:
    driver, client = folder / "libcuda.so.1", folder / "client"
    flags = ["-O2", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1"]
    subprocess.run(["gcc", *flags, PROGRAMS / "hollow_driver.c", "-o", driver], check=True)
    subprocess.run(["gcc", "-O2", PROGRAMS / "client.c", driver, "-o", client], check=True)
    print("| CPU time | A launch | An allocation and its free |\n|---|---|---|")
    for name, env in (
        ("No shim", {}),
        ("Memory capped", capped(folder, 0)),
        ("Compute too", capped(folder, 500)),
    ):
        env = {**env, "LD_LIBRARY_PATH": str(folder)}
        medians = [
            statistics.median(int(subprocess.check_output([client, task], env=env)) for _ in range(ROUNDS))
            for task in ("time-launches", "time-allocations")
        ]
        print(f"| {name} | {medians[0]} ns | {medians[1]} ns |")


def print_division(folder: Path, percents: list[int]) -> None:
    with FakeGpus() as gpus:
        env = {**gpus.env, "PYTHONPATH": str(CUDA_MODULE.parent)}
        command = [PYTHON, "-B", "-c", SPINNER]
        spinners = [subprocess.Popen(command, env=env | capped(folder, 10 * part)) for part in percents]
        try:
            pids = [spinner.pid for spinner in spinners]
            measure_percent(gpus, pids)  # while they start, and spend their savings
            print(f"Simulated: shares of {percents} percent got {measure_percent(gpus, pids, WINDOW_S)}")
        finally:
            for spinner in spinners:
                spinner.kill()
                spinner.wait()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        print_costs(Path(folder))
        for percents in ([30], [70], [30, 70], [10, 20, 70]):
            print_division(Path(folder), percents)


if __name__ == "__main__":
    main()
