"""A tenant sees and reaches only what is its own."""

import dataclasses
import hashlib
import json
import stat

import pytest
from workloads import deploy_server, error_of


@pytest.fixture(scope="module")
def owner(instance):
    owner = instance.add_tenant("owner")
    deploy_server(owner, "private")
    return owner


@pytest.fixture(scope="module")
def stranger(instance):
    return instance.add_tenant("stranger")


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("GET", "", None),
        ("GET", "/logs", None),
        ("GET", "/revisions/1", None),
        ("POST", "/cool", {"to": "fresh"}),
        ("DELETE", "", None),
    ],
)
def test_another_tenants_endpoint_is_not_found(owner, stranger, method, path, body):
    error_of(stranger.api(method, f"/v1/endpoints/private{path}", json=body), 404)

    assert len(owner.replicas("private", "ready")) == 1


def test_the_gateway_does_not_reveal_whether_another_tenants_endpoint_exists(owner, stranger):
    intruder = dataclasses.replace(stranger, name=owner.name)

    existing, absent = (error_of(intruder.call(name), 404) for name in ("private", "absent"))

    assert json.dumps(existing).replace("private", "absent") == json.dumps(absent)


def test_lists_and_names_are_for_each_tenant(stoker, owner, stranger):
    deploy_server(stoker, "private")

    assert json.loads(stranger.cli("endpoint", "list", "--json").stdout) == []
    assert stoker.result("private")["replica"] != owner.result("private")["replica"]


def test_knowing_the_digest_of_anothers_source_gives_nothing(owner, stranger):
    spec = owner.endpoint("private")["spec"]

    missing = stranger.api("POST", "/v1/blobs/missing", json={"digests": [spec["source"]]})
    deployed = stranger.api("PUT", "/v1/endpoints/private", json=spec)

    assert missing.json() == {"digests": [spec["source"]]}
    assert deployed.is_client_error


def test_a_bad_or_missing_token_is_refused(owner):
    forger = dataclasses.replace(owner, token=owner.token[::-1])

    error_of(forger.call("private"), 401)
    error_of(forger.api("GET", "/v1/endpoints"), 401)
    error_of(owner.http.post(owner.url("private")), 401)
    error_of(owner.http.get(f"{owner.api_url}/v1/endpoints"), 401)
    assert "token" in forger.cli("endpoint", "list", status=1).stderr


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("GET", "/v1/nodes", None),
        ("GET", "/v1/tenants", None),
        ("POST", "/v1/tenants", {"name": "sneaked"}),
        ("POST", "/v1/tokens", {"tenant": "default"}),
    ],
)
def test_administration_needs_the_administrator(stranger, method, path, body):
    error_of(stranger.api(method, path, json=body), 403)


def test_a_name_that_the_gateway_uses_is_reserved(stoker):
    assert "reserved" in error_of(stoker.api("POST", "/v1/tenants", json={"name": "v1"}), 400)["message"]


def test_only_the_hashes_of_tokens_are_stored(instance, owner):
    admin_file = instance.data_dir / "admin.token"
    files = [path for path in instance.folder.rglob("*") if path.is_file() and path != admin_file]
    stored = b"".join(path.read_bytes() for path in files)

    for token in (owner.token.encode(), instance.admin.token.encode()):
        assert token not in stored
        assert hashlib.sha256(token).hexdigest().encode() in stored
    assert stat.S_IMODE(admin_file.stat().st_mode) == 0o600
