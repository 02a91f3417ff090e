"""The real model in examples/minilm, on PyPI's PyTorch."""

import collections
import contextlib

import pytest
from workloads import tier_of

from harness import minilm

# Whichever test runs first pays for the install.
pytestmark = pytest.mark.timeout(minilm.DEPLOY_LIMIT_S + 120)


@pytest.fixture(scope="module")
def example(module_launcher):
    with contextlib.closing(minilm.MiniLM(module_launcher)) as example:
        yield example


@pytest.fixture(scope="module")
def expected():
    embedding = minilm.direct_embedding(minilm.TEXT)
    assert len(embedding) == 384
    return embedding


@pytest.mark.parametrize("name", minilm.ENDPOINTS)
def test_every_tier_gives_the_librarys_embedding(example, expected, name):
    stoker = example.stoker
    embeddings = []

    for tier in ("fork", "warm", "fork", "fresh"):
        if tier != "warm":
            stoker.cool(name, tier)
            assert stoker.replicas(name) == []
        if tier == "fork":
            (template,) = stoker.endpoint(name)["templates"]
            assert (template["snapshot"], template["note"]) == (name == "minilm-snapshot", "")
        response = stoker.call(f"{name}/embed", text=minilm.TEXT)
        assert tier_of(response) == tier
        embeddings.append(response.json())

    assert minilm.is_same_embedding(embeddings[0], expected)
    assert all(embedding == embeddings[0] for embedding in embeddings)


def test_weights_and_wheels_download_once(example):
    example.stoker.cool("minilm", "fresh")
    example.stoker.result("minilm/embed", text=minilm.TEXT)

    assert example.hub.downloads.count("model.safetensors") == 1
    assert set(collections.Counter(example.index.downloads).values()) == {1}
