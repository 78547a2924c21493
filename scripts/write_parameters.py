"""Write config/parameters.yaml, and the table of parameters in docs/interfaces.md, from settings.py."""

import json
import re
from pathlib import Path

from part_completion.settings import Settings

ROOT = Path(__file__).parent.parent


def parameter_file() -> str:
    lines = [
        "# Each parameter, at its default. Copy this, take the # from those to change, and give it as params_file."
    ]
    lines += [
        "/**:",
        "  ros__parameters:",
        "    # A kit's folder or a CAD assembly file; empty for none.",
        '    kit: ""',
    ]
    for name, field in Settings.model_fields.items():
        lines += ["", f"    # {field.description}", f"    # {name}: {json.dumps(field.default)}"]
    return "\n".join(lines) + "\n"


def with_table(page: str) -> str:
    head = "| Parameter | Default | Meaning |\n|---|---|---|\n"
    rows = [
        f"| `{name}` | {'' if field.default == '' else f'`{field.default}`'} | {field.description} |\n"
        for name, field in Settings.model_fields.items()
    ]
    return re.sub(rf"{re.escape(head)}(\|.*\n)*", lambda _: head + "".join(rows), page)


if __name__ == "__main__":
    (ROOT / "config/parameters.yaml").write_text(parameter_file())
    page = ROOT / "docs/interfaces.md"
    page.write_text(with_table(page.read_text()))
