"""Has the compiler compare a header's declarations of NVIDIA's API with NVIDIA's own.

A function has the name of NVIDIA's export. A struct, an enumerator, a constant or an alias of a function type
has NVIDIA's name too, or a comment that gives it: `// = NVML_SUCCESS`. `// = ours` exempts one. A struct's
fields must have the offsets and sizes of NVIDIA's, except those whose names start with "reserved".
"""

import functools
import json
import os
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.paths import REPO

CLANG = "clang-19"
INCLUDE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "stoker/nvidia/include")
COMPARISONS = REPO / "tests/fakes/same_abi.h"
# These settings declare every version of every function under the name that the driver exports.
NVIDIA = """
#define __CUDA_API_VERSION_INTERNAL
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <cuda.h>
#include <cudaTypedefs.h>
#include <nvml.h>
"""

Node = dict[str, Any]


@dataclass(frozen=True)
class Declaration:
    kind: str  # "function", "type", "struct" or "constant"
    name: str
    path: str
    theirs: str
    fields: tuple[str, ...] = ()


def _clang(source: str, *flags: str) -> subprocess.CompletedProcess[str]:
    assert (INCLUDE / "nvml.h").exists(), f"NVIDIA's headers are not in {INCLUDE}; run `make test-assets`"
    command = [CLANG, "-w", "-ferror-limit=0", "-isystem", str(INCLUDE), *flags, "-"]
    return subprocess.run(command, input=source, capture_output=True, text=True)


def _syntax_tree(source: str, *flags: str) -> Node:
    result = _clang(source, "-fsyntax-only", "-Xclang", "-ast-dump=json", *flags)
    assert result.returncode == 0, result.stderr
    tree: Node = json.JSONDecoder().raw_decode(result.stdout)[0]
    return tree


def _below(node: Node) -> Iterator[Node]:
    yield node
    for child in node.get("inner", ()):
        yield from _below(child)


def _fields(record: Node) -> tuple[str, ...]:
    members = record.get("inner", ())
    return tuple(each["name"] for each in members if each["kind"].endswith("FieldDecl") and "name" in each)


@functools.cache
def _nvidia_declarations() -> list[Node]:
    # Without their comments, they make a tree of a fraction of the size.
    return list(_syntax_tree(_clang(NVIDIA, "-xc", "-E", "-P").stdout, "-xc")["inner"])


@functools.cache
def nvidia_functions() -> frozenset[str]:
    names = (node["name"] for node in _nvidia_declarations() if node["kind"] == "FunctionDecl")
    return frozenset(name for name in names if re.match("(cu|nvml)[A-Z]", name))


def _nvidia_fields(type_name: str) -> tuple[str, ...]:
    nodes = _nvidia_declarations()
    named = [node for node in nodes if node.get("name") == type_name]
    ids = {each.get("decl", each).get("id") for node in named for each in _below(node)}
    return max((_fields(node) for node in nodes if node["id"] in ids), key=len, default=())


def _inlined(header: Path, seen: set[Path]) -> str:
    def text_of(include: re.Match[str]) -> str:
        places = (folder / include[1] for folder in (header.parent, REPO / "src", REPO))
        found = next(filter(Path.exists, places))
        return "" if found in seen else _inlined(found, seen)

    seen.add(header)
    return re.sub(r'(?m)^#include "(.*)"', text_of, header.read_text().replace("#pragma once", ""))


def _enclosed(header: Path) -> str:
    """In a namespace of its own and without C linkage, where its names do not clash with NVIDIA's."""
    text = _inlined(header, set()).replace('extern "C"', 'extern "C++"')
    includes = "".join(re.findall(r"(?m)^#include <.*>.*\n", text))
    return f"#include <cstddef>\n{includes}namespace checked {{\n{text}\n}}\n"


def _their_name(node: Node, source: bytes) -> str:
    """From the comment that ends the declaration's first line, or for a statement its last."""
    start, end = (place.get("expansionLoc", place)["offset"] for place in (node["loc"], node["range"]["end"]))
    for offset in [start] if node["kind"] == "CXXRecordDecl" else [start, end]:
        comment = re.search(rb"// = (.*)", source[offset : source.index(b"\n", offset)])
        if comment:
            return comment[1].decode()
    return str(node["name"])


def _kind(node: Node) -> str | None:
    inner = {each.get("kind") for each in _below(node)}
    if node.get("isImplicit"):
        return None
    if node["kind"] == "FunctionDecl":
        return None if "CompoundStmt" in inner else "function"
    if node["kind"] in ("TypeAliasDecl", "TypedefDecl"):
        return "type" if "FunctionProtoType" in inner else None
    if node["kind"] == "CXXRecordDecl":
        return "struct" if node.get("completeDefinition") and "name" in node else None
    return "constant" if node["kind"] in ("EnumConstantDecl", "VarDecl") else None


def _declarations(node: Node, scope: str, source: bytes) -> Iterator[Declaration]:
    path = f"{scope}::{node['name']}" if "name" in node else scope
    kind = _kind(node)
    if kind and _their_name(node, source) == "ours":
        return
    if kind:
        theirs = node["name"] if kind == "function" else _their_name(node, source)
        yield Declaration(kind, node["name"], path, theirs, _fields(node))
    if node["kind"] in ("NamespaceDecl", "LinkageSpecDecl", "EnumDecl", "CXXRecordDecl"):
        for child in node.get("inner", ()):
            if child["kind"] != "CXXMethodDecl":
                yield from _declarations(child, path, source)


@functools.cache
def declarations(header: Path) -> list[Declaration]:
    source = _enclosed(header)
    tree = _syntax_tree(source, "-xc++", "-std=c++23", "-Xclang", "-ast-dump-filter=checked")
    return list(_declarations(tree, "", source.encode()))


def _field_conditions(ours: str, each: Declaration) -> Iterator[tuple[str, str]]:
    theirs = _nvidia_fields(each.theirs)
    for field in each.fields:
        if not field.startswith("reserved"):
            # A field that has the name of one of theirs must be that one.
            namesakes = [name for name in theirs if name.lower() == field.replace("_", "").lower()]
            matches = [f"SAME_FIELD({ours}, {field}, {each.theirs}, {name})" for name in namesakes or theirs]
            yield f"{each.name}::{field}", " || ".join(matches) or "false"


def faults(header: Path) -> list[str]:
    """The compiler's complaints, each with the name of the declaration that it is about."""
    # Ours get other names first, since NVIDIA's macros may take the ones that they have.
    aliases, conditions = [], []
    for number, each in enumerate(declarations(header)):
        ours = f"ours_{number}"
        if each.kind == "constant":
            aliases.append(f"constexpr auto {ours} = {each.path};")
            conditions.append((each.name, f"AS_NUMBER({ours}) == AS_NUMBER({each.theirs})"))
            continue
        is_function = each.kind == "function"
        aliases.append(f"using {ours} = {f'decltype({each.path})' if is_function else each.path};")
        theirs = f"decltype(::{each.theirs})" if is_function else each.theirs
        if each.kind == "type":
            ours, theirs = (f"std::remove_pointer_t<{name}>" for name in (ours, theirs))
        conditions.append((each.name, f"same_abi<{ours}, {theirs}>()"))
        conditions += _field_conditions(ours, each)
    return failed(conditions, _enclosed(header) + "\n".join(aliases))


def failed(conditions: list[tuple[str, str]], preamble: str = "") -> list[str]:
    """Takes a label and a C++ expression for each, and returns a line for each that does not hold."""
    checks = "".join(f'#line 1 "{label}"\nstatic_assert({condition});\n' for label, condition in conditions)
    source = f'{preamble}\n#include "{COMPARISONS}"\n{NVIDIA}{checks}'
    result = _clang(source, "-xc++", "-std=c++23", "-fsyntax-only")
    errors = [re.sub(r":1:\d+: error", "", line) for line in result.stderr.splitlines() if "error: " in line]
    assert errors or result.returncode == 0, result.stderr
    return errors
