"""Outputs appear whole or not at all, and never in the place of an input."""

from __future__ import annotations

import os
from collections.abc import Iterator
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


def keep_apart(out: Path, *inputs: Path | None) -> None:
    """Refuse an output folder that is an input, lies in one, or holds one."""
    target = out.resolve()
    for each in filter(None, inputs):
        if target.is_relative_to(each.resolve()) or each.resolve().is_relative_to(target):
            raise InputError(f"the output folder {out} overlaps the input {each}: give a folder of its own")
