"""Starts the MiniLM example with podman, as favourably as a user could.

The image is already there, and holds only mount points: the container gets the node's own Python, the same
byte-compiled wheels and the same weights, all from a warm page cache. The network is podman's default bridge.
"""

import shutil
import subprocess
import tempfile
from pathlib import Path

from harness import minilm, paths

IMAGE = "localhost/bench"
CONTAINER = "bench"
CONTAINER_PORT = 8000
COMMAND_LIMIT_S = 60


class Podman:
    def __init__(self, port: int, threads: int) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="podman-"))
        self._import_image()
        venv = paths.torch_python().parents[1]
        mounts = {"/usr": "/usr", venv: venv, paths.hf_home(): "/hf", self._copy_code(): "/app"}
        # The threads are set as Stoker's sandbox and runner set them.
        settings = {
            "HF_HOME": "/hf",
            "HF_HUB_OFFLINE": "1",
            "OMP_NUM_THREADS": threads,
            "GOMP_SPINCOUNT": 1000,
        }
        self._run_arguments = [
            *("--detach", "--name", CONTAINER, "--publish", f"127.0.0.1:{port}:{CONTAINER_PORT}"),
            # Podman would raise these limits, which needs a capability that some machines withhold.
            *("--ulimit", "host"),
            *(f"--volume={source}:{target}:ro" for source, target in mounts.items()),
            *(f"--env={name}={value}" for name, value in settings.items()),
            *(IMAGE, str(paths.torch_python()), "/app/podman_app.py", str(CONTAINER_PORT)),
        ]

    def version(self) -> str:
        return self._podman("--version").strip()

    def start(self) -> None:
        self._podman("run", *self._run_arguments)

    def logs(self) -> str:
        return self._podman("logs", CONTAINER)

    def stop(self) -> None:
        self._podman("rm", "--force", "--time", "0", CONTAINER)

    def _import_image(self) -> None:
        root = self._folder / "rootfs"
        (root / "etc").mkdir(parents=True)
        (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
        shutil.copy("/etc/ld.so.cache", root / "etc")
        for name in ("usr", "root", "tmp"):
            (root / name).mkdir()
        for name in ("bin", "lib", "lib64"):
            (root / name).symlink_to(f"usr/{name}")
        # An import writes a cache to /var/lib/containers, whatever --root says.
        hidden = ("unshare", "--mount", "sh", "-c", 'mount -t tmpfs lib /var/lib && exec "$@"', "sh")
        self._podman("import", shutil.make_archive(str(root), "tar", root), IMAGE, prefix=hidden)

    def _copy_code(self) -> Path:
        code = self._folder / "app"
        shutil.copytree(paths.REPO / "sdk/python/stoker", code / "stoker")
        shutil.copy(minilm.APP, code)
        shutil.copy(Path(__file__).with_name("podman_app.py"), code)
        subprocess.run([paths.PYTHON, "-m", "compileall", "-q", code], check=True)
        return code

    def _podman(self, *arguments: str, prefix: tuple[str, ...] = ()) -> str:
        command = [
            *prefix,
            *("podman", "--root", f"{self._folder}/storage", "--runroot", f"{self._folder}/run"),
            *("--cgroup-manager", "cgroupfs", "--events-backend", "none"),
            *("--network-backend", "netavark", "--network-config-dir", f"{self._folder}/networks"),
            *arguments,
        ]
        result = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=COMMAND_LIMIT_S
        )
        if result.returncode != 0:
            raise RuntimeError(f"podman {arguments[0]} failed: {result.stdout}")
        return result.stdout
