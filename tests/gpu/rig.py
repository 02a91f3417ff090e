"""What the checks share: the chosen GPU, the bundle's programs, workers, and one deadline."""

from __future__ import annotations

import contextlib
import json
import os
import select
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

CHECKS = Path(__file__).resolve().parent
BUNDLE = CHECKS.parent
MIB = 1 << 20
STEP_LIMIT_S = 120
KILL_LIMIT_S = 10
SHOWN_OUTPUT = 1500

Figures = dict[str, Any]


class Failed(Exception):
    outcome = "failed"


class Missed(Exception):
    """It worked, but a measured figure is outside its target."""

    outcome = "missed"


class NotRun(Exception):
    outcome = "not run"


def expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise Failed(otherwise)


def _version(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(".")))


def write_script(path: Path, text: str) -> None:
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@dataclass
class Rig:
    folder: Path
    workload: str
    seconds: float  # of each measurement
    deadline: float
    wanted_gpu: int | None
    other_gpu: int | None
    inventory: dict[str, Any] = field(default_factory=dict)
    chosen: dict[str, Any] | None = None
    no_workload: str | None = None  # why it cannot run here
    cleanups: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)  # of the check in progress

    @property
    def gpu(self) -> dict[str, Any]:
        if self.chosen is None:
            raise NotRun("discovery found no GPU to use")
        return self.chosen

    @property
    def cap(self) -> int:
        return min(4096 * MIB, int(self.gpu["memory"]) // 4 // (64 * MIB) * 64 * MIB)

    @property
    def model_bytes(self) -> int:
        return self.cap // 4

    @property
    def stoker(self) -> Path:
        return self.folder / "bin/stoker"

    def limit_s(self) -> float:
        return max(min(STEP_LIMIT_S, self.deadline - time.monotonic()), 0.001)

    def wait_for(self, is_so: Callable[[], object], what: str) -> None:
        end = time.monotonic() + self.limit_s()
        while not is_so():
            expect(time.monotonic() < end, f"gave up waiting for {what}")
            time.sleep(0.02)

    def install_programs(self) -> None:
        """A library that needs a newer glibc than this machine's is left out, for the machine's own."""
        lib, programs = self.folder / "lib", self.folder / "bin"
        lib.mkdir()
        programs.mkdir()
        glibc = _version((os.confstr("CS_GNU_LIBC_VERSION") or "glibc 0").split()[1])
        for name, needed in json.loads((BUNDLE / "manifest.json").read_text())["glibc"].items():
            if (BUNDLE / "lib" / name).exists() and _version(needed) <= glibc:
                (lib / name).symlink_to(BUNDLE / "lib" / name)
        # Stoker looks beside itself first for the programs that it runs.
        shutil.copy(BUNDLE / "bin/stoker", programs)
        for name in ("crun", "nft"):
            real = shlex.quote(str(BUNDLE / "bin" / name))
            write_script(programs / name, f'LD_LIBRARY_PATH={shlex.quote(str(lib))} exec {real} "$@"')
        own_path = shlex.quote(os.environ.get("LD_LIBRARY_PATH", ""))
        write_script(
            programs / "python3", f'LD_LIBRARY_PATH={own_path} exec {shlex.quote(sys.executable)} "$@"'
        )

    def stoker_environment(self) -> dict[str, str]:
        folders = filter(None, [str(self.folder / "lib"), os.environ.get("LD_LIBRARY_PATH")])
        kept = {
            name: value for name, value in os.environ.items() if not name.startswith(("STOKER_", "CUDA_"))
        }
        # With another home, it leaves the user's saved login alone.
        home = {
            "HOME": str(self.folder),
            "XDG_CONFIG_HOME": str(self.folder),
            "SUDO_USER": "",
            "SUDO_UID": "",
        }
        return {**kept, **home, "LD_LIBRARY_PATH": ":".join(folders)}

    def run_stoker(self, *arguments: object, env: Mapping[str, str] | None = None, check: bool = True) -> str:
        command = [str(each) for each in (self.stoker, *arguments)]
        environment = {**self.stoker_environment(), **(env or {})}
        result = subprocess.run(
            command, capture_output=True, text=True, env=environment, timeout=self.limit_s()
        )
        said = (result.stdout + result.stderr).strip()[-SHOWN_OUTPUT:]
        expect(result.returncode == 0 or not check, f"`stoker {shlex.join(command[1:])}` failed: {said}")
        return result.stdout

    def ask_helper(self, *arguments: str) -> Any:
        return json.loads(self.run_stoker("gpu-helper", *arguments))

    def share(self, memory: int, thousandths: int = 0) -> dict[str, str]:
        """The variables that put a process under the shim, with caps of its own."""
        folder, turns = Path(tempfile.mkdtemp(dir=self.folder)), self.folder / "turns"
        turns.touch()
        (folder / "limits").write_text(f"* {memory} {thousandths} {turns}\n")
        return {"LD_PRELOAD": str(BUNDLE / "shim/libstoker-share.so"), "STOKER_SHARE": str(folder)}

    def require_workload(self) -> None:
        if self.no_workload:
            raise NotRun(self.no_workload)

    def worker(self, env: Mapping[str, str] | None = None, allocator: str = "plain") -> Worker:
        """It ends with the check."""
        self.require_workload()
        return self.cleanups.enter_context(self._running(self.workload, allocator, env))

    def probe(self, name: str, *arguments: object, env: Mapping[str, str] | None = None) -> Any:
        with self._running("probes", "plain", env) as worker:
            return worker.ask(name, *arguments)

    def used_memory(self) -> int:
        return int(self.probe("nvml_memory", self.gpu["uuid"])["used"])

    @contextlib.contextmanager
    def _running(self, kind: str, allocator: str, env: Mapping[str, str] | None) -> Iterator[Worker]:
        worker = Worker(self, kind, allocator, {"CUDA_VISIBLE_DEVICES": self.gpu["uuid"], **(env or {})})
        try:
            yield worker
        finally:
            worker.end()


class Worker:
    def __init__(self, rig: Rig, kind: str, allocator: str, env: Mapping[str, str]) -> None:
        self._rig = rig
        self._log = Path(tempfile.mkdtemp(dir=rig.folder), "log")
        command = [sys.executable, "-B", str(CHECKS / "gpu_worker.py"), kind, allocator]
        with self._log.open("w") as log:
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=log, env={**os.environ, **env}, bufsize=0
            )
        self.pid = self._process.pid

    def send(self, name: str, *arguments: object) -> None:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps([name, *arguments]).encode() + b"\n")

    def receive(self) -> Any:
        assert self._process.stdout
        is_ready = select.select([self._process.stdout], [], [], self._rig.limit_s())[0]
        line = self._process.stdout.readline() if is_ready else b""
        if not line:
            said = self._log.read_text(errors="replace").strip()[-SHOWN_OUTPUT:]
            raise Failed(f"the workload {'ended' if is_ready else 'did not answer in time'}: {said}")
        return json.loads(line)

    def ask(self, name: str, *arguments: object) -> Any:
        self.send(name, *arguments)
        return self.receive()

    def end(self) -> None:
        self._process.kill()
        self._process.wait(KILL_LIMIT_S)
