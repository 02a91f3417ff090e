"""What a fork would carry over wrongly. test_pytorch.py has the hazards of the real libraries."""

import gc

import pytest

EVALUATE = """
import ctypes, gc, os, random, stoker, tempfile
@stoker.function()
def handler(code):
    return eval(code, globals())
"""


def two_children(box):
    template = box.template(snapshot=True)
    return template.fork().stand_by().serve(), template.fork().serve()


def with_device_node(box):
    """Gives the runners a private /dev whose GPU node is an ordinary file."""
    script = 'mount -t tmpfs none /dev && touch /dev/nvidiactl && exec "$@"'
    box.wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    return box


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("import threading as t; t.Thread(target=t.Event().wait, name='poller').start()", "running (poller)"),
        (
            "import ctypes as c; l = c.CDLL(None); l.pthread_create(bytes(8), None, l.pause, None)",
            "native",
        ),
        ("import socket; pair = socket.socketpair()", "a socket is open"),
        ("import os, signal; signal.set_wakeup_fd(os.pipe2(os.O_NONBLOCK)[1])", "a pipe is open"),
        ("import asyncio; loop = asyncio.new_event_loop()", "an event loop is open"),
        ("import tempfile; scratch = tempfile.TemporaryFile()", "the temporary file"),
        ("import fcntl; f = open('lock', 'w'); fcntl.flock(f, fcntl.LOCK_EX)", "lock is locked"),
        ("import mmap; block = mmap.mmap(-1, 65 << 20)", "64 MiB of shared memory"),
        ("import subprocess as s; cat = s.Popen('cat', stdin=s.PIPE)", "a subprocess is running"),
    ],
)
def test_a_snapshot_that_cannot_be_forked_says_why_and_what_to_do(sandbox, source, reason):
    box = sandbox(source + EVALUATE)
    given = box.unsafe_reason(snapshot=True)
    assert reason in given
    assert "@stoker.enter()" in given
    box.cleanup.close()
    assert box.template().fork().serve().call(code="1") == 1


def test_a_thread_that_a_library_starts_on_import(sandbox):
    site = {"metrics.py": "import threading as t; t.Thread(target=t.Event().wait, name='reporter').start()"}
    box = sandbox("import metrics" + EVALUATE, site=site)
    box.learn()
    assert "reporter" in box.unsafe_reason()


def test_threads_that_are_ending_are_waited_for(sandbox):
    source = "import threading, time; threading.Thread(target=time.sleep, args=[0.05]).start()"
    assert sandbox(source + EVALUATE).unprepared().prepare(snapshot=True)["type"] == "prepared"


def test_generators_get_new_seeds_unless_the_user_seeded_them(sandbox):
    source = "import random\nunseeded, seeded = random.Random(), random.Random(1)\nrandom.random()"
    draws = "[random.random(), unseeded.random(), seeded.random()]"
    first, second = (child.call(code=draws) for child in two_children(sandbox(source + EVALUATE)))
    assert [a == b for a, b in zip(first, second, strict=True)] == [False, False, True]

    box = sandbox("from random import *\nseed(5)\nrandom()" + EVALUATE)
    assert len({replica.call(code="random.random()") for replica in (*two_children(box), box.fresh())}) == 1


def test_children_share_no_file_position_buffer_or_log(sandbox):
    source = """
import os
data = open("data", "rb", buffering=0)
data.read(1)
journal = open("journal", "a")
journal.write("once")
log_copy = os.dup(2)
"""
    box = sandbox(source + EVALUATE, files={"data": "abcdef"})
    for child in two_children(box):
        assert child.call(code="data.read(2).decode()") == "bc"
        child.call(code="os.write(log_copy, b'mine')")
        child.stop()
        assert child.log() == "mine"
    assert (box.app / "journal").read_text() == "once"


def test_children_share_no_lock_or_value_of_multiprocessing(sandbox):
    source = (
        "import mmap, multiprocessing\nlock = multiprocessing.Lock()\nblock = mmap.mmap(-1, 1)\nblock[0] = 7"
    )
    for child in two_children(sandbox(source + EVALUATE)):
        assert child.call(code="[lock.acquire(False), block[0], block.write(b'x')]") == [True, 7, 1]


def test_each_child_has_its_own_temporary_folder_and_leaves_the_templates_alone(sandbox):
    for child in two_children(
        sandbox("import tempfile\nunpacked = tempfile.TemporaryDirectory()" + EVALUATE)
    ):
        assert child.call(code="[tempfile.gettempdir(), os.path.isdir(unpacked.name)]") == [
            str(child.tmp),
            True,
        ]
        child.stop()


def test_the_collector_skips_inherited_objects_and_is_back_to_normal_after_the_first_call(sandbox):
    box = sandbox("import gc" + EVALUATE)
    child = box.template(snapshot=True).fork().serve()
    assert child.call(code="gc.get_freeze_count()") > 1000
    assert child.call(code="gc.isenabled() and gc.get_threshold()") == list(gc.get_threshold())


def test_cuda_may_be_loaded_in_a_template_but_not_initialised(sandbox, fake_driver):
    loads = "import ctypes\ncuda = ctypes.CDLL('libcuda.so.1')\n"
    child = sandbox(loads + EVALUATE, env=fake_driver).template(snapshot=True).fork().serve()
    assert child.call(code="cuda.cuInit(0)") == 0

    box = sandbox("import kernels" + EVALUATE, site={"kernels.py": loads + "cuda.cuInit(0)"}, env=fake_driver)
    box.learn()
    assert "CUDA was initialised" in box.unsafe_reason()
    assert "CUDA was initialised" in box.unsafe_reason(snapshot=True)


def test_an_open_gpu_node_is_unsafe(sandbox):
    box = with_device_node(sandbox("node = open('/dev/nvidiactl')" + EVALUATE))
    assert "/dev/nvidiactl is open" in box.unsafe_reason(snapshot=True)


def test_nvml_is_shut_down_however_often_it_was_initialised(sandbox, fake_driver):
    source = "import ctypes\nnvml = ctypes.CDLL('libnvidia-ml.so.1')\nfor _ in range(3): nvml.nvmlInit()"
    child = (
        with_device_node(sandbox(source + EVALUATE, env=fake_driver)).template(snapshot=True).fork().serve()
    )
    count = "nvml.nvmlDeviceGetCount_v2(ctypes.byref(ctypes.c_uint()))"
    assert child.call(code=f"[{count}, nvml.nvmlInit(), {count}]") == [1, 0, 0]


def test_pynvml_that_was_left_initialised_is_so_in_a_child(sandbox, fake_driver):
    pynvml = (
        "import ctypes\nnvmlLib = ctypes.CDLL('libnvidia-ml.so.1')\nnvmlLib.nvmlInit()\n_nvmlLib_refcount = 1"
    )
    box = sandbox("import pynvml" + EVALUATE, site={"pynvml.py": pynvml}, env=fake_driver)
    child = box.template(snapshot=True).fork().serve()
    assert child.call(code="pynvml.nvmlLib.nvmlDeviceGetCount_v2(ctypes.byref(ctypes.c_uint()))") == 0
