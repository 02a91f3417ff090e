"""Packs the GPU checks, with all that they need but glibc, Python and PyTorch, into one archive."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
NAME = "stoker-gpu-checks"
LIMIT_BYTES = 50_000_000
# NVIDIA's libraries are loaded into the same process, and must find the machine's own.
PART_OF_GLIBC = re.compile(r"lib(c|m|dl|rt|pthread|resolv)\.so.*")
ENTRY = """#!/bin/sh
# PYTHON names the interpreter that has PyTorch.
exec "${PYTHON:-python3}" -B "$(dirname "$0")/checks/run_checks.py" "$@"
"""


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def installed(name: str) -> Path:
    path = shutil.which(name, path=f"{os.environ.get('PATH', '')}:/usr/sbin")
    if path is None:
        sys.exit(f"{name} is not installed; run `make gpu-bundle`, which installs it")
    return Path(path)


def libraries_of(program: Path) -> dict[str, Path]:
    found = re.findall(r"(\S+) => (/\S+)", output_of("ldd", program))
    return {name: Path(path) for name, path in found if not PART_OF_GLIBC.fullmatch(name)}


def glibc_needed_by(file: Path) -> str:
    minors = re.findall(r"GLIBC_2\.(\d+)", output_of("objdump", "--private-headers", file))
    return f"2.{max(map(int, minors), default=0)}"


def fill(folder: Path) -> None:
    for part in ("bin", "lib", "shim", "checks"):
        (folder / part).mkdir(parents=True)
    for program in (BUILD / "stoker", installed("crun"), installed("nft")):
        subprocess.run(["strip", "--strip-debug", "-o", folder / "bin" / program.name, program], check=True)
        for name, library in libraries_of(program).items():
            shutil.copy(library, folder / "lib" / name)
    shutil.copy(BUILD / "shim/libstoker-share.so", folder / "shim")
    for source in (ROOT / "tests/gpu").glob("*.py"):
        shutil.copy(source, folder / "checks")
    shutil.copy(ROOT / "docs/gpu-checks.md", folder / "README.md")
    (folder / "run").write_text(ENTRY)
    (folder / "run").chmod(0o755)
    describe = ["git", "-C", str(ROOT), "describe", "--always", "--dirty"]
    manifest = {
        "commit": subprocess.run(describe, capture_output=True, text=True).stdout.strip(),
        "glibc": {
            file.name: glibc_needed_by(file) for file in [*folder.glob("bin/*"), *folder.glob("lib/*")]
        },
    }
    (folder / "manifest.json").write_text(json.dumps(manifest, indent=1))


def for_everyone(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = "root"
    member.mode = 0o755 if member.mode & 0o100 else 0o644
    return member


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path)
    parser.add_argument("--limit", type=int, default=LIMIT_BYTES, metavar="BYTES")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        fill(Path(scratch, NAME))
        with tarfile.open(arguments.archive, "w:gz", compresslevel=3) as archive:
            archive.add(Path(scratch, NAME), NAME, filter=for_everyone)
    size = arguments.archive.stat().st_size
    if size >= arguments.limit:
        arguments.archive.unlink()
        sys.exit(f"the bundle would take {size:,} bytes, and must stay under {arguments.limit:,}")
    print(f"{arguments.archive}: {size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
