"""A Python call ends when its caller has gone, so that the next one does not wait behind it."""

import pytest
from workloads import begin_call, deploy_python, error_of

from harness.waiting import wait_for

APP = """
    import asyncio, ctypes, os, time, stoker

    @stoker.cls(concurrency={concurrency}, max_replicas=1, timeout="{timeout}")
    class Slow:
        @stoker.method()
        def block(self, how):
            print("began", flush=True)
            try:
                if how == "sleep":
                    time.sleep(3600)
                if how == "native":
                    # Locking it twice waits for ever, and signals do not end the wait.
                    mutex = ctypes.create_string_buffer(64)
                    for _ in range(2):
                        ctypes.CDLL(None).pthread_mutex_lock(mutex)
                while True:
                    try:
                        time.sleep(0.01)
                    except Exception:
                        pass
            finally:
                print("unwound", flush=True)

        @stoker.method()
        async def wait(self, how):
            print("began", flush=True)
            try:
                await asyncio.sleep(3600)
            finally:
                print("unwound", flush=True)

        @stoker.method()
        def replica(self):
            return os.environ["STOKER_REPLICA"]
"""


def printed(stoker, text):
    lines = stoker.api("GET", "/v1/endpoints/slow/logs").json()["lines"]
    return sum(line["stream"] == "stdout" and line["text"] == text for line in lines)


def abandon(stoker, method, how, count=1):
    callers = [begin_call(stoker, f"slow/{method}", {"how": how}) for _ in range(count)]
    wait_for(lambda: printed(stoker, "began") == count, "the calls to begin")
    for caller in callers:
        caller.close()


@pytest.mark.parametrize(
    ("concurrency", "method", "how"),
    [(1, "block", "sleep"), (3, "block", "loop"), (1, "wait", "await"), (3, "wait", "await")],
)
def test_a_hang_up_unwinds_the_handler_and_keeps_the_replica(stoker, concurrency, method, how):
    deploy_python(stoker, APP.format(concurrency=concurrency, timeout="10m"))
    replica = stoker.result("slow/replica")

    abandon(stoker, method, how, count=concurrency)

    wait_for(lambda: printed(stoker, "unwound") == concurrency, "the handlers to unwind")
    assert stoker.result("slow/replica") == replica


def test_a_call_past_its_timeout_does_not_block_the_next(stoker):
    deploy_python(stoker, APP.format(concurrency=1, timeout="2s"))
    replica = stoker.result("slow/replica")

    assert error_of(stoker.call("slow/block", how="sleep"), 504)["code"] == "timeout"

    assert stoker.result("slow/replica") == replica


def test_a_replica_that_cannot_be_interrupted_is_replaced(stoker):
    deploy_python(stoker, APP.format(concurrency=1, timeout="10m"))
    stuck = stoker.result("slow/replica")

    abandon(stoker, "block", "native")

    (ended,) = wait_for(lambda: stoker.endpoint("slow")["exits"], "the stuck replica to exit")
    assert "a call still runs" in ended["exit"]["message"]
    assert stoker.result("slow/replica") != stuck
