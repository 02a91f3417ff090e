"""The protocol: how replicas and templates start, fail and end."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from keeper import wait_until

STEPS = """
    import os, stoker
    steps = [("module", os.getpid())]

    @stoker.cls()
    class handler:
        @stoker.enter()
        def second(self):
            steps.append(("enter", os.getpid()))
            print("entered")

        @stoker.enter(snapshot=True)
        async def first(self):
            steps.append(("snapshot", os.getpid()))

        @stoker.method()
        def steps(self):
            return steps
"""


def start(box, tier):
    return box.replica() if tier == "fresh" else box.template(snapshot=tier == "snapshot").fork().stand_by()


@pytest.mark.parametrize("tier", ["fresh", "fork", "snapshot"])
def test_each_step_runs_once_in_the_right_process(sandbox, tier):
    replica = start(sandbox(STEPS), tier)
    replica.send("from_a_newer_keeper")
    assert replica.log() == ""
    replica.serve()
    early = replica.template.pid if tier == "snapshot" else replica.pid
    assert replica.call() == [["module", early], ["snapshot", early], ["enter", replica.pid]]
    assert [phase["name"] for phase in replica.phases][-1] == "enter"
    assert replica.log() == "entered\n"


@pytest.mark.parametrize("tier", ["fresh", "fork"])
def test_a_failed_start_gives_the_users_traceback_and_exits(sandbox, tier):
    replica = start(sandbox("import not_installed_here"), tier)
    message = replica.send_serve().expect("failed")["message"]
    assert message.count("  File ") == 1
    assert 'app.py", line 1' in message
    assert "pip_install" in message
    assert replica.exit_code() == 1


def test_a_failed_snapshot_gives_the_users_traceback_within_a_packet(sandbox):
    answer = sandbox("raise ValueError('😀' * 100_000 + 'end')").unprepared().prepare(snapshot=True)
    assert answer["type"] == "failed"
    assert 'app.py", line 1' in answer["message"]
    assert answer["message"].endswith("end\n")


def test_only_the_imports_of_the_endpoints_own_image_must_work(sandbox):
    source = """
        import stoker
        other = stoker.Image.host().pip_install("absent")
        with other.imports():
            import absent
        handler = stoker.function(name="a")(lambda: 1)
        broken = stoker.function(name="b", image=other)(lambda: 2)
    """
    assert sandbox(source).fresh().call() == 1
    failed = sandbox(source, entry="app:broken").replica().send_serve().expect("failed")
    assert "No module named 'absent'" in failed["message"]


@pytest.mark.parametrize(
    ("entry", "problem"), [("app:gone", "not an endpoint"), ("gone:f", "no module gone")]
)
def test_an_entry_that_is_not_there(sandbox, entry, problem):
    assert problem in sandbox("", entry=entry).replica().send_serve().expect("failed")["message"]


@pytest.mark.parametrize(("tier", "concurrency"), [("fresh", 1), ("fork", 3), ("snapshot", 1)])
def test_sigterm_finishes_the_call_then_runs_hooks_and_flushes_files(sandbox, tier, concurrency):
    source = """
        import atexit, os, signal, stoker, threading, time
        atexit.register(print, "atexit")
        signal.signal(signal.SIGTERM, lambda *_: print("handler"))
        notes = open("notes", "a")

        @stoker.function()
        def handler():
            threading.Thread(target=threading.Event().wait, daemon=False).start()
            notes.write("buffered")
            print("called")
            while not os.path.exists("go"):
                time.sleep(0.005)
            return "finished"
    """
    box = sandbox(source)
    replica = start(box, tier).serve(concurrency=concurrency)
    replica.connect().connect()
    with ThreadPoolExecutor() as pool:
        call = pool.submit(replica.call)
        wait_until(lambda: "called" in replica.log())
        replica.signal(signal.SIGTERM)
        (box.app / "go").touch()
        assert call.result() == "finished"
    assert replica.exit_code() == 0
    assert replica.log().split() == ["called", "handler", "atexit"]
    assert (box.app / "notes").read_text() == "buffered"


def test_ending_a_pool_of_processes_does_not_end_the_replica(sandbox):
    source = """
        import multiprocessing, stoker

        @stoker.function()
        def square(x):
            return x * x

        @stoker.function()
        def handler(kind):
            with multiprocessing.get_context(kind).Pool(2) as pool:
                return pool.map(square, [2, 3])
    """
    replica = sandbox(source).template().fork().serve()
    assert [replica.call(kind=kind) for kind in ("fork", "spawn", "fork")] == [[4, 9]] * 3


def test_openmp_spins_briefly_unless_the_spec_says_otherwise(sandbox):
    source = "import os, stoker\nhandler = stoker.function(name='f')(lambda: os.getenv('GOMP_SPINCOUNT'))"
    specs = [{}, {"GOMP_SPINCOUNT": "5"}, {"OMP_WAIT_POLICY": "active"}]
    assert [sandbox(source, env=env).fresh().call() for env in specs] == ["1000", "5", None]


def test_every_role_exits_when_the_keeper_goes(sandbox):
    box = sandbox(STEPS)
    template = box.template()
    runners = [template.fork().stand_by(), template.fork().serve(concurrency=2), box.fresh(), template]
    for runner in [*runners, box.replica()]:
        runner.channel.close()
        runner.wait()
        assert "Traceback" not in runner.log()


def test_exits_are_reported_and_reaped_even_if_the_snapshot_ignores_sigchld(sandbox):
    source = """
        import os, signal, stoker
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        handler = stoker.function(name="f")(lambda: signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN)
    """
    replica = sandbox(source).template(snapshot=True).fork().serve()
    assert replica.call()
    replica.signal(signal.SIGKILL)
    assert replica.exit_code() == -signal.SIGKILL
    wait_until(lambda: not os.path.exists(f"/proc/{replica.pid}"))


def test_a_child_holds_nothing_of_its_template_or_its_siblings(sandbox):
    template = sandbox(STEPS).template()
    sibling = template.fork().stand_by()
    child = template.fork().stand_by()

    def held(runner):
        targets = (os.readlink(link) for link in Path(f"/proc/{runner.pid}/fd").iterdir())
        return {
            target
            for target in targets
            if target.startswith("socket:") or target.endswith(("/log", "[pidfd]"))
        }

    assert len(held(child)) == 2
    assert not held(child) & (held(template) | held(sibling))


def test_a_spare_takes_the_page_faults_that_an_earlier_start_took(sandbox):
    source = """
        import resource, stoker
        inherited = bytearray(b"x") * 16_000_000

        @stoker.function()
        def handler():
            before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
            assert inherited[0] == ord("x")
            inherited[::4096] = bytes(len(inherited[::4096]))
            return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
    """
    template = sandbox(source).template(snapshot=True)
    early_spare = template.fork().stand_by()
    first = template.fork().serve()
    assert first.call() > 3000
    first.stop()
    assert template.fork().stand_by().serve().call() < 300

    def private_kb():
        return int(
            Path(f"/proc/{early_spare.pid}/smaps_rollup").read_text().split("Private_Dirty:")[1].split()[0]
        )

    wait_until(lambda: private_kb() > 15_000)
    interrupted = template.fork()
    interrupted.send("stand_by")
    assert interrupted.send_serve().call() >= 0
