"""The fork tier on PyPI's PyTorch, and the MiniLM example on the real model."""

import json
import os
import subprocess

import pytest
from keeper import EXAMPLES, WAIT_LIMIT_S, Sandbox

EVALUATE = """
import hashlib, numpy, os, stoker, torch

def multiply():
    a = torch.arange(512 * 512, dtype=torch.float32).reshape(512, 512).sin()
    return hashlib.sha256((a @ a).exp().numpy().tobytes() + (a.numpy() @ a.numpy()).tobytes()).hexdigest()

at_import = multiply()

@stoker.function()
def handler(code):
    return eval(code, globals())
"""
COMPUTE = "[at_import, multiply(), torch.get_num_threads()]"
DRAWS = "[torch.rand(4), numpy.random.rand(4), rng.random(4)]"
TEXT = "A real model, from zero."


def required(variable):
    assert os.environ.get(variable), (
        f"{variable} is not set: ./test.sh installs PyTorch and the model, and sets it"
    )
    return os.environ[variable]


@pytest.fixture(scope="module")
def python():
    return required("STOKER_TEST_TORCH_PYTHON")


def snapshot_and_fresh(box):
    """Starts both at once, since each takes seconds."""
    fresh = box.replica().send_serve()
    template = box.template(snapshot=True)
    fresh.expect("ready")
    return template, fresh


def test_children_compute_in_parallel_after_the_template_did_and_get_new_seeds(sandbox, python):
    source = "import numpy, torch\nrng = numpy.random.default_rng()\ntorch.rand(1), numpy.random.rand()"
    box = sandbox(source + EVALUATE, python=python)
    snapshot, fresh = snapshot_and_fresh(box)
    fresh.expect("learned")
    expected = fresh.call(code=COMPUTE)
    for template in (snapshot, box.template()):
        children = [template.fork().stand_by().serve() for _ in range(2)]
        for child in children:
            assert child.call(code=COMPUTE) == expected
        first, second = (child.call(code=DRAWS) for child in children)
        assert all(a != b for a, b in zip(first, second, strict=True))


# The second hides libgomp's way to stop its pool, which the wheels of older PyTorch releases lack.
@pytest.mark.parametrize("prelude", ["", "import stoker._runner.threads as t; t.OMP_PAUSE = 'absent'\n"])
def test_the_users_seeds_and_count_of_threads_hold(sandbox, python, prelude):
    source = """
import numpy, torch
torch.set_num_threads(3)
torch.manual_seed(1), numpy.random.seed(2)
rng = numpy.random.default_rng(3)
torch.rand(1), numpy.random.rand(), rng.random()
"""
    template, fresh = snapshot_and_fresh(sandbox(prelude + source + EVALUATE, python=python))
    child = template.fork().serve()
    assert child.call(code=COMPUTE)[1:] == [fresh.call(code="multiply()"), 3]
    assert child.call(code=DRAWS) == fresh.call(code=DRAWS)


def test_a_template_sees_the_gpu_without_initialising_cuda(sandbox, python, fake_driver):
    source = "import ctypes, torch\ndevice = 'cuda' if torch.cuda.is_available() else 'cpu'"
    child = sandbox(source + EVALUATE, python=python, env=fake_driver).template(snapshot=True).fork().serve()
    assert child.call(code="[device, ctypes.CDLL('libcuda.so.1').cuInit(0)]") == ["cuda", 0]
    assert child.call(code="ctypes.CDLL('libnvidia-ml.so.1').nvmlShutdown()") == 1


def test_tqdm_and_tokenizers_work_in_the_template_and_in_its_children(sandbox, python):
    source = """
        import os, stoker, tokenizers, tqdm
        tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0, "b": 1}, "a"))

        @stoker.function()
        def handler(keep_lock=False):
            ids = [item.ids[0] for item in tqdm.tqdm(tokenizer.encode_batch(["a", "b"] * 50))]
            if keep_lock:
                tqdm.tqdm.get_lock().acquire()
            return sum(ids), os.environ.get("TOKENIZERS_PARALLELISM")

        handler()
    """
    template = sandbox(source, python=python).template(snapshot=True)
    assert template.fork().serve().call(keep_lock=True) == [50, None]
    assert template.fork().serve().call() == [50, None]


def test_an_idle_connection_to_the_hub_does_not_spoil_a_snapshot(sandbox, python):
    source = """
        import huggingface_hub, os, stoker

        @stoker.function()
        def handler():
            return huggingface_hub.get_session().post(os.environ["HUB"]).json()

        handler()
    """
    hub = sandbox("import stoker\nhandler = stoker.function(name='hub')(lambda: 'weights')").fresh()
    box = sandbox(source, python=python, env={"HUB": f"http://127.0.0.1:{hub.address[1]}/"})
    assert box.template(snapshot=True).fork().serve().call() == "weights"


def test_minilm_gives_the_librarys_own_embedding_in_every_tier(tmp_path, python):
    env = {"HF_HOME": required("STOKER_TEST_HF_HOME"), "HF_HUB_OFFLINE": "1", "CUDA_VISIBLE_DEVICES": ""}
    options = {"app": EXAMPLES / "minilm", "python": python, "env": env}
    directly = (
        "from sentence_transformers import SentenceTransformer as S;"
        f"print(S('sentence-transformers/all-MiniLM-L6-v2').encode({TEXT!r}).tolist())"
    )
    with (
        Sandbox(tmp_path, "app:MiniLM", **options) as box,
        Sandbox(tmp_path, "app:MiniLMSnapshot", **options) as snapshot_box,
        subprocess.Popen([python, "-c", directly], env=box.env, stdout=subprocess.PIPE) as library,
    ):
        fresh = box.learn()
        expected = json.loads(library.communicate(timeout=WAIT_LIMIT_S)[0])
        assert len(expected) == 384
        assert fresh.call("embed", text=TEXT) == expected

        snapshot = snapshot_box.unprepared()
        snapshot.send("prepare", snapshot=True)
        default = box.template()
        snapshot.expect("prepared")
        for template in (default, snapshot):
            # The second child has faulted in the pages that the first one used.
            for _ in range(2):
                child = template.fork().stand_by().serve()
                assert child.call("embed", text=TEXT) == expected
                assert child.stop() == 0


def test_the_template_builds_the_table_that_transformers_would_build_in_each_replica(sandbox, python):
    source = """
        import stoker
        from transformers import conversion_mapping

        @stoker.function()
        def handler():
            return conversion_mapping._checkpoint_conversion_mapping_cache is not None
    """
    box = sandbox(source, python=python)
    assert box.learn().call() is False
    assert box.template().fork().serve().call() is True
