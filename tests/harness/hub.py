"""A stand-in for the Hugging Face hub, which serves the models in a local Hugging Face cache."""

import json
import re
from pathlib import Path
from urllib.parse import parse_qs

from harness.loopback import LoopbackServer, Reply

REPOSITORY = r"(?P<repository>[\w-]+/[\w.-]+)"
FILE_ROUTE = re.compile(rf"/{REPOSITORY}/resolve/[^/]+/(?P<path>.+)")
TREE_ROUTE = re.compile(rf"/api/models/{REPOSITORY}/tree/[^/]+/?(?P<path>.*)")
INFO_ROUTE = re.compile(rf"/api/models/{REPOSITORY}(/revision/[^/]+)?")


class ModelHub(LoopbackServer):
    def __init__(self, hf_home: Path) -> None:
        self._cache = hf_home / "hub"
        super().__init__()

    def answer(self, path: str, query: str) -> Reply:
        route = FILE_ROUTE.fullmatch(path) or TREE_ROUTE.fullmatch(path) or INFO_ROUTE.fullmatch(path)
        if not route:
            return Reply(status=404)
        model = self._cache / f"models--{route['repository'].replace('/', '--')}"
        if not model.is_dir():
            return Reply(status=404, headers={"X-Error-Code": "RepoNotFound"})
        commit = (model / "refs/main").read_text()
        snapshot = model / "snapshots" / commit
        files = {str(file.relative_to(snapshot)): file for file in snapshot.rglob("*") if file.is_file()}
        missing = Reply(status=404, headers={"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})

        if route.re is INFO_ROUTE:
            siblings = [{"rfilename": name} for name in files]
            return _json({"id": route["repository"], "sha": commit, "siblings": siblings})
        if route.re is TREE_ROUTE:
            is_recursive = parse_qs(query.lower()).get("recursive") == ["true"]
            folder = Path(route["path"])
            listing = [
                {"type": "file", "path": name, "size": file.stat().st_size, "oid": _etag(file)}
                for name, file in files.items()
                if Path(name).parent == folder or (is_recursive and Path(name).is_relative_to(folder))
            ]
            return _json(listing) if listing else missing
        if file := files.get(route["path"]):
            return Reply(file, {"ETag": f'"{_etag(file)}"', "X-Repo-Commit": commit})
        return missing


def _etag(file: Path) -> str:
    """The cache names each blob by the tag that the real hub gave it."""
    return file.resolve().name


def _json(value: object) -> Reply:
    return Reply(json.dumps(value).encode(), {"Content-Type": "application/json"})
