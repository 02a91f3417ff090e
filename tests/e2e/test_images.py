"""pip_install, against an index on loopback that serves wheels made here."""

import contextlib

import pytest
from workloads import deploy_python, python_app, tier_of

from harness.index import PackageIndex, write_wheel

# TOKEN is drawn at import, so replicas share it only if their template did the import.
LIBRARY = "import os\nTOKEN = os.urandom(8).hex()\n"
APP = """
    import importlib.util, os, stoker

    image = stoker.Image.host().pip_install("{package}")
    with image.imports():
        import {package} as library

    @stoker.function(name="{name}", image=image)
    def describe():
        # Nothing imports the second module, so only the build can have compiled it.
        unused = importlib.util.find_spec("{package}_unused")
        return dict(token=library.TOKEN, is_compiled=os.path.exists(unused.cached))
"""


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    return tmp_path_factory.mktemp("wheels")


@pytest.fixture(scope="module")
def index(wheels):
    with contextlib.closing(PackageIndex(wheels)) as index:
        yield index


@pytest.fixture(scope="module")
def instance(module_launcher, index):
    return module_launcher.start(env={"PIP_INDEX_URL": index.index_url})


def publish(wheels, package):
    return write_wheel(wheels, package, {f"{package}.py": LIBRARY, f"{package}_unused.py": ""})


def builds(tenant, name):
    lines = tenant.api("GET", f"/v1/endpoints/{name}/logs").json()["lines"]
    return [line["text"] for line in lines if line["origin"] == "build"]


@pytest.mark.kernel
def test_an_image_is_built_once_and_byte_compiled(stoker, wheels, index):
    wheel = publish(wheels, "once")

    deploy_python(stoker, APP.format(package="once", name="first"))
    # With the wheel gone from the index, a second build would fail.
    wheel.unlink()
    deploy_python(stoker, APP.format(package="once", name="second"))

    assert stoker.result("second")["is_compiled"]
    assert index.downloads.count(wheel.name) == 1
    assert builds(stoker, "first") != []
    assert builds(stoker, "second") == []


def test_the_default_template_holds_the_libraries_that_the_code_imports(stoker, wheels):
    publish(wheels, "held")
    deploy_python(stoker, APP.format(package="held", name="model"))
    tokens = []

    for tier in ("fork", "fork", "fresh"):
        stoker.cool("model", tier)
        response = stoker.call("model")
        assert tier_of(response) == tier
        tokens.append(response.json()["token"])

    assert tokens[0] == tokens[1] != tokens[2]


def test_a_missing_package_fails_the_deploy_and_can_be_fixed(instance, stoker, wheels):
    app = python_app(APP.format(package="latecomer", name="model"))

    failed = stoker.cli("deploy", app, status=1)

    assert "latecomer" in failed.stderr
    instance.wait_for_no_leftovers()
    publish(wheels, "latecomer")
    stoker.cli("deploy", app)
    assert stoker.result("model")["token"]
