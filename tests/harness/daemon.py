"""A Stoker that runs until it is stopped, with a data folder and a log of its own."""

import os
import shutil
import signal
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.hosts import Host
from harness.paths import EXECUTABLE
from harness.waiting import WAIT_LIMIT_S, wait_for


class Daemon(ABC):
    """It may be stopped and started again."""

    def __init__(self, command: str, flags: Sequence[str], env: Mapping[str, str] | None, host: Host) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix=f"{command}-"))
        self.folder.chmod(0o755)
        self.data_dir = self.folder / "data"
        self.log = self.folder / f"{command}.log"
        self.arguments = [command, "--data-dir", str(self.data_dir), *flags]
        self.host = host
        self._env = {**os.environ, **(env or {})}
        self._process: subprocess.Popen[bytes] | None = None
        self._log_start = 0

    @abstractmethod
    def start(self) -> None:
        """Returns once it is ready."""

    def launch(self, inherit: Sequence[int] = ()) -> None:
        """Returns at once. `inherit` lists descriptors to leak into it."""
        with self.log.open("a") as log:
            self._log_start = log.tell()
            self._process = subprocess.Popen(
                self.host.command(EXECUTABLE, *self.arguments),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self._env,
                pass_fds=inherit,
                start_new_session=True,
            )

    @property
    def pid(self) -> int:
        assert self._process is not None
        return self._process.pid

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def check_running(self) -> None:
        assert self.is_running, f"stoker {self.arguments[0]} exited:\n{self.log.read_text()}"

    def wait_until_it_says(self, text: str) -> None:
        """Waits for `text` in what it has logged since it was last launched."""

        def has_said_it() -> bool:
            self.check_running()
            return text.encode() in self.log.read_bytes()[self._log_start :]

        wait_for(has_said_it, f"{text!r} in {self.log}")

    def send_signal(self, number: signal.Signals) -> None:
        assert self._process is not None
        self._process.send_signal(number)

    def wait(self) -> int:
        assert self._process is not None
        return self._process.wait(WAIT_LIMIT_S)

    def stop(self, number: signal.Signals = signal.SIGINT) -> int:
        self.send_signal(number)
        return self.wait()

    def close(self) -> None:
        """Stops it and its replicas, which takes a start first if a test left it dead."""
        try:
            if self._process is not None and not self.is_running and (self.data_dir / "node").exists():
                self.start()
            if self.is_running:
                assert self.stop() == 0, self.log.read_text()
        finally:
            if self.is_running:
                self.stop(signal.SIGKILL)
        shutil.rmtree(self.folder)

    def sandbox_folders(self) -> list[Path]:
        return list(self.data_dir.glob("node/sandboxes/*"))
