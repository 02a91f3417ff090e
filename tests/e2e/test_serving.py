"""How calls meet replicas: concurrency, queues, deadlines and scaling."""

import pytest
from workloads import begin_call, deploy_server, error_of, release, tier_of

from harness.waiting import wait_for, wait_until_equal


def test_a_call_reaches_the_server_without_its_prefix_or_token(stoker):
    deploy_server(stoker, "web")

    response = stoker.call("web/some/path?q=a%20b", word="hello")

    seen = response.json()
    assert (seen["path"], seen["arguments"]) == ("/some/path?q=a%20b", {"word": "hello"})
    assert stoker.token not in response.text
    assert tier_of(response) == "warm"
    assert "Server-Timing" not in response.headers


def test_a_replica_takes_at_most_its_concurrency(stoker, background):
    deploy_server(stoker, "web", concurrency=3, max_replicas=1)

    calls = [background(stoker.result, "web/hold") for _ in range(8)]
    stoker.wait_for_load("web", in_flight=3, queued=5)
    wait_until_equal(lambda: stoker.logs("web").count("holding"), 3)
    release(stoker.only_replica("web"))

    assert max(call.result()["peak_held"] for call in calls) == 3


def test_replicas_start_as_calls_arrive_up_to_the_maximum(stoker, background):
    deploy_server(stoker, "web", max_replicas=3)

    calls = [background(stoker.result, "web/hold") for _ in range(5)]
    stoker.wait_for_load("web", in_flight=3, queued=2)
    for replica in stoker.replicas("web"):
        release(replica)

    assert len({call.result()["replica"] for call in calls}) == 3


def test_one_long_call_starts_one_replica(stoker, background):
    deploy_server(stoker, "web")
    stoker.cool("web", "fresh")

    call = background(stoker.result, "web/hold")
    stoker.wait_for_log("web", "holding")

    (replica,) = stoker.replicas("web")
    release(replica)
    assert call.result()["replica"] == replica["id"]


def test_a_full_queue_refuses_at_once(stoker, background):
    deploy_server(stoker, "web", max_replicas=1, max_queue=2)
    replica = stoker.only_replica("web")
    calls = [background(stoker.result, "web/hold") for _ in range(3)]
    stoker.wait_for_load("web", in_flight=1, queued=2)

    refused = stoker.call("web")

    assert "queue" in error_of(refused, 429)["message"]
    assert int(refused.headers["Retry-After"]) >= 1
    release(replica)
    assert [call.result()["replica"] for call in calls] == [replica["id"]] * 3


def test_an_idle_endpoint_goes_to_zero_and_answers_again(instance, stoker):
    deploy_server(stoker, "web", keep_warm="200ms", park=False)
    first = stoker.result("web")["replica"]

    wait_until_equal(lambda: stoker.replicas("web"), [])
    instance.wait_for_no_leftovers()
    assert stoker.endpoint("web")["state"] == "idle"
    response = stoker.call("web")

    assert tier_of(response) == "fresh"
    assert "dur=" in response.headers["Server-Timing"]
    assert response.json()["replica"] != first


def test_scaling_down_stops_the_idle_replica_and_not_the_busy_one(stoker, background):
    deploy_server(stoker, "web", keep_warm="200ms", park=False)
    held = background(stoker.result, "web/hold")
    stoker.wait_for_log("web", "holding")
    busy = stoker.only_replica("web")

    # Once this younger replica has timed out, the busy one's keep_warm has passed too.
    assert stoker.result("web")["replica"] != busy["id"]
    wait_until_equal(lambda: [replica["id"] for replica in stoker.replicas("web")], [busy["id"]])
    release(busy)

    assert held.result()["replica"] == busy["id"]


def test_cooling_lets_a_call_in_flight_finish(stoker, background):
    deploy_server(stoker, "web")
    replica = stoker.only_replica("web")
    held = background(stoker.result, "web/hold")
    stoker.wait_for_load("web", in_flight=1, queued=0)

    cooled = background(stoker.cool, "web", "fresh")
    wait_for(lambda: stoker.replicas("web", "draining"), "the replica to drain")
    release(replica)

    assert held.result()["replica"] == replica["id"]
    cooled.result()
    assert stoker.replicas("web") == []


def test_min_replicas_are_kept_and_replaced(stoker):
    deploy_server(stoker, "web", min_replicas=2, keep_warm="1ms")
    wait_until_equal(lambda: len(stoker.replicas("web", "ready")), 2)
    before = {replica["id"] for replica in stoker.replicas("web")}

    error_of(stoker.call("web/exit", code=3), 502)

    wait_for(lambda: {r["id"] for r in stoker.replicas("web", "ready")} - before, "a replacement")
    assert len(stoker.replicas("web", "ready")) == 2


@pytest.mark.parametrize("leaver", ["running", "queued"])
def test_a_caller_that_hangs_up_frees_its_place(stoker, leaver):
    deploy_server(stoker, "web", max_replicas=1)
    with begin_call(stoker, "web/hold", {}) as running:
        stoker.wait_for_load("web", in_flight=1, queued=0)
        with begin_call(stoker, "web/hold", {}) as queued:
            stoker.wait_for_load("web", in_flight=1, queued=1)

            {"running": running, "queued": queued}[leaver].close()

            stoker.wait_for_load("web", in_flight=1, queued=0)

    stoker.wait_for_load("web", in_flight=0, queued=0)
    assert stoker.call("web").status_code == 200


def test_a_late_first_byte_has_its_own_deadline(stoker):
    deploy_server(stoker, "web", timeout="200ms")

    assert "timeout" in error_of(stoker.call("web/hold"), 504)["message"]
    stoker.wait_for_load("web", in_flight=0, queued=0)


def test_waiting_for_a_replica_has_its_own_deadline(stoker):
    deploy_server(stoker, "web", max_replicas=1, queue_timeout="200ms")

    with begin_call(stoker, "web/hold", {}):
        stoker.wait_for_load("web", in_flight=1, queued=0)

        assert "queue_timeout" in error_of(stoker.call("web"), 504)["message"]


def test_waiting_for_a_start_does_not_count_against_the_first_byte(stoker):
    slow_start = ["sh", "-c", "sleep 1.5; exec python3 server.py"]
    deploy_server(stoker, "web", command=slow_start, timeout="1s")
    stoker.cool("web", "fresh")

    assert tier_of(stoker.call("web")) == "fresh"


def test_an_unknown_endpoint_is_not_found(stoker):
    assert "absent" in error_of(stoker.call("absent"), 404)["message"]


def test_cooling_a_server_needs_no_tier(stoker):
    deploy_server(stoker, "web", park=False)

    assert "fresh" in stoker.cli("endpoint", "cool", "web").stdout
    assert stoker.replicas("web") == []
