"""Outputs appear whole or not at all, and never in the place of an input."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from part_completion.results import InputError


@contextmanager
def written(path: Path) -> Iterator[Path]:
    """Yields where to write a file or a folder, which takes the place of `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        yield draft
        if draft.is_dir() and path.is_dir():
            path.rename(draft.with_name(f"{path.name}.old"))
        os.replace(draft, path)


def keep_apart(outputs: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    """Refuse an output that is an input, lies in one, or holds one."""
    sources = {each.resolve() for each in inputs if each}
    holders = {parent: source for source in sources for parent in source.parents}
    for output in outputs:
        target = output.resolve()
        if overlap := holders.get(target) or next(iter(sources & {target, *target.parents}), None):
            raise InputError(f"the output {output} overlaps the input {overlap}: give another --out")
