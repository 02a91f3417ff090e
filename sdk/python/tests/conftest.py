import contextlib
import subprocess
from pathlib import Path

import pytest
from keeper import Sandbox


@pytest.fixture
def sandbox(tmp_path):
    """Makes a sandbox whose endpoint is `handler` in app.py. Its processes end with the test."""
    with contextlib.ExitStack() as stack:

        def make(source, *, files=None, entry="app:handler", **options):
            files = {"app.py": source, **(files or {})}
            return stack.enter_context(Sandbox(tmp_path, entry, files=files, **options))

        yield make


@pytest.fixture(scope="session")
def fake_driver(tmp_path_factory):
    """The variables that put fake NVIDIA libraries ahead of any real ones."""
    folder = tmp_path_factory.mktemp("driver")
    source = Path(__file__).with_name("fake_nvidia.c")
    for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
        flags = ["-shared", "-fPIC", f"-Wl,-soname,{name},-Bsymbolic"]
        subprocess.run(["cc", *flags, "-o", folder / name, source], check=True)
    return {"LD_LIBRARY_PATH": str(folder)}
