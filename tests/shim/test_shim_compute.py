"""The compute cap, by the fake GPU's own account of its time."""

import signal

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


def test_fault_7_graphs_are_capped(rig):
    puppet = busy(rig, rig.share(compute=300), "'cuGraphLaunch', 40_000")

    wait_for_percent(rig.gpus, {puppet.pid: 30})


@pytest.mark.parametrize("name", LAUNCHES)
def test_every_way_to_launch_is_capped(rig, name):
    stream = "cuda.make('cuStreamCreate', 1)" if "MultiDevice" in name else "0"
    puppet = busy(rig, rig.share(compute=200), f"{name!r}, 5000, {stream}")

    def is_held_back():
        return 5 < measure_percent(rig.gpus, [puppet.pid], window_s=0.5)[0] < 30

    wait_for(lambda: is_held_back() and is_held_back(), "the cap to hold")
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
    wait_for_percent(rig.gpus, {puppet.pid: 10}, windows=1)

    neighbour.process.send_signal(fate)

    wait_for_percent(rig.gpus, {neighbour.pid: 0, puppet.pid: 10}, windows=1)


def test_a_share_is_not_charged_for_the_time_that_it_was_checkpointed(rig):
    share = rig.share(compute=300)
    puppet, operator = busy(rig, share), rig.puppet(None)
    wait_for_percent(rig.gpus, {puppet.pid: 30}, windows=1)

    def order(*steps):
        for step in steps:
            assert operator(f"cuda.status('cuCheckpointProcess{step}', {puppet.pid}, packed(''))") == 0

    order("Lock", "Checkpoint")
    wait_for_percent(rig.gpus, {puppet.pid: 0})
    rig.limit(share, 128, compute=300, turns="other-turns")
    order("Restore", "Unlock")

    assert measure_percent(rig.gpus, [puppet.pid])[0] > 10
    wait_for_percent(rig.gpus, {puppet.pid: 30}, windows=1)
    assert puppet("kept.get('failure')") is None


def test_a_capture_is_neither_charged_nor_invalidated_while_another_thread_is_capped(rig):
    puppet = busy(rig, rig.share(compute=300), "stream=cuda.make('cuStreamCreate', 1)")
    stream = puppet("cuda.make('cuStreamCreate', 1)")
    puppet(f"cuda.spin(20_000_000, {stream}), cuda.call('cuStreamBeginCapture', {stream}, 0)")

    puppet(f"[cuda.spin(10**9, {stream}) for _ in range(50)]")
    wait_for_percent(rig.gpus, {puppet.pid: 30}, windows=1)

    graph = puppet(f"cuda.call('cuStreamEndCapture', {stream}, byref(g := c_uint64())) or g.value")
    assert puppet(f"cuda.call('cuGraphGetNodes', {graph}, None, byref(n := c_uint64())) or n.value") == 50
    assert puppet("kept.get('failure')") is None


def test_work_is_charged_though_its_stream_is_destroyed_at_once(rig):
    puppet = rig.puppet(rig.share(compute=200))
    puppet.send("spin_on_passing_streams()")

    wait_for_percent(rig.gpus, {puppet.pid: 20}, windows=1)


@pytest.mark.parametrize("compute", [0, 1000])
def test_without_a_compute_cap_a_launch_costs_no_call_and_no_thread(rig, compute):
    puppet = rig.puppet(rig.share(compute=compute))
    before = puppet("threads()")

    assert puppet("[cuda.spin(1000) for _ in range(100)] and threads()") == before
    assert [rig.gpus.calls(name) for name in SHIMS_OWN_CALLS] == [0] * 4


def test_short_kernels_seldom_cost_an_event_and_the_thread_lasts_only_while_there_is_work(rig):
    puppet = rig.puppet(rig.share(compute=900))
    before = puppet("threads()")

    assert puppet("[cuda.spin(1000) for _ in range(2000)] and threads()") == before + 1

    assert rig.gpus.calls("cuEventRecord") < 200
    wait_for(lambda: puppet("threads()") == before, "the thread to end")


def test_a_program_may_reset_its_gpu_and_exit_with_work_queued(rig):
    puppet = rig.puppet(rig.share(compute=300))
    spin = "[cuda.spin(5_000_000) for _ in range(8)]"

    assert puppet(f"{spin} and cuda.status('cuDevicePrimaryCtxReset', 0)") == 0
    assert puppet(f"start() or {spin}") == [None] * 8
    puppet.process.stdin.close()
    assert puppet.process.wait() == 0
