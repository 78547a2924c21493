"""`part-completion kit`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from PIL import Image
from typer import Argument, Option

from part_completion.files import keep_apart, written


def kit(
    path: Annotated[Path, Argument(metavar="KIT", help="A kit's folder, or a STEP, glTF or 3MF assembly.")],
    out: Annotated[Path, Option(help="Where to draw the parts.")] = Path("kit.png"),
) -> None:
    """Show how a kit was understood: its parts, sizes, contacts, symmetries and order."""
    from part_completion.assembly.kit import Kit
    from part_completion.evaluation.kit_sheet import KitSheet

    path, out = path.expanduser(), out.expanduser()
    keep_apart([out], [path] if path.is_file() else sorted(path.glob("[Rr]eference.*")) + [path / "mask.png"])
    sheet = KitSheet(Kit.load(path))
    print(sheet.text())
    with written(out) as draft:
        Image.fromarray(sheet.picture()).save(draft, "PNG")
    print(f"wrote {out}")
