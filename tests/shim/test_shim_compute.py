"""The compute cap, by the fake GPU's own account of its time."""

import signal
import struct
import time

import pytest

from harness.gpu_time import TOLERANCE, measure_percent, wait_for_percent
from harness.waiting import wait_for

LAUNCHES = [
    "cuLaunchKernel",
    "cuLaunchKernel_ptsz",
    "cuLaunchKernelEx",
    "cuLaunchKernelEx_ptsz",
    "cuLaunchCooperativeKernel",
    "cuLaunchCooperativeKernel_ptsz",
    "cuLaunchCooperativeKernelMultiDevice",
    "cuLaunch",
    "cuLaunchGrid",
    "cuLaunchGridAsync",
    "cuGraphLaunch_ptsz",
]
SHIMS_OWN_CALLS = ("cuEventRecord", "cuEventQuery", "cuStreamQuery", "cuStreamIsCapturing")


def busy(rig, share, how=""):
    puppet = rig.puppet(share)
    assert puppet(f"keep_launching({how})") is None
    return puppet


def debt_s(share):
    """The ledger's second word says when the first GPU's time will have been paid for."""
    return struct.unpack_from("8xq", (share / "ledger").read_bytes())[0] / 1e9 - time.monotonic()


def wait_for_part(rig, puppet, least, most):
    """For two windows in a row, which a program that is not capped never gives."""

    def is_so():
        return least < measure_percent(rig.gpus, [puppet.pid], window_s=0.4)[0] < most

    wait_for(lambda: is_so() and is_so(), f"from {least} to {most} percent of the GPU's time")


def test_fault_7_graphs_are_capped(rig):
    puppet = busy(rig, rig.share(compute=300), "'cuGraphLaunch', 40_000")

    wait_for_percent(rig.gpus, {puppet.pid: 30}, windows=1)


@pytest.mark.parametrize("name", LAUNCHES)
def test_every_way_to_launch_is_capped(rig, name):
    stream = "cuda.make('cuStreamCreate', 1)" if "MultiDevice" in name else "0"
    puppet = busy(rig, rig.share(compute=200), f"{name!r}, 5000, {stream}")

    wait_for_part(rig, puppet, 5, 30)
    assert rig.gpus.calls(name) > 0


def test_a_share_alone_is_held_to_its_part_over_all_its_processes_threads_and_streams(rig):
    share = rig.share(compute=500)
    first, second = busy(rig, share), busy(rig, share, "'cuLaunchKernel_ptsz'")
    first("keep_launching(stream=cuda.make('cuStreamCreate', 1))")

    def has_its_part():
        return abs(sum(measure_percent(rig.gpus, [first.pid, second.pid])) - 50) <= TOLERANCE

    wait_for(lambda: has_its_part() and has_its_part(), "half of the GPU's time")


@pytest.mark.parametrize(
    ("small", "large"),
    [
        ("", ""),
        ("'cuGraphLaunch', 50_000", "microseconds=1000"),
        ("", "microseconds=20_000, synchronise=True"),
    ],
    ids=["alike", "graphs against short kernels", "against one that waits for each"],
)
def test_fault_8_shares_of_30_and_70_get_that_under_contention(rig, small, large):
    thirty, seventy = busy(rig, rig.share(compute=300), small), busy(rig, rig.share(compute=700), large)

    wait_for_percent(rig.gpus, {thirty.pid: 30, seventy.pid: 70})


@pytest.mark.parametrize("fate", [signal.SIGSTOP, signal.SIGKILL])
def test_a_neighbour_that_stops_or_dies_in_its_turn_does_not_stall_a_share(rig, fate):
    neighbour, puppet = busy(rig, rig.share(compute=900)), busy(rig, rig.share(compute=100))
    wait_for_part(rig, neighbour, 50, 101)

    neighbour.process.send_signal(fate)

    wait_for_percent(rig.gpus, {neighbour.pid: 0, puppet.pid: 10}, windows=1)


def test_a_share_is_not_charged_for_the_time_that_it_was_checkpointed(rig):
    share = rig.share(compute=300)
    puppet, operator = busy(rig, share), rig.puppet(None)
    wait_for_part(rig, puppet, 15, 45)

    def order(*steps):
        for step in steps:
            assert operator(f"cuda.status('cuCheckpointProcess{step}', {puppet.pid}, packed(''))") == 0

    order("Lock", "Checkpoint")
    wait_for_percent(rig.gpus, {puppet.pid: 0}, windows=1)
    rig.limit(share, 128, compute=300, turns="other-turns")
    order("Restore", "Unlock")

    def is_at_work():
        assert debt_s(share) < 5, "it is paying for the 3 s in which it did nothing"
        return measure_percent(rig.gpus, [puppet.pid], window_s=0.4)[0] > 15

    wait_for(is_at_work, "the work to go on")
    wait_for_part(rig, puppet, 15, 45)
    assert puppet("kept.get('failure')") is None


def test_a_capture_is_neither_charged_nor_invalidated_while_another_thread_is_capped(rig):
    puppet = busy(rig, rig.share(compute=300), "stream=cuda.make('cuStreamCreate', 1)")
    stream = puppet("cuda.make('cuStreamCreate', 1)")
    puppet(f"cuda.spin(20_000_000, {stream}), cuda.call('cuStreamBeginCapture', {stream}, 0)")

    puppet(f"[cuda.spin(10**9, {stream}) for _ in range(50)]")
    wait_for_part(rig, puppet, 15, 45)

    graph = puppet(f"cuda.call('cuStreamEndCapture', {stream}, byref(g := c_uint64())) or g.value")
    assert puppet(f"cuda.call('cuGraphGetNodes', {graph}, None, byref(n := c_uint64())) or n.value") == 50
    assert puppet("kept.get('failure')") is None


@pytest.mark.parametrize(
    "habit", ["spin_on_passing_streams", "spin_and_copy_back", "spin_as_a_guest_of_the_context"]
)
def test_work_is_charged_whatever_the_program_does_straight_after_the_launch(rig, habit):
    puppet = rig.puppet(rig.share(compute=200))
    puppet.send(f"{habit}()")

    wait_for_part(rig, puppet, 10, 27)


@pytest.mark.parametrize("name", ["cuLaunchKernel", "cuLaunchKernel_ptsz"])
def test_work_is_charged_though_it_is_done_before_the_launch_returns(rig, name):
    puppet = rig.puppet(rig.share(compute=200), started=False)
    puppet(f"os.putenv('CUDA_LAUNCH_BLOCKING', '1') or start() or keep_launching({name!r}, 30_000)")

    wait_for_part(rig, puppet, 10, 27)


def test_a_share_pays_for_the_pauses_in_its_turn_that_keep_a_neighbour_waiting(rig):
    small, large = rig.puppet(rig.share(compute=300)), rig.puppet(rig.share(compute=700))
    small.send("spin_with_pauses(1, 1)")
    large.send("spin_with_pauses(60, 6)")

    wait_for(lambda: 55 < measure_percent(rig.gpus, [large.pid])[0] < 80, "the larger share to get its part")


def test_beside_a_busy_share_of_memory_only_a_share_gets_from_half_its_part_to_all_of_it(rig):
    busy(rig, rig.share())

    wait_for_part(rig, busy(rig, rig.share(compute=400)), 20 - TOLERANCE, 40 + TOLERANCE)


@pytest.mark.parametrize("compute", [0, 1000])
def test_without_a_compute_cap_a_launch_costs_no_call_and_no_thread(rig, compute):
    puppet = rig.puppet(rig.share(compute=compute))
    before = puppet("threads()")

    assert puppet("[cuda.spin(1000) for _ in range(100)] and threads()") == before
    assert [rig.gpus.calls(name) for name in SHIMS_OWN_CALLS] == [0] * 4


def test_short_kernels_seldom_cost_an_event_and_the_thread_lasts_only_while_there_is_work(rig):
    puppet = rig.puppet(rig.share(compute=900))
    before = puppet("threads()")

    assert puppet("max(cuda.spin(1000) or threads() for _ in range(2000))") == before + 1

    assert rig.gpus.calls("cuEventRecord") < 500
    wait_for(lambda: puppet("threads()") == before, "the thread to end")


def test_a_program_may_reset_its_gpu_and_exit_with_work_queued(rig):
    puppet = rig.puppet(rig.share(compute=300))
    spin = "[cuda.spin(5_000_000) for _ in range(8)]"

    assert puppet(f"{spin} and cuda.status('cuDevicePrimaryCtxReset', 0)") == 0
    assert puppet(f"start() or {spin}") == [None] * 8
    puppet.process.stdin.close()
    assert puppet.process.wait() == 0
