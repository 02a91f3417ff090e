"""A build follows the node's own index, proxy and CA settings."""

import contextlib
import ssl
import subprocess

import pytest
from workloads import deploy_python

from harness.index import PackageIndex, write_wheel

APP = """
    import stoker

    @stoker.function(image=stoker.Image.host().pip_install("inhouse"))
    def answer():
        import inhouse
        return inhouse.ANSWER
"""
MAKE_CERTIFICATES = """
    key="-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    openssl req -x509 $key -subj /CN=authority -keyout ca.key -out ca.pem
    openssl req -x509 $key -subj /CN=index -keyout index.key -out index.pem -CA ca.pem -CAkey ca.key \
        -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1
"""


@pytest.fixture
def wheels(tmp_path):
    write_wheel(tmp_path, "inhouse", {"inhouse.py": "ANSWER = 42"})
    return tmp_path


def answer_with(launcher, **settings):
    stoker = launcher.start(env=settings).admin
    deploy_python(stoker, APP)
    return stoker.result("answer")


def test_the_index_may_come_from_pips_configuration_file(launcher, wheels):
    with contextlib.closing(PackageIndex(wheels)) as index:
        (wheels / "pip.conf").write_text(f"[global]\nindex-url = {index.index_url}\n")

        assert answer_with(launcher, PIP_CONFIG_FILE=str(wheels / "pip.conf")) == 42


def test_an_index_that_only_the_proxy_can_reach(launcher, wheels):
    # The index ignores the host in a request's URL, so it can play the proxy in front of itself.
    with contextlib.closing(PackageIndex(wheels)) as proxy:
        assert answer_with(launcher, PIP_INDEX_URL="http://index.test/simple", http_proxy=proxy.url) == 42


def test_an_index_with_a_private_authority(launcher, wheels):
    subprocess.run(["sh", "-ec", MAKE_CERTIFICATES], cwd=wheels, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(wheels / "index.pem", wheels / "index.key")

    with contextlib.closing(PackageIndex(wheels, tls)) as index:
        assert (
            answer_with(launcher, PIP_INDEX_URL=index.index_url, SSL_CERT_FILE=str(wheels / "ca.pem")) == 42
        )
