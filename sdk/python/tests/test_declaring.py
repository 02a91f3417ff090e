import pickle
import re
import subprocess
import sys

import pytest
from keeper import SDK

import stoker


@stoker.function(cpu=0.5)
def add(a, b=1):
    """Adds."""
    return a + b


def test_a_function_still_works_locally():
    assert (add(1), add.local(1, b=2)) == (2, 3)
    assert (add.__name__, add.__doc__) == ("add", "Adds.")
    assert pickle.loads(pickle.dumps(add)) is add


def test_local_runs_the_enter_methods_once_with_the_snapshot_first():
    steps = []

    class Base:
        @stoker.enter()
        async def connect(self):
            steps.append("connect")

    @stoker.cls()
    class Model(Base):
        @stoker.enter(snapshot=True)
        def load(self):
            steps.append("load")

        @stoker.method()
        def double(self, x):
            return x * 2

        @stoker.method()
        def quadruple(self, x):
            return self.double(self.double(x))

    model = Model()
    assert (model.double.local(1), model.quadruple.local(1)) == (2, 4)
    assert steps == ["load", "connect"]
    with pytest.raises(stoker.UsageError, match=r"Model\(\).double.local"):
        Model.double.local(1)


MISUSES = {
    "@stoker.function\ndef f(): ...": "write @stoker.function()",
    "@stoker.cls\nclass C: ...": "write @stoker.cls()",
    "@stoker.method\ndef f(self): ...": "write @stoker.method()",
    "@stoker.enter\ndef f(self): ...": "write @stoker.enter()",
    "stoker.function('name')": "keyword arguments only",
    "stoker.function(gpus=1)": "Did you mean 'gpu'?",
    "stoker.function(zzz=1)": "Its fields are name, image",
    "stoker.function(port=80)": "for an HTTP server",
    "stoker.cls(snapshot=True)": "@stoker.enter(snapshot=True)",
    "stoker.method(gpu=1)": "fields go on @stoker.cls()",
    "stoker.enter(snap=True)": "only snapshot=",
    "@stoker.cls()\nclass C: ...": "no methods",
    "@stoker.cls()\ndef f(): ...": "use @stoker.function()",
    "@stoker.function()\nclass C: ...": "use @stoker.cls()",
    "@stoker.function()\ndef f(self): ...": "use @stoker.method()",
    "@stoker.function()\ndef f(): yield": "is a generator",
    "@stoker.function()\ndef f(a, /): ...": "by name",
    "@stoker.function(name=3)\ndef f(): ...": "must be text",
    "@stoker.enter()\ndef f(self, path): ...": "remove 'path'",
    "@stoker.method()\n@staticmethod\ndef f(): ...": "not on a staticmethod",
    "@stoker.enter()\n@stoker.method()\ndef f(self): ...": "keep one",
    "@stoker.cls()\nclass C:\n def __init__(self, n): ...\n @stoker.method()\n def f(self): ...": "'n' needs",
    "stoker.Image.host().pip_install()": "takes package names",
    "stoker.Image.host().pip_install('a', 3)": "takes package names",
}


@pytest.mark.parametrize("source", MISUSES)
def test_misuse_says_what_to_write(source):
    with pytest.raises(stoker.UsageError, match=re.escape(MISUSES[source])):
        exec(source, {"stoker": stoker})


def test_an_image_step_leaves_the_first_image_alone():
    base = stoker.Image.host()
    derived = base.pip_install("a", ["b", "c"]).pip_install("d")
    assert base.to_spec() == "host"
    assert derived.to_spec()["steps"] == [{"pip_install": ["a", "b", "c"]}, {"pip_install": ["d"]}]


def test_importing_the_sdk_loads_nothing_heavy():
    code = "import stoker, sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-SBc", code], cwd=SDK, env={}, text=True).split()
    assert "stoker" in loaded
    assert not {"inspect", "dataclasses", "asyncio", "ssl", "http", "socket", "json"} & set(loaded)
