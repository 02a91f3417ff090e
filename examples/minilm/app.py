"""stoker deploy examples/minilm/app.py
stoker invoke minilm --data '{"text": "A real model, from zero."}'
"""

import stoker

MODEL = "sentence-transformers/all-MiniLM-L6-v2"

image = stoker.Image.host().pip_install("sentence-transformers")

with image.imports():
    import torch
    from sentence_transformers import SentenceTransformer


def load_model() -> "SentenceTransformer":
    try:
        # Once the weights are in the tenant's cache, a start asks the network nothing.
        return SentenceTransformer(MODEL, device="cpu", local_files_only=True)
    except OSError:
        return SentenceTransformer(MODEL, device="cpu")


def move_to_gpu(model: "SentenceTransformer") -> None:
    if torch.cuda.is_available():
        model.to("cuda")


@stoker.cls(name="minilm", image=image, gpu=stoker.GPU(memory="2Gi"))
class MiniLM:
    """Each replica forks with the imports done, and loads the model."""

    @stoker.enter()
    def load(self) -> None:
        self.model = load_model()
        move_to_gpu(self.model)

    @stoker.method()
    def embed(self, text: str) -> list[float]:
        return [float(value) for value in self.model.encode(text)]


@stoker.cls(name="minilm-snapshot", image=image, gpu=stoker.GPU(memory="2Gi"))
class MiniLMSnapshot:
    """Each replica forks with the model loaded too. CUDA does not survive a fork, so it comes after."""

    @stoker.enter(snapshot=True)
    def load(self) -> None:
        self.model = load_model()
        # A first call fills caches that every replica then inherits. Where there is a GPU it would also
        # initialise CUDA, even with the model on the CPU.
        if not torch.cuda.is_available():
            self.model.encode("warm up")

    @stoker.enter()
    def to_gpu(self) -> None:
        move_to_gpu(self.model)

    @stoker.method()
    def embed(self, text: str) -> list[float]:
        return [float(value) for value in self.model.encode(text)]
