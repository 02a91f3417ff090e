"""Children inherit random generators. Those that the system seeded get new seeds; the user's seeds stay."""

from __future__ import annotations

import random
import sys
import weakref
from collections.abc import Iterable
from typing import Any

from .hooks import AfterImport

_GLOBAL_RANDOM: random.Random = random.random.__self__  # type: ignore[attr-defined]


class Seeds:
    def __init__(self, after_import: AfterImport) -> None:
        self._unseeded_randoms = weakref.WeakValueDictionary({id(_GLOBAL_RANDOM): _GLOBAL_RANDOM})
        self._global_state: tuple[Any, ...] | None = None
        self._numpy_entropies: set[int] = set()
        self._unseeded_bit_generators: list[Any] = []
        self._system_torch_seed: int | None = None
        self._originals: list[tuple[object, str, object]] = []
        self._watch_random()
        after_import.add("numpy.random", self._watch_numpy)
        after_import.add("torch", self._watch_torch)

    def settle(self, objects: Iterable[Any]) -> None:
        """Decides, among all the template's objects, what its children will reseed."""
        numpy_random = sys.modules.get("numpy.random")
        if numpy_random is not None and self._numpy_entropies:
            kind = numpy_random.BitGenerator
            generators = (item for item in objects if kind in type(item).__mro__)
            self._unseeded_bit_generators = [item for item in generators if self._seeded_by_system(item)]
        # The random module reseeds itself in a child, which would undo the user's seed.
        self._global_state = None if id(_GLOBAL_RANDOM) in self._unseeded_randoms else random.getstate()

    def reseed_in_child(self) -> None:
        for owner, name, original in self._originals:
            setattr(owner, name, original)
        if self._global_state is not None:
            random.setstate(self._global_state)
        for generator in self._unseeded_randoms.values():
            random.Random.seed(generator)
        for bit_generator in self._unseeded_bit_generators:
            bit_generator.__init__()
        torch = sys.modules.get("torch")
        if torch is not None and self._system_torch_seed is not None:
            generator = torch.default_generator
            if generator.initial_seed() == self._system_torch_seed:
                generator.seed()

    def _replace(self, owner: object, name: str, replacement: object) -> None:
        self._originals.append((owner, name, getattr(owner, name)))
        setattr(owner, name, replacement)

    def _watch_random(self) -> None:
        real_seed = random.Random.seed
        real_setstate = random.Random.setstate

        def seed(generator: random.Random, a: Any = None, version: int = 2) -> None:
            real_seed(generator, a, version)
            if a is None:
                self._unseeded_randoms[id(generator)] = generator
            else:
                self._unseeded_randoms.pop(id(generator), None)

        def setstate(generator: random.Random, state: tuple[Any, ...]) -> None:
            real_setstate(generator, state)
            self._unseeded_randoms.pop(id(generator), None)

        self._replace(random.Random, "seed", seed)
        self._replace(random.Random, "setstate", setstate)
        self._replace(random, "seed", _GLOBAL_RANDOM.seed)
        self._replace(random, "setstate", _GLOBAL_RANDOM.setstate)

    def _watch_numpy(self, numpy_random: Any) -> None:
        """Notes the entropy that numpy draws from the system, which each generator keeps."""
        real_randbits = numpy_random.bit_generator.randbits

        def randbits(bits: int) -> int:
            entropy: int = real_randbits(bits)
            self._numpy_entropies.add(entropy)
            return entropy

        self._replace(numpy_random.bit_generator, "randbits", randbits)
        self._numpy_entropies.add(numpy_random.mtrand._rand._bit_generator._seed_seq.entropy)

    def _seeded_by_system(self, bit_generator: Any) -> bool:
        # numpy.random.seed drops the seed sequence.
        entropy = getattr(bit_generator._seed_seq, "entropy", None)
        return isinstance(entropy, int) and entropy in self._numpy_entropies

    def _watch_torch(self, torch: Any) -> None:
        self._system_torch_seed = torch.default_generator.initial_seed()
