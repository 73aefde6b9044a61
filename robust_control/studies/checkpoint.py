"""A folder that keeps a study's finished tasks."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from robust_control.arrays import Array
from robust_control.errors import ModelError
from robust_control.runtime.files import replacing

Task = tuple[int, ...]


class Checkpoint:
    """With no folder, it keeps nothing."""

    def __init__(self, folder: str | os.PathLike[str] | None) -> None:
        if not isinstance(folder, str | os.PathLike | None):
            raise ModelError(f"checkpoint={folder!r} must be the path of a folder, or None.")
        self._folder = None if folder is None else Path(folder)
        self.settings: dict[str, Any] | None = None
        if self._folder is None:
            return
        with self._explaining_failure():
            if self._folder.is_file():
                raise ModelError(f"The checkpoint {folder} is a file. Name a folder, which need not exist.")
            if (path := self._folder / "settings.json").exists():
                try:
                    self.settings = dict(json.loads(path.read_bytes()))
                except (TypeError, ValueError):
                    raise self.mismatch("its settings.json is not a study's") from None

    @contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ModelError(
                f"The checkpoint {self._folder} cannot be used: {error}. Name a folder that you can write "
                "to, on a disk with room."
            ) from error

    def mismatch(self, why: str) -> ModelError:
        return ModelError(
            f"The checkpoint {self._folder} belongs to a study with different settings: {why}. Restore "
            "them, or use a new folder."
        )

    def claim(self, settings: dict[str, Any]) -> None:
        if self._folder is None:
            return
        has_trials = any(self._folder.glob("trial-*.npy"))
        if self.settings is None or ("study" in self.settings and not has_trials):  # nothing to protect
            if has_trials:
                raise self.mismatch("it has trials but no settings.json")
            with self._explaining_failure():
                self._folder.mkdir(parents=True, exist_ok=True)
                with replacing(self._folder / "settings.json") as draft:
                    draft.write_text(json.dumps(settings, indent=1))
            return
        for name, value in json.loads(json.dumps(settings)).items():
            if value != self.settings.get(name):
                raise self.mismatch(f"{name} was {self.settings.get(name)}, and is now {value}")

    def _path(self, task: Task) -> Path:
        assert self._folder is not None
        return self._folder / f"trial-{'-'.join(map(str, task))}.npy"

    def get(self, task: Task) -> Array | None:
        """A damaged result counts as missing, and is computed again."""
        try:
            return None if self._folder is None else np.load(self._path(task))
        except (OSError, ValueError, EOFError):
            return None

    def put(self, task: Task, result: Array) -> None:
        if self._folder is not None:
            with self._explaining_failure(), replacing(self._path(task)) as draft, draft.open("wb") as file:
                np.save(file, result)
