import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import stoker


class Gateway(BaseHTTPRequestHandler):
    """Stands for the API and the gateway at once, and answers a call with the call itself."""

    def do_GET(self):
        assert self.path == "/v1/info"
        if self.headers["Authorization"] != "Bearer good":
            self.answer(401, {"error": {"code": "unauthorized", "message": "the token is not valid"}})
        else:
            self.answer(200, {"gateway_url": f"{self.server.url}/gateway/", "tenant": "team"})

    def do_POST(self):
        arguments = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.endswith("/raises"):
            error = {"code": "exception", "message": "KeyError: 1", "traceback": 'File "app.py", line 3'}
            self.answer(500, {"error": error})
        else:
            self.answer(200, [self.path, self.headers["Authorization"], arguments])

    def answer(self, status, document):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())


@pytest.fixture(autouse=True)
def url(monkeypatch, tmp_path):
    with HTTPServer(("127.0.0.1", 0), Gateway) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("STOKER_URL", server.url)
        monkeypatch.setenv("STOKER_TOKEN", "good")
        monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
        yield server.url
        server.shutdown()


def save_login(folder, text):
    (folder / "stoker").mkdir()
    (folder / "stoker/login.json").write_text(text)


def test_remote_names_its_arguments_and_leaves_defaults_to_the_endpoint():
    @stoker.function()
    def word_count(text, limit=5, **more): ...

    assert word_count.remote("a", x=1) == ["/gateway/team/word-count", "Bearer good", {"text": "a", "x": 1}]
    with pytest.raises(TypeError, match="text"):
        word_count.remote()
    with pytest.raises(stoker.UsageError, match="type bytes"):
        word_count.remote(b"a")


def test_a_method_is_the_path():
    @stoker.cls(name="model")
    class Model:
        @stoker.method()
        def embed(self, text): ...

    expected = ["/gateway/team/model/embed", "Bearer good", {"text": "a"}]
    assert Model().embed.remote("a") == Model.embed.remote("a") == expected
    assert stoker.lookup("model").embed.remote(text="a") == expected


def test_a_remote_exception_carries_its_traceback():
    with pytest.raises(stoker.RemoteError, match=r'(?s)KeyError: 1.*File "app.py"') as raised:
        stoker.lookup("raises").remote()
    assert (raised.value.status, raised.value.traceback) == (500, 'File "app.py", line 3')


def test_a_refusal_carries_its_status_and_code(monkeypatch):
    monkeypatch.setenv("STOKER_TOKEN", "bad")
    with pytest.raises(stoker.CallError, match="not valid") as raised:
        stoker.lookup("f").remote()
    assert (raised.value.status, raised.value.code) == (401, "unauthorized")


def test_the_saved_login_is_used_without_the_variables(monkeypatch, tmp_path, url):
    save_login(tmp_path, json.dumps({"url": url, "token": "good"}))
    monkeypatch.delenv("STOKER_URL")
    monkeypatch.delenv("STOKER_TOKEN")
    assert stoker.lookup("f").remote() == ["/gateway/team/f", "Bearer good", {}]


@pytest.mark.parametrize(
    ("login", "problem"),
    [('{"url": "http://other.invalid", "token": "good"}', "no token for"), ("[", "remove it")],
)
def test_a_login_that_is_for_another_server_or_damaged_is_not_used(monkeypatch, tmp_path, login, problem):
    save_login(tmp_path, login)
    monkeypatch.delenv("STOKER_TOKEN")
    with pytest.raises(stoker.UsageError, match=problem):
        stoker.lookup("f").remote()


def test_a_server_that_is_down_gets_a_next_step(monkeypatch):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        monkeypatch.setenv("STOKER_URL", f"http://127.0.0.1:{not_listening.getsockname()[1]}")
        with pytest.raises(stoker.CallError, match="that Stoker is up"):
            stoker.lookup("f").remote()
