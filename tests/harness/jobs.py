"""One tenant's jobs, by the command line and the API."""

import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness.instance import Tenant, checked
from harness.paths import EXECUTABLE
from harness.waiting import wait_for, wait_until_equal

ENDED = ("succeeded", "failed", "cancelled")
# A shell script's end: it runs until `Jobs.release`, or until it is stopped.
HOLD = "trap 'exit 0' USR1; echo holding; sleep 3600 & wait"


def job_file(*specs: dict[str, Any]) -> Path:
    """A spec file, alone in its folder. A spec is a job unless it has another kind."""
    path = Path(tempfile.mkdtemp(), "jobs.yaml")
    path.write_text("\n---\n".join(json.dumps({"kind": "Job", **spec}) for spec in specs))
    return path


class Jobs:
    def __init__(self, tenant: Tenant) -> None:
        self.tenant = tenant

    def submit(self, name: str, command: str | list[str] = HOLD, **fields: Any) -> Any:
        file = job_file({"name": name, "command": command, **fields})
        (job,) = json.loads(self.tenant.cli("submit", file, "--json").stdout)
        return job

    def start(self, name: str, command: str | list[str] = HOLD, **fields: Any) -> Any:
        """Submits a job, and returns once each of its workers has reached HOLD."""
        self.submit(name, command, **fields)
        self.wait_for_output(name, "holding", times=fields.get("workers", 1))
        return self.get(name)

    def get(self, job: str) -> Any:
        return checked(self.tenant.api("GET", f"/v1/jobs/{job}")).json()

    def state(self, job: str) -> str:
        return str(self.get(job)["state"])

    def all(self) -> Any:
        return checked(self.tenant.api("GET", "/v1/jobs")).json()

    def wait_for_state(self, job: str, state: str) -> Any:
        wait_until_equal(lambda: self.state(job), state)
        return self.get(job)

    def output(self, job: str) -> list[str]:
        """What its workers wrote, in all of its runs."""
        lines = json.loads(self.tenant.cli("logs", job, "--json").stdout)
        return [line["text"] for line in lines if line["stream"] != "stoker"]

    def wait_for_output(self, job: str, line: str, times: int = 1) -> None:
        wait_for(lambda: self.output(job).count(line) >= times, f"{times} of {line!r} from {job}")

    def pids(self, job: str) -> list[int]:
        """Of its latest run's workers, by rank, once all have started."""

        def started() -> list[int] | None:
            pids = [worker["pid"] for run in self.get(job)["runs"][-1:] for worker in run["workers"]]
            return pids if all(pids) else None

        return wait_for(started, f"the workers of {job} to start")

    def release(self, job: str) -> None:
        """Lets its workers leave HOLD, and succeed."""
        for pid in self.pids(job):
            os.kill(pid, signal.SIGUSR1)

    def cancel_all(self) -> None:
        for job in self.all():
            if self.state(job["id"]) not in ENDED:
                checked(self.tenant.api("POST", f"/v1/jobs/{job['id']}/cancel"))

    @contextmanager
    def command(self, *arguments: str | Path) -> Iterator[subprocess.Popen[str]]:
        """A `stoker` command that runs beside the test, with its output in pipes."""
        with subprocess.Popen(
            [EXECUTABLE, *arguments],
            env=self.tenant.cli_environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                yield process
            finally:
                process.kill()
