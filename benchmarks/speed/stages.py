"""What each stage of the pipeline takes."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.speed.bench import Bench, Row, chair_frames, shown, stamped
from part_completion import Kit, Pipeline, Settings
from part_completion.demo import CAD_KIT, PICTURE_KIT

_EACH_FRAME = "fusion", "tracking"


def stages(bench: Bench) -> Iterator[Row]:
    def seconds(kit: Path) -> dict[str, float]:
        pipeline = Pipeline(Settings(device=bench.device), Kit.load(kit))
        *scan, later = stamped([*chair_frames(), chair_frames()[-1]])
        for frame in scan:
            pipeline.add(frame)
        pipeline.complete()
        pipeline.add(later)
        return pipeline.seconds

    *_, by_cad, by_picture = map(seconds, [CAD_KIT, PICTURE_KIT] * 2)  # the first two load the kernels
    for stage in by_cad:
        yield f"`{stage}`" + ", a frame" * (stage in _EACH_FRAME), shown(by_cad[stage]), shown(by_picture[stage])
