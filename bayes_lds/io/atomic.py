"""Write files whole or not at all."""

import os
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomically(*paths: Path) -> Iterator[list[Path]]:
    """Yield a scratch path for each path, and move them all into place if the block succeeds."""
    check_writable(paths)
    targets = [path.resolve() for path in paths]
    scratch = [path.with_name(f".{secrets.token_hex(4)}.{path.name[-200:]}") for path in targets]
    try:
        yield scratch
        for written, target in zip(scratch, targets, strict=True):
            if target.exists():
                written.chmod(target.stat().st_mode)
            os.replace(written, target)
    except OSError as error:
        raise OSError(f"Cannot write {paths[0]}: {error.strerror or error}.") from error
    finally:
        for written in scratch:
            written.unlink(missing_ok=True)


def check_writable(outputs: Iterable[Path], inputs: Sequence[Path] = ()) -> None:
    """Refuse, before any work, outputs that cannot be written or would replace an input."""
    seen = set[Path]()
    for path in outputs:
        folder = (target := path.resolve()).parent
        if not folder.is_dir():
            raise ValueError(f"Cannot write {path}: the folder {path.parent} does not exist.")
        if path.exists() and not path.is_file():
            raise ValueError(f"Cannot write {path}: it is a folder or a device, not a file.")
        if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
            raise ValueError(
                f"{path} is an input file, which is never overwritten. Choose another name."
            )
        if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
            raise ValueError(f"Cannot write {path}: it or its folder is read-only.")
        if target in seen:
            raise ValueError(f"Two outputs have the name {path}. Choose another for one of them.")
        seen.add(target)
