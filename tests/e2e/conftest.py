"""Moves the whole run into namespaces of its own, and provides the fixtures that start Stoker."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import isolation
from harness.fake_gpus import GpuLauncher
from harness.instance import Launcher
from harness.waiting import SLOWDOWN

TEST_LIMIT_S = 180 * SLOWDOWN
BACKGROUND_CALLS = 32
SHOWN_LOG_LINES = 60


def pytest_configure(config):
    if not isolation.is_inside():
        # Capturing has redirected the standard streams, which the new run must inherit as they were.
        config.pluginmanager.getplugin("capturemanager").stop_global_capturing()
        isolation.rerun_inside()


def pytest_itemcollected(item):
    if not item.get_closest_marker("timeout"):
        item.add_marker(pytest.mark.timeout(TEST_LIMIT_S))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        fixtures = (item.funcargs or {}).values()
        values = [value.launcher if isinstance(value, GpuLauncher) else value for value in fixtures]
        launchers = [value for value in values if isinstance(value, Launcher)]
        for log in (instance.log for launcher in launchers for instance in launcher.instances):
            if log.exists():
                tail = log.read_text(errors="replace").splitlines()[-SHOWN_LOG_LINES:]
                report.sections.append((str(log), "\n".join(tail)))
    return report


@pytest.fixture
def launcher():
    """For a test that stops, kills or configures its own `stoker up`."""
    with Launcher() as launcher:
        yield launcher


@pytest.fixture(scope="module")
def module_launcher():
    with Launcher() as launcher:
        yield launcher


@pytest.fixture
def gpu_launcher():
    """For a test that runs Stoker on a machine with fake GPUs."""
    launcher = GpuLauncher()
    with launcher.cleanups:
        yield launcher


@pytest.fixture(scope="module")
def module_gpu_launcher():
    launcher = GpuLauncher()
    with launcher.cleanups:
        yield launcher


@pytest.fixture(scope="module")
def instance(module_launcher):
    """The `stoker up` that a file's tests share. A file overrides this to give it flags or settings."""
    return module_launcher.start()


@pytest.fixture
def stoker(instance):
    """The shared instance's administrator. The endpoints that a test deploys are deleted after it."""
    yield instance.admin
    instance.admin.delete_endpoints()


@pytest.fixture
def background():
    """Runs calls that a replica is going to hold."""
    pool = ThreadPoolExecutor(BACKGROUND_CALLS)
    yield pool.submit
    pool.shutdown(wait=False)
