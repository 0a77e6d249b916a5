"""Write files whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomically(*paths: Path) -> Iterator[list[Path]]:
    """Yield a scratch path for each path, and move them all into place if the block succeeds."""
    for path in paths:
        check_writable(path)
    targets = [path.resolve() for path in paths]
    scratch = [path.with_name(f".{secrets.token_hex(4)}.{path.name[-200:]}") for path in targets]
    try:
        yield scratch
        for written, target in zip(scratch, targets, strict=True):
            if target.exists():
                written.chmod(target.stat().st_mode)
            os.replace(written, target)
    finally:
        for written in scratch:
            written.unlink(missing_ok=True)


def check_writable(path: Path, *inputs: Path) -> None:
    """Refuse, before any work, an output that cannot be written or would replace an input."""
    if not path.resolve().parent.is_dir():
        raise ValueError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    if path.exists() and not path.is_file():
        raise ValueError(f"Cannot write {path}: it is a folder or a device, not a file.")
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise ValueError(
            f"{path} is an input file, which is never overwritten. Choose another name."
        )
