"""Includes point only up the layout in docs/architecture.md, and the deciding core does no I/O."""

import re
from pathlib import Path

import pytest

SRC = Path(__file__).resolve().parents[1] / "src"

# A folder may include itself and those before it.
LAYOUT = [
    "base",
    *(f"core/{name}" for name in ("model", "sched", "scale", "route", "control")),
    "protocol",
    *(f"platform/{name}" for name in ("os", "http", "store", "blob", "image", "sandbox", "gpu")),
    *(f"roles/{name}" for name in ("server", "gateway", "agent", "keeper", "sim")),
    "cli",
]
ACTING_HEADERS = re.compile(
    r"boost/(asio|beast).*|spdlog/.*|fmt/os\.h|(sys|linux|net|netinet|arpa)/.*|(unistd|fcntl|poll|pthread)\.h"
    r"|thread|mutex|shared_mutex|condition_variable|future|atomic|filesystem|fstream|iostream|print|cstdio|ctime"
)
ACTING_CALLS = re.compile(r"_clock::now|\brandom_device\b|\b(?:rand|getenv|printf|fmt::print(?:ln)?)\(")
# They cost seconds in every file that sees them.
HEAVY_HEADERS = re.compile(r"boost/(asio|beast|json).*|yaml-cpp/.*|CLI/.*")


def folder_of(path):
    return next((folder for folder in LAYOUT if path.startswith(f"{folder}/")), None)


def includes(text, opening):
    return re.findall(rf'^\s*#\s*include\s*{opening}([^">]+)', text, re.MULTILINE)


def layering_faults(files):
    for path, text in files.items():
        own = folder_of(path)
        if own is None:
            yield f"{path} is in no folder of the layout"
            continue
        for header in includes(text, '"'):
            other = folder_of(header)
            if other is None or ".." in header:
                yield f"{path} must name {header} by its path below src"
            elif LAYOUT.index(other) > LAYOUT.index(own):
                yield f"{path} includes {header}, which is below it"
            elif other != own and other.startswith("roles/") and own.startswith("roles/"):
                yield f"{path} includes {header}, of another role"


def purity_faults(files):
    for path, text in files.items():
        if path.startswith("core/") and not path.endswith("_test.cpp"):
            headers = filter(ACTING_HEADERS.fullmatch, includes(text, "<"))
            yield from (f"{path} uses {name}" for name in [*headers, *ACTING_CALLS.findall(text)])


def heavy_header_faults(files):
    def heavy_headers_behind(path, seen):
        if path in seen or path not in files:
            return []
        seen.add(path)
        found = list(filter(HEAVY_HEADERS.fullmatch, includes(files[path], "<")))
        return found + [
            name for own in includes(files[path], '"') for name in heavy_headers_behind(own, seen)
        ]

    shared = {
        h for path, text in files.items() for h in includes(text, '"') if folder_of(h) != folder_of(path)
    }
    for header in sorted(shared):
        for name in heavy_headers_behind(header, set()):
            yield f"{header} brings {name} into other folders"


@pytest.fixture(scope="module")
def sources():
    files = {str(p.relative_to(SRC)): p.read_text() for p in SRC.rglob("*") if p.suffix in (".h", ".cpp")}
    assert "base/result.h" in files
    return files


def test_includes_point_only_up_the_layout_and_no_role_includes_another(sources):
    assert list(layering_faults(sources)) == []


def test_core_does_no_io_and_reads_no_clock(sources):
    assert list(purity_faults(sources)) == []


def test_heavy_libraries_stay_inside_their_folders(sources):
    assert list(heavy_header_faults(sources)) == []


@pytest.mark.parametrize(
    ("check", "files"),
    [
        (layering_faults, {"core/model/a.h": '#include "core/sched/b.h"'}),
        (layering_faults, {"roles/agent/a.cpp": '#include "roles/server/b.h"'}),
        (layering_faults, {"base/a.h": '#include "base/../cli/b.h"'}),
        (layering_faults, {"util/a.h": ""}),
        (purity_faults, {"core/sched/a.cpp": "#include <fstream>"}),
        (purity_faults, {"core/sched/a.cpp": "auto t = std::chrono::steady_clock::now();"}),
        (heavy_header_faults, {"cli/a.cpp": '#include "base/b.h"', "base/b.h": "#include <boost/asio.hpp>"}),
    ],
)
def test_the_checks_catch_a_breach(check, files):
    assert len(list(check(files))) == 1
