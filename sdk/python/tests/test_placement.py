"""What a replica's place on its node brings to it, and to its template and siblings."""

import fcntl
import os
import socket

from keeper import Template

SEEN = """
    import os, stoker

    at_import = os.environ.get("SHARE")

    @stoker.cls()
    class handler:
        @stoker.method()
        def look(self):
            with open("/proc/self/numa_maps") as maps:
                return [at_import, os.environ.get("SHARE"), maps.readline().split()[1]]
"""


def test_a_template_has_a_replicas_variables_only_while_it_imports(sandbox):
    template = Template(sandbox(SEEN)).boot()
    template.send("prepare", snapshot=True, env={"SHARE": "lender's"})
    template.expect("prepared")

    assert template.fork().serve().call("look") == ["lender's", None, "default"]
    assert template.fork().serve(env={"SHARE": "own"}).call("look") == ["lender's", "own", "default"]


def test_a_fork_prefers_the_memory_node_that_it_is_given(sandbox):
    template = Template(sandbox(SEEN)).boot()
    template.prepare()
    replica = template.fork()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        replica.address = listener.getsockname()
        replica.send("serve", [listener.fileno()], memory_node=0)
    replica.expect("ready")

    assert replica.call("look")[2] == "prefer:0"


def test_a_sibling_that_was_parked_with_the_records_lock_holds_nobody_up(sandbox):
    box = sandbox("import wave, stoker\n\n@stoker.function()\ndef handler():\n    return 1\n")
    folder = os.open(box.record.parent, os.O_RDONLY)
    box.cleanup.callback(os.close, folder)
    fcntl.flock(folder, fcntl.LOCK_EX)

    assert box.learn().call() == 1
    assert '"wave"' in box.record.read_text()
