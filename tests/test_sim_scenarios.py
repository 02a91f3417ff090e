"""`stoker sim scenario`: every file in scenarios/ goes as it expects, and bad files are refused."""

import json
import re
import textwrap
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness.instance import run_stoker

SCENARIOS = sorted(Path(__file__).with_name("scenarios").glob("*.yaml"))
NODES = "nodes: [{name: n1, gpus: 2xA100-80GB}]\n"
QUEUE = NODES + "jobs: [{name: j, count: 2, gpu: 2, duration: 10m}, {name: gang, workers: 3, gpu: 1}]"


def simulate(folder, text, *flags, status=0):
    (folder / "s.yaml").write_text(textwrap.dedent(text))
    return run_stoker("sim", "scenario", "s.yaml", *flags, status=status, cwd=folder)


def jobs_of(folder, text):
    return json.loads(simulate(folder, text, "--json").stdout)["jobs"]


@pytest.mark.parametrize("file", SCENARIOS, ids=lambda file: file.stem)
def test_a_scenario_goes_as_it_expects(file):
    assert "\nexpect:\n  - " in file.read_text()
    run_stoker("sim", "scenario", file)


def test_the_outcome_as_json(tmp_path):
    text = """
        until: 2h
        nodes:
          - {name: n1, gpus: 8xH100-80GB, labels: {rack: a}}
        tenants:
          - {name: a, quota: 4, limit: 8, weight: 1}
        jobs:
          - {name: j1, tenant: a, at: 0s, duration: 10m, workers: 1, gpu: 8}
          - {name: j2, tenant: a, at: 1h, gpu: {mig: 7g.80gb}}
          - {name: j3, tenant: a, at: 3h}
    """
    jobs = jobs_of(tmp_path, text)

    run = {"start": 0, "end": 600, "evicted": False, "workers": [{"node": "n1", "gpus": list(range(8))}]}
    assert jobs["j1"] == {"state": "succeeded", "reason": None, "runs": [run]}
    (sliced,) = jobs["j2"]["runs"]
    assert (sliced["start"], sliced["end"]) == (3600, None)
    assert sliced["workers"][0]["slice"] == {"profile": "7g.80gb", "start": 0, "size": 8}
    assert (jobs["j3"]["state"], jobs["j3"]["runs"]) == ("waiting", [])
    assert "after the scenario ends" in jobs["j3"]["reason"]


@pytest.mark.parametrize(
    ("amount", "field"),
    [
        ("gpu: 9223372036854775807", "gpu"),
        ("gpu: 'A100:99999999999999999999'", "gpu"),
        ("gpu: {count: 9223372036854775808}", "gpu.count"),
        ("gpu: {memory: 9999999Pi}", "gpu.memory"),
        ("memory: 9Ti, cpu: 1e30", "memory"),
        ("workers: 4294967297", "workers"),
        ("leader: {gpu: 5000}", "leader.gpu"),
    ],
)
def test_a_job_with_too_large_an_amount_is_refused_and_the_rest_run(tmp_path, amount, field):
    jobs = jobs_of(
        tmp_path, NODES + f"jobs: [{{name: a, {amount}}}, {{name: b, gpu: 1}}, {{name: c, after: a}}]"
    )

    assert [job["state"] for job in jobs.values()] == ["refused", "running", "refused"]
    assert jobs["a"]["reason"].startswith(f"{field}: ")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("jobs: [{name: a, gpu: -1}]", "jobs[0].gpu: "),
        ("jobs: [{name: a, gpu: 99999999, memory: -1Gi}]", "jobs[0].memory: "),
        ("jobs: [{name: a, workers: 0}]", "jobs[0].workers: "),
        ("jobs: [{name: a, duration: -5m}]", "jobs[0].duration: "),
        ("jobs: [{name: a, durtion: 5m}]", "jobs[0].durtion: unknown field; did you mean duration"),
        ("jobs: [{gpu: 1}]", "jobs[0]: name is missing"),
        ("jobs: [{name: a-1}, {name: a, count: 2}]", 'jobs[1].name: "a-1" is there twice'),
        ("jobs: [{name: a, after: b}, {name: b}]", 'jobs[0].after: "b" is not submitted yet'),
        ("jobs: [{name: a, tenant: rde}]\ntenants: [{name: red}]", "jobs[0].tenant: "),
        ("jobs: [{name: a, gpu: 1, running: [{node: n2, gpus: [0]}]}]", "jobs[0].running[0]: node: "),
        ("jobs: [{name: a, gpu: 1, running: [{node: n1, gpus: [2]}]}]", "jobs[0].running[0]: gpus: "),
        (
            "jobs: [{name: a, gpu: 2, running: [{node: n1, gpus: [0, 0]}]}]",
            "jobs[0].running[0]: node n1 has no",
        ),
        ("jobs: [{name: a, workers: 2, running: [{node: n1}]}]", "jobs[0].running: it lists 1 workers"),
        ("tenants: [{name: a, quota: -1}]", "tenants[0].quota: "),
        ("tenants: [{name: a, weight: 0}]", "tenants[0].weight: "),
        ("settings: {pools: {p: {strategy: tight}}}", "settings.pools.p.strategy: "),
        ("jobs: {name: a}", "jobs: expected a list"),
    ],
)
def test_a_bad_file_exits_with_2_and_names_the_line_and_field(tmp_path, line, message):
    assert f"s.yaml:2: {message}" in simulate(tmp_path, NODES + line, status=2).stderr


@pytest.mark.parametrize(
    ("expectation", "fault"),
    [
        ("name: k", "nothing is named k"),
        ("name: j-*, start: 0s", "it holds for 1, not 2; j-2 started at 10m"),
        ("name: j-2, start_by: 9m", "j-2 started at 10m"),
        ("name: j-1, end: 9m", "j-1 ended at 10m"),
        ("name: j-1, state: running", "j-1 is succeeded"),
        ("name: j-1, reason: quota", "j-1 is succeeded"),
        ("name: j-1, runs: 2", "j-1 has runs: 1"),
        ("name: j-1, evictions: 1", "j-1 has evictions: 0"),
        ("name: j-1, nodes: n2", "j-1 is on n1"),
        ("name: j-1, leader_node: n2", "j-1 has its leader on n1"),
        ("name: j-1, gpus: [[0]]", "j-1 has the GPUs [0, 1]"),
        ("name: j-1, slice: 1g.10gb", "j-1 has no slice"),
        ("name: j-*, node_count: 2", "the nodes are n1"),
        ("name: gang, nodes: n1", "gang is waiting"),
    ],
)
def test_an_expectation_that_is_not_met_exits_with_1(tmp_path, expectation, fault):
    stderr = simulate(tmp_path, f"{QUEUE}\nexpect: [{{{expectation}}}]", status=1).stderr

    assert "s.yaml:3: expect[0]: " in stderr
    assert fault in stderr


@pytest.mark.parametrize("nodes", ["3xn1", "3x2xA100-80GB"])
def test_added_nodes_show_who_starts_sooner(tmp_path, nodes):
    result = json.loads(simulate(tmp_path, QUEUE, "--add-nodes", nodes, "--json").stdout)

    assert result["added_nodes"] == ["added-1", "added-2", "added-3"]
    assert result["changes"] == {
        "j-2": {"start_before": 600, "start": 0, "sooner_s": 600},
        "gang": {"start_before": None, "start": 0, "sooner_s": None},
    }
    assert re.search(r"j-2 +10m +0s +10m sooner", simulate(tmp_path, QUEUE, "--add-nodes", nodes).stdout)


@pytest.mark.parametrize("nodes", ["2", "0xn1", "2xn9", "2x8xH9", "99999999xn1"])
def test_bad_added_nodes_exit_with_2(tmp_path, nodes):
    assert "--add-nodes: " in simulate(tmp_path, QUEUE, "--add-nodes", nodes, status=2).stderr


def test_a_report_is_one_page_in_which_names_stay_text(tmp_path):
    text = NODES + "jobs: [{name: <script>, tenant: '\"><b>', gpu: 2, duration: 1h}, {name: b, gpu: 1}]"
    simulate(tmp_path, text, "--report", "report.html")

    page = (tmp_path / "report.html").read_text()
    timeline, tenants = (ElementTree.fromstring(svg) for svg in re.findall("<svg.*?</svg>", page))
    assert "<script>" in timeline.itertext()
    assert '"><b>' in tenants.itertext()
    assert not re.search("<script|<b>|http", page)
