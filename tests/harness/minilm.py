"""The MiniLM example, with its wheels and weights served on loopback."""

import json
import os
import subprocess

from harness import paths
from harness.hub import ModelHub
from harness.index import PackageIndex
from harness.instance import Launcher

APP = paths.EXAMPLES / "minilm/app.py"
MODEL = "sentence-transformers/all-MiniLM-L6-v2"
ENDPOINTS = ("minilm", "minilm-snapshot")
TEXT = "A real model answers from zero."
# The first deploy installs and byte-compiles several gigabytes.
DEPLOY_LIMIT_S = 900
# The order of a sum, and so its last bits, depends on the number of threads.
TOLERANCE = 1e-5


class MiniLM:
    """A `stoker up` on which both of the example's endpoints are deployed."""

    def __init__(self, launcher: Launcher) -> None:
        self.index = PackageIndex(paths.wheels())
        self.hub = ModelHub(paths.hf_home())
        settings = {"PIP_INDEX_URL": self.index.index_url, "HF_ENDPOINT": self.hub.url}
        self.stoker = launcher.start("--simulate-gpus", "1xA100-80GB", env=settings).admin
        self.stoker.cli("deploy", APP, "--set", "keep_warm=1h", limit_s=DEPLOY_LIMIT_S)

    def close(self) -> None:
        self.index.close()
        self.hub.close()


def direct_embedding(text: str) -> list[float]:
    """What the library gives with no Stoker involved."""
    script = (
        "import json, sys, sentence_transformers as st;"
        "print(json.dumps(st.SentenceTransformer(sys.argv[1], device='cpu').encode(sys.argv[2]).tolist()))"
    )
    result = subprocess.run(
        [paths.torch_python(), "-c", script, MODEL, text],
        env={**os.environ, "HF_HOME": str(paths.hf_home()), "HF_HUB_OFFLINE": "1"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return list(json.loads(result.stdout))


def is_same_embedding(actual: list[float], expected: list[float]) -> bool:
    return all(abs(a - b) <= TOLERANCE for a, b in zip(actual, expected, strict=True))
