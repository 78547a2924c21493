"""`part-completion run`."""

from __future__ import annotations

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from part_completion.cli.options import warn, with_settings
from part_completion.files import keep_apart, written
from part_completion.results import InputError, Result
from part_completion.settings import Settings


@with_settings
def run(
    source: Annotated[Path, Argument(metavar="INPUT", help="A ROS 1 or ROS 2 bag, or a point-cloud file.")],
    out: Annotated[Path, Option(help="The folder for result.json, clouds/ and picture.png.")],
    settings: Settings,
    kit: Annotated[Path | None, Option(help="A kit's folder, or a CAD assembly file.")] = None,
    record: Annotated[bool, Option("--record", help="Also write the topics and TF to an MCAP bag, topics/.")] = False,
    every: Annotated[float, Option(min=0, help="With --record, answer once in so many seconds of the input.")] = 1.0,
) -> None:
    """Complete the objects and the assembly in a bag or a point cloud."""
    source, out, kit = source.expanduser(), out.expanduser(), kit and kit.expanduser()
    if not source.exists():
        raise InputError(f"{source} does not exist")
    keep_apart([out / name for name in ("result.json", "clouds", "picture.png", "topics")], [source, kit])

    from PIL import Image

    from part_completion.evaluation.answers import write_answer
    from part_completion.evaluation.picture import draw_result
    from part_completion.evaluation.recording import recording
    from part_completion.evaluation.replay import Replay

    replay = Replay(source, kit, settings, warn)
    with recording(out / "topics", settings.frame_prefix) if record else nullcontext(lambda _: None) as write:
        for result in replay.results(every if record else 0):
            write(result)
    counts = {"frames": replay.frames, "drops": dict(replay.bag.stream.drops)}
    write_answer(result, out / "result.json", out / "clouds", seconds=replay.seconds, **counts)
    with written(out / "picture.png") as draft:
        Image.fromarray(draw_result(replay.pipeline.snapshot(), result)).save(draft)
    if counts["drops"]:
        warn(f"used {replay.frames} frames, and dropped {counts['drops']}")
    print(*_summary(result), f"wrote {out}", sep="\n")


def _summary(result: Result) -> list[str]:
    lines = [
        f"{whole.name}: {whole.category} {whole.score:.2f} ({', '.join(part.name for part in whole.parts)})"
        for whole in result.objects
    ]
    if assembly := result.assembly:
        lines.append(f"{assembly.kit}: {assembly.state}: {assembly.reason}")
        places = [("missing" if part.sure else "unsure", part.name, part.T_world_part) for part in assembly.missing]
        for role, name, pose in places + [("loose", part.name, part.T_world_part) for part in assembly.loose]:
            lines.append(f"  {role} {name} at {', '.join(f'{x:.4f}' for x in pose[:3, 3])} in {result.world}")
    return lines or ["found no object"]
