"""A package index (PEP 503, with PEP 658 metadata) that serves a folder of wheels."""

import re
import ssl
import zipfile
from pathlib import Path

from harness.loopback import LoopbackServer, Reply


class PackageIndex(LoopbackServer):
    def __init__(self, folder: Path, tls: ssl.SSLContext | None = None) -> None:
        self._folder = folder
        super().__init__(tls)
        self.index_url = f"{self.url}/simple"

    def answer(self, path: str, query: str) -> Reply:
        wheels = {wheel.name: wheel for wheel in self._folder.glob("*.whl")}
        section, _, name = path.strip("/").partition("/")
        if section == "simple":
            links = [
                f'<a href="/files/{file}" data-core-metadata="true">{file}</a>'
                for file in wheels
                if _normalized(file.partition("-")[0]) == _normalized(name)
            ]
            if links:
                return Reply("\n".join(["<!DOCTYPE html>", *links]).encode(), {"Content-Type": "text/html"})
        elif name in wheels:
            return Reply(wheels[name])
        elif name.removesuffix(".metadata") in wheels:
            return Reply(_metadata(wheels[name.removesuffix(".metadata")]))
        return Reply(status=404)


def write_wheel(folder: Path, package: str, modules: dict[str, str]) -> Path:
    """Makes version 1.0 of a package from the text of each of its files."""
    info = f"{package}-1.0.dist-info"
    files = {
        **modules,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nGenerator: tests\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in [*files, f"{info}/RECORD"])
    wheel = folder / f"{package}-1.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return wheel


def _normalized(project: str) -> str:
    return re.sub(r"[-_.]+", "-", project).lower()


def _metadata(wheel: Path) -> bytes:
    with zipfile.ZipFile(wheel) as archive:
        return archive.read(next(n for n in archive.namelist() if re.fullmatch(r"[^/]+-info/METADATA", n)))
