"""Runs programs under the shim, outside any sandbox."""

import contextlib
import json
import os
import select
import subprocess
import tempfile
from pathlib import Path

from harness.fake_gpus import CUDA_MODULE, FakeGpus
from harness.paths import BUILD, PYTHON
from harness.waiting import WAIT_LIMIT_S

SHIM = BUILD / "shim/libstoker-share.so"
PROGRAMS = Path(__file__).parent / "programs"
MIB = 1 << 20
CONTEXT_MIB = 16  # on a GPU of 1024 MiB, by the shim's estimate and on the fake
OUT_OF_MEMORY = {"status": 2}


class Puppet:
    """A running programs/puppet.py."""

    def __init__(self, env):
        command = [PYTHON, "-BS", PROGRAMS / "puppet.py"]
        self.process = subprocess.Popen(
            command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.pid = self.process.pid

    def __call__(self, expression):
        self.send(expression)
        return self.receive()

    def send(self, expression):
        print(expression, file=self.process.stdin, flush=True)

    def receive(self):
        assert select.select([self.process.stdout], [], [], WAIT_LIMIT_S)[0], "the program hangs"
        return json.loads(self.process.stdout.readline())

    def kill(self):
        self.process.kill()
        self.process.wait()


class Rig(contextlib.ExitStack):
    """Fake GPUs, and the shares and programs on them."""

    def __init__(self, **description):
        super().__init__()
        self.gpus = self.enter_context(FakeGpus(**description))
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        for name in ("turns", "other-turns"):
            (self.folder / name).touch()

    def share(self, mib=128, compute=0, gpu="*"):
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        self.limit(folder, mib, compute, gpu)
        return folder

    def limit(self, share, mib, compute=0, gpu="*", turns="turns"):
        (share / "draft").write_text(f"{gpu} {mib * MIB} {compute} {self.folder / turns}\n")
        (share / "draft").replace(share / "limits")

    def puppet(self, share, started=True):
        puppet = Puppet({**environment(share, self.gpus.lib), "PYTHONPATH": str(CUDA_MODULE.parent)})
        self.enter_context(puppet.process)
        self.callback(puppet.kill)
        assert not started or puppet("start()") is None
        return puppet


def environment(share, *libraries):
    env = {"PATH": os.defpath, "LD_PRELOAD": str(SHIM), "LD_LIBRARY_PATH": ":".join(map(str, libraries))}
    return env | ({"STOKER_SHARE": str(share)} if share else {})


def output_of(*command, env=None):
    """Of a command that must succeed and complain of nothing."""
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=4 * WAIT_LIMIT_S)
    assert (result.returncode, result.stderr) == (0, ""), result
    return result.stdout.strip()


def build_client(folder, *compiler):
    """Puts the hollow driver and its client into the folder."""
    folder.mkdir(exist_ok=True)
    driver, client = folder / "libcuda.so.1", folder / "client"
    flags = ["-O2", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-Wl,-Bsymbolic"]
    output_of(*compiler, *flags, PROGRAMS / "hollow_driver.c", "-o", driver, "-ldl")
    output_of(*compiler, "-O2", PROGRAMS / "client.c", driver, "-o", client)
    return client
