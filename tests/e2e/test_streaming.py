"""Bodies flow through the gateway as they are written, in both directions."""

import http.client
import re

import httpx
import pytest
from websockets.sync.client import connect
from workloads import begin_call, deploy_server, release

FLOOD_MEBIBYTES = 128
# Socket buffers on the way hold a few mebibytes; a gateway without back-pressure would take it all.
MAX_BYTES_IN_TRANSIT = 48 << 20


def response_on(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    assert response.status == 200
    return response


def test_an_event_arrives_before_the_next_is_written(stoker):
    deploy_server(stoker, "web")

    with stoker.http.stream("GET", stoker.url("web/events"), headers=stoker.authorization) as response:
        events = filter(None, response.iter_lines())
        assert response.headers["Content-Type"] == "text/event-stream"
        assert next(events) == "data: first"
        release(stoker.only_replica("web"))
        assert list(events) == ["data: second"]


def test_chunks_flow_both_ways_at_once(stoker):
    deploy_server(stoker, "web")

    with begin_call(stoker, "web/shout") as connection:
        connection.sendall(b"3\r\none\r\n")
        response = response_on(connection)
        assert response.read(3) == b"ONE"
        connection.sendall(b"3\r\ntwo\r\n")
        assert response.read(3) == b"TWO"
        connection.sendall(b"0\r\n\r\n")
        assert response.read() == b""


def test_a_slow_reader_holds_the_replica_back_and_loses_nothing(stoker):
    deploy_server(stoker, "web")

    with begin_call(stoker, "web/flood", {"mebibytes": FLOOD_MEBIBYTES}) as connection:
        stoker.wait_for_log("web", "stalled")
        sent = int(re.search(r"stalled after (\d+)", stoker.logs("web"))[1])
        received = len(response_on(connection).read())

    assert sent < MAX_BYTES_IN_TRANSIT
    assert received == FLOOD_MEBIBYTES << 20


def test_a_websocket_is_a_call_for_as_long_as_it_is_open(stoker):
    deploy_server(stoker, "web")
    url = stoker.url("web/websocket").replace("http://", "ws://")

    with connect(url, additional_headers=stoker.authorization) as websocket:
        for message in ("text", b"\0binary\xff"):
            websocket.send(message)
            assert websocket.recv() == message
        stoker.wait_for_load("web", in_flight=1, queued=0)

    stoker.wait_for_load("web", in_flight=0, queued=0)


def test_silence_between_bytes_has_its_own_deadline(stoker):
    deploy_server(stoker, "web", idle_timeout="500ms")

    with stoker.http.stream("GET", stoker.url("web/events"), headers=stoker.authorization) as response:
        events = filter(None, response.iter_lines())
        assert next(events) == "data: first"
        # A stream that was cut must not look complete.
        with pytest.raises((httpx.RemoteProtocolError, httpx.ReadError)):
            next(events)
