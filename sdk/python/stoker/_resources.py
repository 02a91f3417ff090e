"""What an endpoint runs on: its image and its GPUs."""

from __future__ import annotations

from collections.abc import Sequence
from types import TracebackType

from ._errors import UsageError

# What `with image.imports():` held back, kept to explain the NameError that may follow.
skipped_imports: list[tuple[Image, ImportError]] = []


class GPU:
    """Whole GPUs, a share of one (`memory`, `compute`) or a slice (`mig`)."""

    def __init__(
        self,
        *,
        count: int | None = None,
        memory: str | None = None,
        compute: str | None = None,
        models: str | Sequence[str] | None = None,
        min_memory: str | None = None,
        mig: str | None = None,
    ) -> None:
        if isinstance(models, str):
            models = [models]
        given = {
            "count": count,
            "memory": memory,
            "compute": compute,
            "models": models,
            "min_memory": min_memory,
            "mig": mig,
        }
        self._fields = {name: value for name, value in given.items() if value is not None}

    def to_spec(self) -> dict[str, object]:
        return dict(self._fields) or {"count": 1}

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self._fields.items())
        return f"GPU({fields})"


class Image:
    """A base and the steps that build on it. Each step returns a new image."""

    def __init__(self, base: str, installs: tuple[tuple[str, ...], ...] = ()) -> None:
        self._base = base
        self._installs = installs

    @classmethod
    def host(cls) -> Image:
        """The node's system folders, read-only."""
        return cls("host")

    def pip_install(self, *packages: str | Sequence[str]) -> Image:
        """Adds packages, each written as on pip's command line: "torch", "numpy<3"."""
        flat: list[object] = []
        for item in packages:
            flat.extend(item if isinstance(item, list | tuple) else [item])
        names = tuple(item for item in flat if isinstance(item, str) and item.strip())
        if not names or len(names) != len(flat):
            raise UsageError(f'pip_install takes package names, as in pip_install("torch"), but got {flat!r}')
        return Image(self._base, (*self._installs, names))

    def imports(self) -> _ImageImports:
        """A `with` block for imports that only this image needs to have."""
        return _ImageImports(self)

    def to_spec(self) -> str | dict[str, object]:
        if not self._installs:
            return self._base
        return {"base": self._base, "steps": [{"pip_install": list(names)} for names in self._installs]}

    def __repr__(self) -> str:
        return f"Image({self.to_spec()!r})"


class _ImageImports:
    """Holds errors back in a sandbox too: a file may declare several images, and a sandbox has one.

    The runner raises those that belong to its own image.
    """

    def __init__(self, image: Image) -> None:
        self._image = image

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        if not isinstance(error, ImportError):
            return False
        skipped_imports.append((self._image, error))
        return True
