"""A machine with fake NVIDIA GPUs, on which production code runs unchanged. See tests/fakes."""

import contextlib
import json
import re
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from harness.instance import Instance, Launcher
from harness.paths import BUILD, PYTHON, REPO

CUDA_MODULE = REPO / "tests/gpu/cuda_driver.py"
BUILT = BUILD / "fake-driver"
LOCAL_USE_MAJORS = [*range(60, 64), *range(120, 128)]
ORDINARY_NODES = "null zero full random urandom tty ptmx fd"


class FakeGpus:
    """Takes the fields of Description in fake_driver/machine.py, and has the methods of its Controls.

    With `real_nodes`, which needs a mount namespace of the run's own, /dev has nodes with no driver behind
    them. Opening one fails with ENXIO if the device cgroup lets the open through, and with EPERM if not.
    """

    def __init__(self, real_nodes: bool = False, **description: Any) -> None:
        assert (BUILT / "libcuda.so.1").exists(), "the fake driver is not built; run `make build-tests`"
        self._lock = threading.Lock()
        with contextlib.ExitStack() as self._cleanups:
            self.folder = Path(tempfile.mkdtemp(prefix="fake-gpus-"))
            self._cleanups.callback(shutil.rmtree, self.folder)
            self.folder.chmod(0o755)
            self.lib, self.mig_minors = self.folder / "lib", self.folder / "mig-minors"
            self.dev = Path("/dev") if real_nodes else self.folder / "dev"
            self.env = {"LD_LIBRARY_PATH": str(self.lib)}
            if real_nodes:
                self.majors = description["majors"] = _unused_majors()
                self._cover_dev()
            command = [
                PYTHON,
                "-BS",
                "-m",
                "fake_driver",
                str(BUILT),
                str(self.folder),
                _written(description),
            ]
            pipe = subprocess.PIPE
            daemon = subprocess.Popen(command, cwd=REPO / "tests/fakes", stdin=pipe, stdout=pipe, text=True)
            self._daemon = self._cleanups.enter_context(daemon)
            self._answer()
            if real_nodes:
                self._cover_proc()
            self._cleanups = self._cleanups.pop_all()

    def __enter__(self) -> "FakeGpus":
        return self

    def __exit__(self, *_: object) -> None:
        self._daemon.kill()
        self._cleanups.close()

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)

        def control(*arguments: Any, **named: Any) -> Any:
            with self._lock:
                print(f"{name}({_written(named, *arguments)})", file=self._daemon.stdin, flush=True)
                return self._answer()

        return control

    def _answer(self) -> Any:
        assert self._daemon.stdout
        line = self._daemon.stdout.readline()
        assert line and not line.startswith("error"), line or "the fake driver has ended"
        return json.loads(line)

    def _mount(self, target: Path | str, *arguments: Path | str) -> None:
        subprocess.run(["mount", "--no-mtab", *arguments, target], check=True)
        self._cleanups.callback(subprocess.run, ["umount", "--lazy", target], check=True)

    def _cover_dev(self) -> None:
        draft = self.folder / "dev"
        draft.mkdir()
        script = f"""
            mount -t tmpfs -o mode=755 dev {draft}
            cd /dev
            cp -a {ORDINARY_NODES} {draft}
            for name in pts shm; do mkdir {draft}/$name; mount --bind $name {draft}/$name; done
        """
        subprocess.run(["sh", "-ec", script], check=True)
        self._mount("/dev", "--move", draft)

    def _cover_proc(self) -> None:
        # A user namespace may mount a /proc only while some other one is wholly uncovered.
        (self.folder / "proc").mkdir()
        self._mount(self.folder / "proc", "--types", "proc", "proc")
        self._mount("/proc/driver", "--types", "tmpfs", "fake")
        Path("/proc/driver/nvidia-caps").mkdir()
        shutil.copy(self.mig_minors, "/proc/driver/nvidia-caps")
        ours = f"\n{self.majors[0]:3} nvidia\n{self.majors[1]:3} nvidia-caps\n\n"
        (self.folder / "devices").write_text(Path("/proc/devices").read_text().replace("\n\n", ours, 1))
        self._mount("/proc/devices", "--bind", self.folder / "devices")


class GpuLauncher:
    """Makes one fake machine and then a launcher, which would otherwise take it for Stoker's leftovers."""

    def __init__(self) -> None:
        self.cleanups = contextlib.ExitStack()
        self.launcher: Launcher | None = None

    def machine(self, **description: Any) -> FakeGpus:
        assert self.launcher is None, "a launcher has one machine"
        gpus = self.cleanups.enter_context(FakeGpus(real_nodes=True, **description))
        self.launcher = self.cleanups.enter_context(Launcher())
        return gpus

    def start(
        self, *flags: str, env: Mapping[str, str] | None = None, **description: Any
    ) -> tuple[FakeGpus, Instance]:
        gpus = self.machine(**description)
        assert self.launcher
        return gpus, self.launcher.start(*flags, env={**gpus.env, **(env or {})})


def _written(named: Mapping[str, Any], *arguments: Any) -> str:
    return ", ".join([*map(repr, arguments), *(f"{name}={value!r}" for name, value in named.items())])


def _unused_majors() -> tuple[int, int]:
    taken = {
        int(major) for major in re.findall(r"^ *(\d+) ", Path("/proc/devices").read_text(), re.MULTILINE)
    }
    first, second, *_ = (major for major in LOCAL_USE_MAJORS if major not in taken)
    return first, second
