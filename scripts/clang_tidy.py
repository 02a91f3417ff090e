"""Runs clang-tidy in parallel on every source file that has changed since it last passed.

A pass is recorded under a digest of the tool's version, its settings, the compile command and the
content of every file that the source includes, so a hit is as good as a run.
"""

import argparse
import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

# Unlike the compiler's own version, this one skips system headers, and so takes a third of the time.
CLANG_TIDY = "clang-tidy-22"
ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"


@dataclass(frozen=True)
class Unit:
    source: Path
    directory: Path
    command: list[str]


def read_units() -> list[Unit]:
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    units = {
        entry["file"]: Unit(Path(entry["file"]), Path(entry["directory"]), shlex.split(entry["command"]))
        for entry in entries
    }
    return [unit for unit in units.values() if not unit.source.is_relative_to(BUILD)]


def included_files(unit: Unit) -> list[Path] | None:
    """The source and all that it includes, or None if it does not preprocess."""
    output = unit.command.index("-o")
    command = [*unit.command[:output], *unit.command[output + 2 :], "-M", "-w"]
    scan = subprocess.run(command, cwd=unit.directory, capture_output=True, text=True)
    if scan.returncode != 0:
        return None
    _target, *names = shlex.split(scan.stdout.replace("\\\n", " "))
    return [unit.directory / name for name in names]


@functools.cache
def content_digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def cache_key(unit: Unit, tool_version: bytes) -> str | None:
    included = included_files(unit)
    if included is None:
        return None
    settings = [folder / ".clang-tidy" for folder in unit.source.parents]
    digest = hashlib.sha256(tool_version)
    # Without the checkout's path, a second checkout shares the first one's passes.
    digest.update(shlex.join(unit.command).replace(str(ROOT), "").encode())
    for path in [*filter(Path.exists, settings), *included]:
        digest.update(content_digest(path))
    return digest.hexdigest()


def check(unit: Unit, cache: Path, tool_version: bytes) -> bool:
    key = cache_key(unit, tool_version)
    if key and (cache / key).exists():
        return True
    result = subprocess.run(
        [CLANG_TIDY, "--quiet", "-p", BUILD, unit.source],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if result.returncode != 0:
        print(result.stdout, flush=True)
        return False
    if key:
        (cache / key).touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, required=True, help="the folder that records passes")
    parser.add_argument("paths", type=Path, nargs="*", default=[ROOT], help="files or folders to check")
    arguments = parser.parse_args()

    arguments.cache.mkdir(parents=True, exist_ok=True)
    tool_version = subprocess.check_output([CLANG_TIDY, "--version"]).splitlines()[0]
    units = [
        unit
        for unit in read_units()
        if any(unit.source.is_relative_to(path.resolve()) for path in arguments.paths)
    ]
    if not units:
        parser.error("build/compile_commands.json has no source file there; run `make build` first")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = sum(pool.map(lambda unit: check(unit, arguments.cache, tool_version), units))
    print(f"clang-tidy: {passed} of {len(units)} files pass")
    return 0 if passed == len(units) else 1


if __name__ == "__main__":
    sys.exit(main())
