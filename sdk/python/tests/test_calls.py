"""A replica's HTTP, as the gateway sees it."""

import http.client
import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from keeper import EXAMPLES, WAIT_LIMIT_S, Sandbox, wait_until

APP = """
    import array, asyncio, dataclasses, functools, sys, threading
    import stoker

    @dataclasses.dataclass
    class Point:
        xs: object

    def wrapped(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            return function(*args, **kwargs)
        return wrapper

    @stoker.cls()
    class handler:
        @stoker.enter()
        async def start(self):
            self.loop = asyncio.get_running_loop()
            self.barrier = threading.Barrier(4)
            self.arrived = []

        @stoker.method()
        def echo(self, value="default"):
            return value

        @stoker.method()
        @wrapped
        def run(self, code):
            return eval(code)

        @stoker.method()
        async def run_async(self, code):
            await asyncio.sleep(0)
            return eval(code)

        @stoker.method()
        def meet(self):
            self.barrier.wait(60)
            return threading.get_ident()

        @stoker.method()
        async def meet_async(self):
            self.arrived.append(1)
            while len(self.arrived) < 4:
                await asyncio.sleep(0)
            return len(self.arrived)
"""
ECHO = b'POST /echo HTTP/1.1\r\ncontent-LENGTH: 12\r\n\r\n{"value": 1}'
CHUNKED = b"POST /echo HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"


@pytest.fixture(scope="module", params=[1, 4])
def replica(request, tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("calls"), "app:handler", files={"app.py": APP}) as sandbox:
        yield sandbox.fresh(concurrency=request.param)


@pytest.fixture
def raw(replica):
    with socket.create_connection(replica.address, WAIT_LIMIT_S) as connection:
        yield connection


def read_answer(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, json.loads(response.read())


def error_of(replica, code, method="run"):
    status, answer = replica.request(f"/{method}", json.dumps({"code": code}))
    assert status == 500
    return answer["error"]


def test_idle_connections_stay_open_and_hold_up_nobody(replica, raw):
    raw.sendall(ECHO[:-3])
    connections = [replica.connect() for _ in range(8)]
    for connection in connections * 2:
        connection.request("POST", "/echo/?trace=1", '{"value": "é"}'.encode())
        response = connection.getresponse()
        assert (json.loads(response.read()), response.will_close) == ("é", False)
    raw.sendall(ECHO[-3:])
    assert read_answer(raw) == (200, 1)


def test_empty_and_large_bodies(replica):
    assert replica.request("/echo") == (200, "default")
    assert replica.call("echo", value="x" * 5_000_000) == "x" * 5_000_000


def test_a_chunked_body_that_arrives_a_byte_at_a_time(raw):
    raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for byte in CHUNKED + b'a;note\r\n{"value": \r\n2\r\n7}\r\n0\r\nTrailer: x\r\n\r\n':
        raw.sendall(bytes([byte]))
    assert read_answer(raw) == (200, 7)
    raw.sendall(ECHO)
    assert read_answer(raw) == (200, 1)


def test_expect_continue(raw):
    raw.sendall(b"POST /echo HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n")
    assert raw.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    raw.sendall(b"{}")
    assert read_answer(raw) == (200, "default")


def test_pipelined_requests_are_answered_in_order_and_head_has_no_body(raw):
    raw.sendall(b"HEAD /echo HTTP/1.1\r\n\r\n" + ECHO + b"POST /echo HTTP/1.1\r\nConnection: close\r\n\r\n")
    with raw.makefile("rb") as stream:
        answers = stream.read().split(b"HTTP/1.1 ")[1:]
    assert [answer.partition(b"\r\n\r\n")[2] for answer in answers] == [b"", b"1", b'"default"']


@pytest.mark.parametrize(
    ("request_bytes", "status"),
    [
        (b"hello\r\n\r\n", 400),
        (b"POST /echo HTTP/1.1\r\nContent-Length: -1\r\n\r\n", 400),
        (b"POST /echo HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n", 400),
        (b"POST /echo HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", 400),
        (b"POST /echo HTTP/1.1\r\nTransfer-Encoding: gzip\r\n\r\n", 501),
        (b"POST /echo HTTP/1.1\r\nContent-Length: 268435457\r\n\r\n", 413),
        (CHUNKED + b"10000001\r\n", 413),
        (CHUNKED + b"xyz\r\n", 400),
        (b"POST /echo HTTP/1.1\r\nA: ".ljust(64 * 1024, b"a"), 431),
    ],
    ids=range(9),
)
def test_bad_framing_is_refused_and_ends_the_connection(raw, request_bytes, status):
    raw.sendall(request_bytes)
    assert read_answer(raw)[0] == status
    assert raw.recv(1) == b""


@pytest.mark.parametrize(
    ("verb", "path", "body", "status", "message"),
    [
        ("POST", "/run", b"{}", 400, "missing a required argument: 'code'"),
        ("POST", "/run", b'{"cdoe": 1}', 400, "'cdoe'; run takes (code)"),
        ("POST", "/run_async", b"{}", 400, "'code'"),
        ("POST", "/echo", b"[1]", 400, "must be an object"),
        ("POST", "/echo", b"{", 400, "not JSON"),
        ("POST", "/echo", b"\xff", 400, "not JSON"),
        ("POST", "/echo", b'{"value": NaN}', 400, "JSON has no NaN"),
        ("POST", "/start", b"", 404, "the methods are echo, run, run_async"),
        ("POST", "/", b"", 404, "names no method"),
        ("GET", "/echo", b"", 405, "POST a JSON object"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(replica, verb, path, body, status, message):
    answered, answer = replica.request(path, body, verb)
    assert answered == status
    assert message in answer["error"]["message"]


def test_a_type_error_inside_the_handler_is_an_exception_with_the_users_frames(replica):
    error = error_of(replica, "len(5)")
    assert error["message"] == "TypeError: object of type 'int' has no len()"
    assert error["traceback"].splitlines()[1].startswith(f'  File "{replica.sandbox.app}/app.py"')
    assert "_runner" not in error["traceback"]
    assert error["traceback"] in replica.log()


@pytest.mark.parametrize("method", ["run", "run_async"])
def test_sys_exit_fails_the_call_and_not_the_replica(replica, method):
    assert error_of(replica, "sys.exit(3)", method)["message"] == "SystemExit: 3"
    assert replica.call(method, code="1") == 1


def test_results_that_json_lacks(replica):
    assert replica.call("run", code="Point(array.array('i', [1, 2]))") == {"xs": [1, 2]}
    assert "type set" in error_of(replica, "[{1}]")["message"]
    assert "NaN or infinity" in error_of(replica, "[float('nan')]")["message"]


def test_a_print_is_in_the_log_before_the_answer(replica):
    replica.call("run", code="print('héllo')")
    assert "héllo\n" in replica.log()


def test_async_handlers_share_the_loop_of_the_enter_method(replica):
    assert replica.call("run_async", code="asyncio.get_running_loop() is self.loop")


def test_one_call_at_a_time_runs_on_the_main_thread(sandbox):
    assert sandbox(APP).fresh().call("run", code="threading.current_thread() is threading.main_thread()")


def test_calls_overlap_up_to_the_concurrency_and_no_further(sandbox):
    replica = sandbox(APP).fresh(concurrency=4)
    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(replica.call, ["meet_async"] * 4)) == [4] * 4
        threads = set(pool.map(replica.call, ["meet"] * 4))
        threads |= set(pool.map(replica.call, ["meet"] * 12))
    assert len(threads) == 4


def test_a_caller_that_hangs_up_costs_nothing(replica, raw):
    raw.sendall(ECHO * 50)
    raw.close()
    assert replica.call("echo") == "default"


def test_the_http_server_example_echoes():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    command = [sys.executable, EXAMPLES / "http-server/server.py"]
    with subprocess.Popen(command, env={**os.environ, "PORT": str(address[1])}) as server:
        try:
            with socket.socket() as connection:
                wait_until(lambda: connection.connect_ex(address) == 0)
                connection.sendall(ECHO)
                assert read_answer(connection)[1] == {
                    "method": "POST",
                    "path": "/echo",
                    "body": '{"value": 1}',
                }
        finally:
            server.kill()
