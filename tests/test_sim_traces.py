"""`stoker sim pack` and `stoker sim jobs`, on small traces that are made here."""

import csv
import json
import random
import re
from xml.etree import ElementTree

import pytest

from harness.instance import run_stoker

NODE_COLUMNS = ("sn", "cpu_milli", "memory_mib", "gpu", "model")
POD_COLUMNS = ("name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli", "gpu_spec")
JOB_COLUMNS = ("submission_time", "duration", "num_gpu")


def write_table(path, columns, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([columns, *rows])
    return path


def pack(folder, nodes, pods, *flags, status=0):
    nodes_file = write_table(folder / "nodes.csv", NODE_COLUMNS, nodes)
    pods_file = write_table(folder / "pods.csv", POD_COLUMNS, pods)
    return run_stoker("sim", "pack", "--nodes", nodes_file, "--pods", pods_file, *flags, status=status)


def replay(folder, tenants, *flags):
    for name, jobs in tenants.items():
        write_table(folder / f"{name}.csv", JOB_COLUMNS, jobs)
    return json.loads(run_stoker("sim", "jobs", "--trace", folder, "--json", *flags).stdout)


def mixed_cluster():
    draw = random.Random(1)
    # A10 must not be taken for the family of A10-X.
    kinds = [(32_000, 131_072, 2, "A10"), (96_000, 393_216, 8, "A10-X"), (48_000, 65_536, 4, "T4")]
    nodes = [(f"node-{number}", *kinds[number % 3]) for number in range(60)]
    gpus = [(0, 0), (1, 200), (1, 470), (1, 650), (1, 1000), (1, 1000), (2, 1000), (4, 1000)]
    models = ["", "", "", "A10", "T4|A10-X"]
    pods = [
        (f"pod-{number}", draw.choice([2000, 12_000]), draw.choice([4096, 24_576]), *draw.choice(gpus))
        for number in range(120)
    ]
    return nodes, [(*pod, draw.choice(models) if pod[3] else "") for pod in pods]


@pytest.mark.parametrize("policy", ["stoker", "fgd", "best-fit"])
def test_placements_pass_an_audit_and_give_the_reported_allocation(tmp_path, policy):
    nodes, pods = mixed_cluster()
    placements = tmp_path / "placements.csv"
    flags = ("--policy", policy, "--seeds", "1", "--json", "--placements", placements)
    result = json.loads(pack(tmp_path, nodes, pods, *flags).stdout)

    left = {name: [cpu, memory, [1000] * gpus, model] for name, cpu, memory, gpus, model in nodes}
    requests = {name: request for name, *request in pods}
    capacity = sum(1000 * node[3] for node in nodes)

    def fits(room, cpu, memory, count, each, models):
        has_gpus = sum(free >= each for free in room[2]) >= count
        return (
            room[0] >= cpu and room[1] >= memory and has_gpus and (not models or room[3] in models.split("|"))
        )

    rows = list(csv.DictReader(placements.read_text().splitlines()))
    arrived = allocated = 0
    at_full = []
    for row in rows:
        cpu, memory, count, each, _ = request = requests[row["name"]]
        assert arrived <= capacity
        arrived += count * each
        if row["node"]:
            room = left[row["node"]]
            indexes = {int(index) for index in row["gpus"].split("|") if index}
            assert fits(room, *request) and len(indexes) == count
            room[:3] = (
                room[0] - cpu,
                room[1] - memory,
                [f - each * (i in indexes) for i, f in enumerate(room[2])],
            )
            assert min(room[2]) >= 0
            allocated += count * each
        else:
            assert not any(fits(room, *request) for room in left.values())
        if round(100 * arrived / capacity) == 100:
            at_full.append(100 * allocated / capacity)

    assert arrived > capacity
    assert sorted(row["name"] for row in rows[: len(pods)]) == sorted(requests)
    assert result["allocation_pct"] == pytest.approx(sum(at_full) / len(at_full))
    assert result["placements_per_second"] > 0


def test_seeds_differ_and_replay(tmp_path):
    first, second = (
        json.loads(pack(tmp_path, *mixed_cluster(), "--seeds", "3", "--json").stdout) for _ in "ab"
    )

    assert first["allocation_pct_by_seed"] == second["allocation_pct_by_seed"]
    assert len(set(first["allocation_pct_by_seed"])) == 3


@pytest.mark.parametrize(
    ("pod", "flags", "message"),
    [
        (("p", 1, 1, 1, 1500, ""), (), "pods.csv:2: gpu_milli"),
        (("p", 1, 1, 0, 0, ""), (), "no pod wants a GPU"),
        (("p", 1, 1, 1, 500, ""), ("--seeds", "0"), "--seeds"),
        (("p", 1, 1, 1, 500, ""), ("--policy", "best"), "stoker, fgd, best-fit"),
        (("p", 1, 1, 1, 500, ""), ("--report", "missing/report.html"), "there is no folder missing"),
    ],
)
def test_bad_input_exits_with_2(tmp_path, pod, flags, message):
    assert message in pack(tmp_path, [("n", 1000, 1024, 1, "T4")], [pod], *flags, status=2).stderr


def test_backfill_lets_a_job_pass_only_if_that_delays_nobody(tmp_path):
    # The second waits for the first. The third ends before that, and the fourth would not.
    jobs = [(0, 1000, 4), (10, 100, 8), (20, 500, 2), (30, 2000, 1)]
    policies = replay(tmp_path, {"a": jobs}, "--nodes", "1")["policies"]

    def waits(policy):
        return {size["gpus"]: size["mean_wait_s"] for size in policies[policy]["by_size"]}

    assert waits("fifo") == {"3-4": 0, "5-8": 990, "2": 1080, "1": 1070}
    assert waits("backfill") == {"3-4": 0, "5-8": 990, "2": 0, "1": 1070}
    assert policies["fifo"]["allocation_pct"] == 50


def test_an_evicted_job_starts_over_and_its_wait_leaves_out_its_first_run(tmp_path):
    tenants = {"borrower": [(0, 1000, 16)], "owner": [(100, 300, 8)]}
    policies = replay(tmp_path, tenants, "--nodes", "2")["policies"]

    stoker, fifo = policies["stoker"], policies["fifo"]
    assert {tenant["name"]: tenant["mean_wait_s"] for tenant in stoker["tenants"]} == {
        "borrower": 300,
        "owner": 0,
    }
    assert stoker["evictions"] == 1
    assert stoker["work_lost_pct"] == pytest.approx(100 * 100 * 16 / (1000 * 16 + 300 * 8))
    assert stoker["large"]["p99_wait_s"] == 300
    assert [tenant["fair_share_pct"] for tenant in fifo["tenants"]] == [100, 25]


def test_several_files_are_tenants_and_a_job_larger_than_the_cluster_is_counted(tmp_path):
    files = [write_table(tmp_path / f"{name}.csv", JOB_COLUMNS, [(0, 10, 1), (5, 10, 64)]) for name in "ab"]
    text = run_stoker("sim", "jobs", "--trace", *files, "--nodes", "2", "--policy", "fifo").stdout

    assert "Tenants: 2, each with a quota of 8" in text
    assert "our own modelling" in text
    assert "more than the whole cluster: 2" in text


@pytest.mark.parametrize("command", ["pack", "jobs"])
def test_a_report_is_one_page_in_which_names_stay_text(tmp_path, command):
    report = tmp_path / "report.html"
    if command == "pack":
        pack(tmp_path, [("n", 8000, 8192, 4, "<script>")], [("p", 1, 1, 1, 300, "")], "--report", report)
    else:
        replay(tmp_path, {"<script>": [(0, 10, 1), (5, 10, 8)]}, "--nodes", "1", "--report", report)

    page = report.read_text()
    charts = [ElementTree.fromstring(svg) for svg in re.findall("<svg.*?</svg>", page)]
    assert any("<script>" in "".join(chart.itertext()).lower() for chart in charts)
    assert not re.search(r"<script|http|src=|href=|\bnan\b|\binf\b", page, re.IGNORECASE)
