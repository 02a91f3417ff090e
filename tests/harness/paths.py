"""Where the checkout, the build and the fetched test assets are."""

import os
from pathlib import Path

REPO = Path(__file__).resolve().parents[2]
BUILD = REPO / "build"
EXECUTABLE = BUILD / "stoker"
EXAMPLES = REPO / "examples"
PYTHON = "/usr/bin/python3"


def _asset(variable: str) -> Path:
    value = os.environ.get(variable)
    if not value or not os.path.exists(value):
        raise RuntimeError(f"{variable} does not name a fetched asset; run this through make, which sets it")
    return Path(value)


def wheels() -> Path:
    return _asset("STOKER_TEST_WHEELS")


def torch_python() -> Path:
    return _asset("STOKER_TEST_TORCH_PYTHON")


def hf_home() -> Path:
    return _asset("STOKER_TEST_HF_HOME")
