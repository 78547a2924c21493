"""The slow half of following: find the assembly, and from time to time check what is being tracked."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

import numpy as np

from part_completion.assembly.fitting.rivals import Hypothesis
from part_completion.assembly.kit import Kit
from part_completion.assembly.loose import with_loose_parts
from part_completion.assembly.product import Product
from part_completion.assembly.reconciling import adopted, body_of, checked, discord
from part_completion.assembly.registration import Earlier, Registration, register
from part_completion.assembly.scanned import work_from
from part_completion.assembly.tracking import first_to_agree
from part_completion.assembly.units import ASK_FOR_UNITS, likely_units, size_hint
from part_completion.assembly.views import Views, seen_since, with_clusters
from part_completion.assembly.work import GONE, Work
from part_completion.geometry.kernel import Device
from part_completion.results import Array
from part_completion.scene.detection import Layout
from part_completion.scene.map import Scene
from part_completion.scene.sightings import views_apart
from part_completion.settings import Settings, numbers

_RECHECK_CAD, _RECHECK_PICTURE = 2 * 10**9, 10 * 10**9  # nanoseconds between searches for what is tracked and sure
_RELOOK, _NEW_VIEW = 10**9, 0.2  # nanoseconds, and metres plus radians, between searches for loose parts
_NEWEST = 3  # frames in which an assembly that may have moved is looked for
_NO_MATCH = "nothing in view matches the kit"


class Searches:
    """For one kit, whose prepared models it keeps."""

    def __init__(self, kit: Kit, settings: Settings, device: Device) -> None:
        self.kit, self._settings, self._device = kit, settings, device
        self.debug_image: Array | None = None
        self._last_look = 0, np.eye(4)
        self._read_as = cache(lambda units: kit if units == kit.units else kit.read_as(units))
        self._product = cache(lambda units: Product(self._read_as(units).parts, kit.order, units, device))

    def is_due(self, work: Work, scene: Scene) -> bool:
        if work.body.valid_from > scene.stamp:
            return False  # it has moved since the scene was taken
        if _needs_checking(work, scene.stamp) or self._expired(work, scene):
            return True
        # A loose part comes into sight with a new viewpoint, or else is put there, which takes a while.
        stamp, seen_from = self._last_look
        newer = [each.frame.T_world_camera for each in scene.sightings.keyframes if each.frame.stamp > stamp]
        moved = any(views_apart(pose, seen_from) > _NEW_VIEW for pose in newer)
        return bool(work.sought) and (moved or work.loose_since > stamp or not 0 <= scene.stamp - stamp < _RELOOK)

    def search(self, work: Work | None, scene: Scene, layout: Layout) -> tuple[Work | None, str]:
        """What is then known; and, if that is nothing or is lost, why."""
        doubt, self._last_look = "", (scene.stamp, _last_pose(scene))
        if work is not None and self._expired(work, scene):
            work = replace(work, body=replace(work.body, lost=work.body.stamp + 1))
        if work is None or _needs_checking(work, scene.stamp):
            work, doubt = self._search(work, *seen_since(scene, layout, work.body.valid_from if work else 0))
            if work is not None:
                work = replace(work, searched=scene.stamp, discord=discord(scene, work.body.since, work.discord))
        if work is not None and work.body.lost is None:
            work = replace(work, lacked=work.lacked | (work.body.evidence.missing & work.vouched))
            work = with_loose_parts(work, scene, layout, self._settings.view_tolerance)
        return work, doubt

    def _expired(self, work: Work, scene: Scene) -> bool:
        return work.body.lost is None and work.body.stamp < scene.stamp - self._settings.max_age * 1e9

    def _search(self, work: Work | None, scene: Scene, layout: Layout) -> tuple[Work | None, str]:
        if corners := numbers(self._settings.workspace):
            layout = _within(layout, np.sort(np.reshape(corners, (2, 3)), axis=0))
        if not layout.clusters:
            return work, f"there is nothing in {'`workspace`' if corners else 'view'}"
        units = [work.product.units] if work else likely_units(self.kit, layout)
        if not units:
            return None, f"the kit's files state no units, and none suits what is in view: {ASK_FOR_UNITS}"
        if self.kit.reference is None:
            return self._by_cad([self._product(each) for each in units], work, scene, layout)
        if len(units) > 1:
            return None, f"the kit's files state no units, and may be in {' or '.join(units)}: {ASK_FOR_UNITS}"
        if work is not None and work.body.lost is not None:
            found, _ = self._by_cad([work.product], work, scene, layout)
            if found is not None and found.body.lost is None and not found.ambiguous:
                return found, ""
        return self._by_picture(units[0], work, scene, layout)

    def _by_picture(self, units: str, work: Work | None, scene: Scene, layout: Layout) -> tuple[Work | None, str]:
        from part_completion.assembly.picture.search import complete_from_picture  # brings torch, which CAD spares

        kit = self._read_as(units)
        if work is not None and kit.missing is not None:
            kit = replace(kit, missing=int((~work.body.evidence.present[1:]).sum()))
        found = complete_from_picture(kit, scene, layout, self._settings, self._device)
        self.debug_image = found.debug_image
        if found.T_world_assembly is None:
            return work, found.doubt
        return work_from(found, work, kit, scene, layout, self._device), ""

    def _by_cad(
        self, products: list[Product], work: Work | None, scene: Scene, layout: Layout
    ) -> tuple[Work | None, str]:
        views, tried = Views.of(scene, layout), {each: _registered(each, work, scene, layout) for each in products}
        doubts = {product: _doubt(product, found) for product, found in tried.items()}
        sound = [(product, found) for product, found in tried.items() if found and not doubts[product]]
        if len(sound) > 1:
            names = " and in ".join(product.units for product, _ in sound)
            return None, f"the kit's files state no units, and match the scan in {names}: {ASK_FOR_UNITS}"
        if work is not None and work.body.lost is None:
            return checked(work, sound[0][1], views, scene.stamp) if sound else work, ""
        if not sound:
            hint = size_hint(products[0].model.diameter, self.kit.units is not None)
            return work, scene.doubt or max(doubts.values(), key=len) + hint
        product, found = sound[0]
        if work is None:
            work = Work(product, body_of(product, found.best), ~found.disputed, np.empty((0, 3)), layout.up, None, 0)
        elif found.best.evidence.present.sum() < min(2, work.body.evidence.was_present[product.scanned :].sum()):
            return work, f"{GONE}, and only single parts are in view"
        return adopted(replace(work, up=layout.up, floor=views.floor), found, scene.stamp), ""


def _within(layout: Layout, bounds: Array) -> Layout:
    clusters = [
        replace(each, surface=each.surface[(each.surface.points == each.surface.points.clip(*bounds)).all(axis=1)])
        for each in layout.clusters
    ]
    return with_clusters(layout, clusters)


def _last_pose(scene: Scene) -> Array:
    return scene.sightings.keyframes[-1].frame.T_world_camera if scene.sightings.keyframes else np.eye(4)


def _needs_checking(work: Work, stamp: int) -> bool:
    if work.body.lost is not None or work.searched is None:
        return True
    unsure = work.distrust or (work.body.evidence.missing & ~work.vouched).any()
    period = 1 if unsure else _RECHECK_PICTURE if work.product.scanned else _RECHECK_CAD
    return stamp - work.searched >= period and work.last_seen > work.searched


def _registered(product: Product, work: Work | None, scene: Scene, layout: Layout) -> Registration | None:
    """Frames that came before any tracking may show the assembly in several places. The last of them counts."""
    earlier = Earlier(work.body.pose, work.body.evidence.missing) if work else None

    def since(stamp: int) -> Registration | None:
        later, things = seen_since(scene, layout, stamp)
        found = register(product.finder, things, Views.of(later, things), scene.voxel, earlier)
        return found and replace(found, best=replace(found.best, since=max(found.best.since, stamp)))

    found, views = since(0), Views.of(scene, layout)
    if len(views) <= _NEWEST or (work is not None and work.body.lost is None):
        return found
    calm = scene.disagreement < scene.view_tolerance / 2
    start = views.keyframes[-_NEWEST].frame.stamp
    newest: Hypothesis | None
    if found and not found.doubt and not first_to_agree(body_of(product, found.best), found.best.views, calm):
        if calm:
            return found
        # Any move was slight. A search of so few frames might match a bare side in some other pose.
        newest = product.finder.polish(replace(found.best, views=views.since(start)), views)
    else:
        newest = again.best if (again := since(start)) else None
    moved = first_to_agree(body_of(product, newest), views) if newest else 0
    return since(moved) if 0 < moved <= scene.stamp else found


def _doubt(product: Product, found: Registration | None) -> str:
    if found is None:
        doubled = (product.model.gaps < product.model.tolerance / 10).mean() > 0.9
        return _NO_MATCH + ", whose parts all lie on others: is one of them the whole product?" * bool(doubled)
    present, askew = np.flatnonzero(found.best.evidence.present), np.flatnonzero(found.best.evidence.askew)
    if found.doubt and len(askew) == 1 < len(present) and not product.scanned:
        return f"{found.doubt}; {product.parts[askew[0]].name} may be out of place"
    if not found.doubt and len(present) == 1 and not product.scanned and not product.planner.may_start_with(present[0]):
        return f"only {product.parts[present[0]].name} is in view, and on its own it counts as a loose part"
    return found.doubt
