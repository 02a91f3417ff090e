"""python3 -m fake_driver BUILT_LIBRARIES FOLDER DESCRIPTION

Makes lib/, dev/ and mig-minors in FOLDER, and answers each line of input, such as `xid(0, 79)`, with a line
of JSON, or one that starts with "error". It ends with its input.
"""

import ast
import json
import os
import resource
import socket
import sys
import threading
from pathlib import Path
from typing import Any

from . import files
from .catalog import missing_symbols
from .controls import Controls
from .machine import Description, Machine
from .server import Server

BACKLOG = 1024


def parse_call(text: str) -> tuple[str, list[Any], dict[str, Any]]:
    call = ast.parse(text.strip(), mode="eval").body
    assert isinstance(call, ast.Call) and isinstance(call.func, ast.Name), f"{text} is not a call"
    named = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
    return call.func.id, [ast.literal_eval(argument) for argument in call.args], named


def listen(folder: Path, version: str) -> socket.socket:
    # Named like one of the driver's libraries, it is linked into sandboxes with them. The path is
    # relative because a socket's may not be long.
    os.chdir(folder)
    name = f"libnvidia-cfg.so.{version}"
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(name)
    os.chmod(name, 0o777)
    listener.listen(BACKLOG)
    return listener


def main() -> None:
    built, folder = Path(sys.argv[1]), Path(sys.argv[2])
    description = Description(**parse_call(f"Description({sys.argv[3]})")[2])
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    machine = Machine(description, folder)
    without = [*missing_symbols(machine.release), *description.without]
    files.install_libraries(built, folder / "lib", description.driver, without)
    files.write_mig_minors(folder / "mig-minors")
    server = Server(machine, listen(folder / "lib", description.driver))
    threading.Thread(target=server.run, daemon=True).start()
    print("null", flush=True)

    controls = Controls(machine)
    for line in sys.stdin:
        with machine.changed:
            server.bury_the_dead()
            try:
                name, arguments, named = parse_call(line)
                answer = json.dumps(getattr(controls, name)(*arguments, **named))
            except Exception as error:
                answer = f"error in {line.strip()}: {error!r}"
            machine.changed.notify_all()
        print(answer, flush=True)
    os._exit(0)


main()
