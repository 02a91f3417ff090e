"""examples/train on PyPI's PyTorch, across two agents that each have a network namespace of their own."""

import shutil
import subprocess

import pytest
from workloads import deploy_server

from harness import paths
from harness.cluster import Cluster
from harness.jobs import Jobs, job_file
from harness.waiting import wait_for

EXAMPLE = paths.EXAMPLES / "train"
# The first job installs and byte-compiles several gigabytes.
INSTALL_LIMIT_S = 1200
RUN_LIMIT_S = 180
HELD_STEP = 70
IMAGE = {"steps": [{"pip_install": ["torch", "numpy"]}]}

# The example, but its first run cannot get past one step until it is told to stop.
HELD = f"""
import os, time
import train

def batch(step, usual=train.batch):
    if step == {HELD_STEP} and os.environ["STOKER_ATTEMPT"] == "0":
        print("held")
        while not train.asked_to_stop:
            time.sleep(0.01)
    return usual(step)

train.batch = batch
train.main()
"""

WITHOUT_TORCHRUN = """
import torch, torch.distributed as dist
dist.init_process_group("gloo")
total = torch.tensor(dist.get_rank() + 1)
dist.all_reduce(total)
print(f"rank {dist.get_rank()} of {dist.get_world_size()} has {int(total)}")
dist.destroy_process_group()
"""

pytestmark = pytest.mark.timeout(INSTALL_LIMIT_S + 3 * RUN_LIMIT_S)


@pytest.fixture(scope="module")
def cluster(module_launcher):
    cluster = Cluster(module_launcher, separate_hosts=True)
    settings = {"PIP_FIND_LINKS": str(paths.wheels()), "PIP_NO_INDEX": "1"}
    for name in ("first", "second"):
        cluster.add_agent(name, "--simulate-gpus", "1xL4", env=settings)
    cluster.admin.cli("scheduler", "set", "--min-run-time", "0s")
    install_image_once(cluster)
    return cluster


def install_image_once(cluster):
    """Each node would build it for itself. Here they share a disk, so one gets links to the other's files."""
    spec = job_file({"name": "install", "image": IMAGE, "command": "true"})
    cluster.admin.cli("submit", spec, "--wait", limit_s=INSTALL_LIMIT_S)
    pattern = "node/tenants/*/environments"
    other, builder = sorted(
        (agent.data_dir for agent in cluster.agents), key=lambda data: any(data.glob(pattern))
    )
    (built,) = builder.glob(pattern)
    subprocess.run(
        ["cp", "--archive", "--link", "--parents", built.relative_to(builder), other], cwd=builder, check=True
    )


@pytest.fixture
def jobs(cluster):
    jobs = Jobs(cluster.admin)
    yield jobs
    jobs.cancel_all()


@pytest.fixture(scope="module")
def unbroken_result(cluster):
    """The last line of the example, as it is, when nothing disturbs it."""
    cluster.admin.cli("submit", EXAMPLE / "job.yaml", "--wait", limit_s=RUN_LIMIT_S)
    (result,) = (line for line in Jobs(cluster.admin).output("train") if line.startswith("done"))
    return result


def output_at_end(jobs, name):
    jobs.tenant.cli("logs", name, "--follow", limit_s=RUN_LIMIT_S)
    output = jobs.output(name)
    assert jobs.state(name) == "succeeded", output
    return output


def test_the_example_learns_on_two_nodes(jobs, unbroken_result):
    (run,) = jobs.get("train")["runs"]
    losses = [float(line.split()[-1]) for line in jobs.output("train") if line.startswith("step ")]

    assert {worker["node"] for worker in run["workers"]} == {"first", "second"}
    # Guessing the mean would score about 7.
    assert losses[-1] < 2


def test_training_that_an_endpoint_preempts_resumes_to_the_same_result(
    cluster, jobs, unbroken_result, tmp_path
):
    shutil.copy(EXAMPLE / "train.py", tmp_path)
    (tmp_path / "held.py").write_text(HELD)
    fields = {"source": str(tmp_path), "image": IMAGE, "volumes": {"/checkpoints": "checkpoints"}}
    job = jobs.submit("held", ["torchrun", "held.py"], workers=2, gpu=1, cpu=1, **fields)
    wait_for(lambda: jobs.output("held").count("held") == 2, "both ranks to be held", RUN_LIMIT_S)

    deploy_server(cluster.admin, "urgent", gpu=1, min_replicas=1)

    (evicted,) = jobs.wait_for_state("held", "waiting")["runs"]
    assert evicted["evicted"]
    assert f"saved at step {HELD_STEP + 1}" in jobs.output("held")

    # As if that worker came back on a node that it has never run on.
    (leaders_node,) = (agent for agent in cluster.agents if agent.name == evicted["workers"][0]["node"])
    (copy,) = leaders_node.data_dir.glob(f"node/tenants/*/volumes/checkpoints/{job['id']}.pt")
    copy.unlink()
    cluster.admin.cli("endpoint", "delete", "urgent")

    output = output_at_end(jobs, "held")
    assert f"resumed at step {HELD_STEP + 1}" in output
    assert unbroken_result in output
    assert (jobs.get("held")["evictions"], jobs.get("held")["failures"]) == (1, 0)


def test_a_process_group_forms_without_torchrun(jobs, unbroken_result):
    jobs.submit("bare", ["python", "-c", WITHOUT_TORCHRUN], image=IMAGE, workers=3, gpu=0.5)

    assert {f"rank {rank} of 3 has 6" for rank in range(3)} <= set(output_at_end(jobs, "bare"))
