"""Runs `stoker sim`, and finds and writes the files that it reads."""

import csv
import json
import os
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from harness.paths import EXECUTABLE

NODE_COLUMNS = ("sn", "cpu_milli", "memory_mib", "gpu", "model")
POD_COLUMNS = ("name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli", "gpu_spec")
TRACES_VARIABLE = "STOKER_TRACES"

Row = Sequence[str | int]


def simulate(*arguments: str | int | Path) -> Any:
    command = [str(EXECUTABLE), "sim", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def write_table(path: Path, columns: Row, rows: Iterable[Row]) -> Path:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([columns, *rows])
    return path


def public_trace(name: str) -> Path | None:
    """Says so if the user has not fetched it. A variable that leads nowhere is a mistake."""
    folder = os.environ.get(TRACES_VARIABLE)
    if not folder:
        print(f"Not measured on {name}: set {TRACES_VARIABLE}, as docs/simulator.md says.\n")
        return None
    path = Path(folder, name)
    if not path.is_dir():
        sys.exit(f"{TRACES_VARIABLE} is {folder}, which has no folder {name}; see docs/simulator.md")
    return path


def verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"
