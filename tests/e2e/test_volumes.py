"""Volumes and the Hugging Face cache outlast replicas, and belong to one tenant."""

import pytest
from workloads import deploy_server, run_in

pytestmark = pytest.mark.kernel


@pytest.fixture(scope="module")
def neighbour(instance):
    neighbour = instance.add_tenant("neighbour")
    deploy_server(neighbour, "reader", volumes={"/data": "weights"})
    return neighbour


def test_a_volume_outlasts_its_endpoint_and_is_shared_by_name(stoker, neighbour):
    deploy_server(stoker, "writer", volumes={"/data": "weights"})
    run_in(stoker, "writer", "mkdir /data/model && echo 0.5 >/data/model/weight")
    stoker.cli("endpoint", "delete", "writer")

    deploy_server(stoker, "reader", volumes={"/deep/down": "weights", "/other": "another"})

    assert run_in(stoker, "reader", "cat /deep/down/model/weight") == "0.5"
    assert run_in(stoker, "reader", "ls -A /other") == ""
    assert run_in(neighbour, "reader", "ls -A /data") == ""


def test_running_replicas_see_each_others_writes(stoker):
    for name in ("writer", "reader"):
        deploy_server(stoker, name, volumes={"/data": "live"})

    run_in(stoker, "writer", "echo hello >/data/note")

    assert run_in(stoker, "reader", "cat /data/note") == "hello"


def test_each_tenant_has_one_hugging_face_cache(stoker, neighbour):
    deploy_server(stoker, "writer")
    run_in(stoker, "writer", 'echo 0.5 >"${HF_HOME:?}/weight"')
    stoker.cli("endpoint", "delete", "writer")

    deploy_server(stoker, "reader")

    assert run_in(stoker, "reader", 'cat "${HF_HOME:?}/weight"') == "0.5"
    assert run_in(neighbour, "reader", 'ls -A "${HF_HOME:?}"') == ""
