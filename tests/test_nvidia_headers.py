"""Whatever the project declares of NVIDIA's API agrees with NVIDIA's headers. The fakes include those."""

import re
import runpy

import pytest

from harness import nvidia_headers
from harness.paths import REPO

SOURCES = sorted(path for folder in ("src", "shim") for path in (REPO / folder).rglob("*.[hc]*"))
HEADERS = [
    path for path in SOURCES if path.match("*_api.h") and re.search(r"\b(cu|nvml)[A-Z]", path.read_text())
]

RIGHT = """
#include <cstddef>
namespace sample {
enum class Status : int {
  OutOfMemory = 2,  // = CUDA_ERROR_OUT_OF_MEMORY
};
struct Memory {  // = nvmlMemory_v2_t
  unsigned version;
  unsigned long long total;
  unsigned long long reserved;
  unsigned long long free;
  unsigned long long used;
};
constexpr unsigned kVersion = sizeof(Memory) | 2U << 24;  // = nvmlMemory_v2
constexpr int kRetries = 3;  // = ours
using Init = Status(unsigned);  // = PFN_cuInit_v2000
extern "C" Status cuMemAlloc_v2(unsigned long long* address, std::size_t size);
}
"""


def base_name(export):
    return re.sub(r"(_v\d)?(_pt..)?$", "", export)


@pytest.mark.parametrize("header", HEADERS, ids=lambda header: header.name)
def test_declarations_agree_with_nvidias(header):
    assert nvidia_headers.declarations(header)
    assert nvidia_headers.faults(header) == []


def test_no_function_is_used_without_a_checked_declaration():
    declared = {each.name for header in HEADERS for each in nvidia_headers.declarations(header)}
    assert "nvmlInit_v2" in declared
    unchecked = nvidia_headers.nvidia_functions() - declared - set(map(base_name, declared))

    for source in (path for path in SOURCES if not path.stem.endswith("_test")):
        code = re.sub(r'//.*|"[^"\n]* [^"\n]*"', "", source.read_text())
        assert unchecked.isdisjoint(re.findall(r"\w+", code)), f"declare it in an *_api.h, for {source}"


def test_the_fakes_statuses_are_nvidias():
    statuses = runpy.run_path(str(REPO / "tests/fakes/fake_driver/status.py"))
    named = {
        f"{kind.upper()}_ERROR_{each.name}": each.value
        for kind in ("Cuda", "Nvml")
        for each in statuses[kind]
    }

    assert nvidia_headers.failed([(name, f"{name} == {value}") for name, value in named.items()]) == []


@pytest.mark.parametrize(
    ("right", "wrong", "blamed"),
    [
        ("", "", set()),
        ("= 2,", "= 3,", {"OutOfMemory"}),
        ("// = ours", "", {"kRetries"}),
        ("unsigned version", "unsigned long version", {"Memory::version"}),
        (
            "free;\n  unsigned long long used",
            "used;\n  unsigned long long free",
            {"Memory::free", "Memory::used"},
        ),
        ("  unsigned long long used;", "", {"Memory", "kVersion"}),
        ("Status(unsigned)", "Status()", {"Init"}),
        ("cuMemAlloc_v2", "cuMemAlloc", {"cuMemAlloc"}),
        ("cuMemAlloc_v2", "cuMemAlloc_v9", {"cuMemAlloc_v9"}),
        ("unsigned long long* address", "unsigned* address", {"cuMemAlloc_v2"}),
    ],
)
def test_a_wrong_declaration_is_caught(tmp_path, right, wrong, blamed):
    header = tmp_path / "sample_api.h"
    header.write_text(RIGHT.replace(right, wrong))

    assert {fault.split(": ")[0] for fault in nvidia_headers.faults(header)} == blamed
