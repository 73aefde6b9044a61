"""Replacing a file in one step."""

import hashlib
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A temporary file that takes the place of `path` only if the block finishes.

    Writers of one path take turns with one temporary name, so each clears what a killed one left.
    """
    target = Path(path).resolve()
    name = hashlib.sha256(os.fsencode(target.name)).hexdigest()[:32]
    with ExitStack() as cleanup:
        try:
            # The lock is a file of its own, because HDF5 locks the one that it writes.
            cleanup.enter_context(_locked(target.with_name(f".{name}.lock")))
        except OSError:  # no locks here, so only a name that nobody shares is safe
            name = uuid.uuid4().hex
        draft = target.with_name(f".{name}.tmp")
        try:
            draft.unlink(missing_ok=True)
            draft.touch(exist_ok=False)
        except OSError as error:
            raise type(error)(error.errno, error.strerror, str(path)) from None
        cleanup.callback(draft.unlink, missing_ok=True)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Wait for a lock, which the system releases if its holder dies. Its file is removed afterwards."""
    if sys.platform == "win32":
        raise OSError("Windows has no flock.")
    import fcntl

    while True:
        with open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666), "rb") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX)
            except OSError:
                path.unlink(missing_ok=True)
                raise
            if not _is_at(path, lock.fileno()):  # the holder before has removed it
                continue
            try:
                yield
            finally:
                with suppress(OSError):  # another user's, in a shared folder
                    path.unlink()
                fcntl.flock(lock, fcntl.LOCK_UN)  # closing is not enough if a fork has copied it
            return


def _is_at(path: Path, descriptor: int) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(descriptor))
    except FileNotFoundError:
        return False
