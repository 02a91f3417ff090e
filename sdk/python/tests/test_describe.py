import json
import subprocess
import sys

import pytest
from keeper import EXAMPLES, SDK, Sandbox, write_files

HELLO = "import stoker\n@stoker.function()\ndef f():\n    return __name__\n"


@pytest.fixture
def describe(tmp_path):
    def run(file, files=None, code=0):
        write_files(tmp_path, files or {})
        output = tmp_path / "out.json"
        command = [sys.executable, SDK / "stoker/_describe.py", file, output]
        result = subprocess.run(command, cwd=tmp_path, env={}, capture_output=True, text=True, timeout=60)
        assert result.returncode == code, result.stderr
        assert not list(tmp_path.rglob("__pycache__"))
        return result.stderr if code else json.loads(output.read_text())

    return run


def test_specs_hold_the_given_fields_and_no_others(describe, tmp_path):
    source = """
        import datetime, stoker
        image = stoker.Image.host().pip_install("a", "b")
        with image.imports():
            import not_installed_here

        @stoker.function(cpu=0.5, gpu="H100:2", timeout="90s", keep_warm=datetime.timedelta(minutes=2))
        def word_count(text): ...
        alias = word_count

        @stoker.cls(image=image, gpu=stoker.GPU(memory="4Gi", models="A100"), volumes={"/w": "w"})
        class MyHTTPModel2:
            @stoker.enter(snapshot=True)
            def load(self): ...
            @stoker.method()
            def run(self): ...

        class Subclass(MyHTTPModel2): ...
    """
    assert describe("app.py", {"app.py": source}) == [
        {
            "kind": "Endpoint",
            "name": "word-count",
            "python": {"entry": "app:word_count", "snapshot": False},
            "image": "host",
            "source": str(tmp_path),
            "cpu": 0.5,
            "gpu": "H100:2",
            "timeout": "90s",
            "keep_warm": 120,
        },
        {
            "kind": "Endpoint",
            "name": "my-http-model2",
            "python": {"entry": "app:MyHTTPModel2", "snapshot": True},
            "image": {"base": "host", "steps": [{"pip_install": ["a", "b"]}]},
            "source": str(tmp_path),
            "gpu": {"memory": "4Gi", "models": ["A100"]},
            "volumes": {"/w": "w"},
        },
    ]


LAYOUTS = {
    "my-app.py": ({"my-app.py": HELLO}, "my-app"),
    "app.v2.py": ({"app.v2.py": HELLO}, "app_v2"),
    "pkg/app.py": (
        {"pkg/__init__.py": "", "pkg/b.py": "", "pkg/app.py": "from . import b\n" + HELLO},
        "pkg.app",
    ),
    "pkg/__init__.py": ({"pkg/__init__.py": HELLO}, "pkg"),
    "v1.0/app.py": (
        {"v1.0/b.py": "", "v1.0/app.py": "import b\n" + HELLO.replace("n()", "n(source='..')")},
        "app",
    ),
    "server.py": (
        {
            "_client.py": "mine = 1",
            "record.py": "mine = 1",
            "server.py": "from _client import mine\nfrom record import mine\n" + HELLO,
        },
        "server",
    ),
}


@pytest.mark.parametrize("file", LAYOUTS)
def test_the_runner_loads_what_describe_found(describe, tmp_path, file):
    files, module_name = LAYOUTS[file]
    [spec] = describe(file, files)
    assert spec["source"] == str(tmp_path)
    with Sandbox(tmp_path, spec["python"]["entry"], app=tmp_path) as sandbox:
        assert sandbox.learn().call() == module_name
        assert sandbox.template().fork().serve().call() == module_name


def test_the_traceback_is_the_users_own(describe):
    errors = describe("app.py", {"app.py": "import helper", "helper.py": "1 / 0"}, code=1)
    frames = [line.split("/")[-1] for line in errors.splitlines() if line.startswith("  File")]
    assert frames == ['app.py", line 1, in <module>', 'helper.py", line 1, in <module>']
    assert "ZeroDivisionError" in errors


@pytest.mark.parametrize(
    ("source", "code", "advice"),
    [
        ("import not_installed_here", 1, "`with image.imports():` and add its package"),
        (
            "import stoker\nwith stoker.Image.host().imports():\n import absent\nabsent.x",
            1,
            "inside functions",
        ),
        ("import sys; sys.exit(0)", 1, '__name__ == "__main__"'),
        ("def f(:", 1, "SyntaxError"),
        ("x = 1", 2, "has no endpoints"),
        ("import stoker\n@stoker.function\ndef f(): ...", 2, "write @stoker.function()"),
        (HELLO + "@stoker.function(name='f')\ndef g(): ...", 2, "f and g are both named 'f'"),
        (HELLO.replace("n()", "n(source='data')"), 2, "name a folder that holds"),
        (HELLO.replace("n()", "n(env={'A': object()})"), 2, "env= of f cannot be"),
    ],
)
def test_a_failure_gives_a_next_step(describe, source, code, advice):
    errors = describe("app.py", {"app.py": source}, code=code)
    assert advice in errors
    assert str(SDK) not in errors


def test_a_missing_file_and_one_named_like_the_standard_library_are_refused(describe):
    assert "not a Python file" in describe("absent.py", code=2)
    assert "rename it" in describe("queue.py", {"queue.py": HELLO}, code=2)


def test_the_examples_describe_without_their_packages(describe):
    assert [spec["name"] for spec in describe(EXAMPLES / "hello/app.py")] == ["word-count"]
    snapshots = {spec["name"]: spec["python"]["snapshot"] for spec in describe(EXAMPLES / "minilm/app.py")}
    assert snapshots == {"minilm": False, "minilm-snapshot": True}
