"""The edits of the Prepare tab, with their undo history. Positions are LPS millimeters."""

import asyncio
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pclenav_ros.anatomy.face import FaceModel
from pclenav_ros.anatomy.landmark_detection import detect_landmarks
from pclenav_ros.anatomy.structures import PlannedTrajectory
from pclenav_ros.console.plan import Plan, make_bound_points
from pclenav_ros.console.scene import Scene
from pclenav_ros.console.workers import run_in_worker
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.formats.anatomy_input import AnatomyInput
from pclenav_ros.formats.coordinate_systems import CoordinateConvention
from pclenav_ros.formats.structures import read_structures
from pclenav_ros.formats.trajectories import read_trajectories
from pclenav_ros.geometry.transforms import Array
from pclenav_ros.names import STANDARD_LANDMARKS, match_name
from pclenav_ros.records.store import find_case, store_case
from pclenav_ros.registration.case import check_planned_landmarks
from pclenav_ros.registration.plan_checks import check_names, check_structures, check_trajectories
from pclenav_ros.training.case_preparation import prepare_case

_ITEM_TYPES = {"landmarks": "landmark", "targets": "target", "structures": "structure", "trajectories": "trajectory"}


class PlanEditor:
    """A `collection` is the name of one of the mappings of Plan, such as "targets"."""

    def __init__(self, anatomy: AnatomyInput | None = None, epochs: int | None = None) -> None:
        """Plan on `anatomy`, or on the navigation node's case if it is None."""
        self._has_own_anatomy = anatomy is not None
        self._epochs = epochs
        self._activity = ""  # describes the running job, which blocks edits
        self._revision = 0
        self._saved_sha256 = ""
        self._start_plan(Scene(anatomy) if anatomy else None)

    def on_case_changed(self, scene: Scene | None, sha256: str) -> None:
        """Switch to the navigation node's new case, unless it was saved here or that would discard the user's work."""
        is_in_use = self._has_own_anatomy or self._activity or self.plan is not self._saved_plan
        if not (is_in_use or sha256 == self._saved_sha256):
            self._start_plan(scene)

    def get_scene(self) -> Scene:
        if self._scene is None:
            raise PclenavError(ErrorCode.WRONG_STEP, "No anatomy is loaded; start the console with --scan.")
        return self._scene

    def get_snapshot(self) -> dict[str, Any] | None:
        if self._scene is None:
            return None
        return {
            **self._serialized_plan,
            "scene": self._scene.description,
            "revision": self._revision,
            "activity": self._activity,
            "can_undo": bool(self._undo_stack),
            "can_redo": bool(self._redo_stack),
            "has_unsaved_edits": self.plan is not self._saved_plan,
            "has_own_anatomy": self._has_own_anatomy,
            "standard_landmarks": STANDARD_LANDMARKS,
            "saved_path": self._saved_path,
        }

    def set_points(self, collection: str, name: str, positions_mm: Array, is_new: bool) -> None:
        """Add or move a landmark, a target or a trajectory. `positions_mm` has one row, or a trajectory's two."""
        if collection not in ("landmarks", "targets", "trajectories"):
            raise KeyError(collection)
        items = getattr(self.plan, collection)
        name = name.strip()
        if collection == "landmarks":
            name = match_name(name, [*STANDARD_LANDMARKS, *items])
        if is_new or name not in items:
            check_names([*items, name], _ITEM_TYPES[collection])
        if collection == "trajectories":
            trajectories = {**items, name: PlannedTrajectory(*positions_mm)}
            check_trajectories(self.get_scene().anatomy.skin, trajectories)
            self._apply_edit(trajectories=trajectories)
        else:
            (position_mm,) = positions_mm
            self._apply_edit(**{collection: {**items, name: position_mm}})

    def remove_item(self, collection: str, name: str) -> None:
        items = dict(self._get_items(collection))
        del items[name]
        self._apply_edit(**{collection: items})

    def set_margin(self, name: str, margin_mm: float) -> None:
        structure = {name: replace(self.plan.structures[name], margin_mm=margin_mm)}
        check_structures(self.get_scene().anatomy.skin, structure)
        self._apply_edit(structures={**self.plan.structures, **structure})

    def set_case_name(self, name: str) -> None:
        check_names([name] if name.strip() else [], "case")
        self._apply_edit(name=name.strip())

    def undo_edit(self) -> None:
        self._restore_plan(self._undo_stack, self._redo_stack)

    def redo_edit(self) -> None:
        self._restore_plan(self._redo_stack, self._undo_stack)

    async def detect_missing_landmarks(self) -> None:
        with self._block_edits("Detecting the landmarks"):
            landmarks = await asyncio.to_thread(detect_landmarks, self.get_scene().anatomy.skin)
        self._apply_edit(landmarks={**landmarks, **self.plan.landmarks})

    async def import_file(self, collection: str, path: Path, convention: CoordinateConvention) -> list[str]:
        """Add the "structures" or the "trajectories" in `path`, and return their names."""
        readers: dict[str, Any] = {
            "structures": (read_structures, check_structures),
            "trajectories": (read_trajectories, check_trajectories),
        }
        read_items, check_items = readers[collection]
        items = self._get_items(collection)
        with self._block_edits(f"Reading the {collection}"):
            new_items = await run_in_worker(partial(read_items, [path], convention))
            check_names([*items, *new_items], _ITEM_TYPES[collection])
            await asyncio.to_thread(check_items, self.get_scene().anatomy.skin, {**items, **new_items})
        self._apply_edit(**{collection: {**items, **new_items}})
        return list(new_items)

    async def save_case(self) -> Path:
        """Prepare a case from the plan, and return its path in the records directory."""
        anatomy = self.get_scene().anatomy
        plan = self.plan
        with self._block_edits("Saving the case"), tempfile.TemporaryDirectory() as directory:
            face = FaceModel(anatomy.skin, plan.landmarks)
            check_planned_landmarks(face)
            path = Path(directory, "planned.case")
            parts = await asyncio.to_thread(anatomy.load_case_parts, plan.landmarks)
            parts.update(
                name=plan.name or time.strftime("Case of %Y-%m-%d %H:%M"),
                structures=plan.structures,
                trajectories=plan.trajectories,
                epochs=self._epochs,
            )
            targets = plan.targets or make_bound_points(face)
            await run_in_worker(
                partial(prepare_case, path, anatomy.mesh, plan.landmarks, targets, anatomy.display_volume, **parts)
            )
            self._saved_sha256 = await asyncio.to_thread(store_case, path)
            stored_path = await asyncio.to_thread(find_case, self._saved_sha256)
        self._saved_plan = plan
        self._saved_path = str(stored_path)
        return stored_path

    def _get_items(self, collection: str) -> Mapping[str, Any]:
        if collection not in _ITEM_TYPES:
            raise KeyError(collection)
        return getattr(self.plan, collection)

    def _check_editable(self) -> None:
        self.get_scene()
        if self._activity:
            raise PclenavError(ErrorCode.WRONG_STEP, f"{self._activity} is in progress; repeat the edit afterwards.")

    @contextmanager
    def _block_edits(self, activity: str) -> Iterator[None]:
        self._check_editable()
        self._activity = activity
        try:
            yield
        finally:
            self._activity = ""

    def _apply_edit(self, **changes: Any) -> None:
        self._check_editable()
        self._undo_stack.append(self.plan)
        self._redo_stack.clear()
        self._set_plan(replace(self.plan, **changes))

    def _restore_plan(self, source_stack: list[Plan], other_stack: list[Plan]) -> None:
        self._check_editable()
        if not source_stack:
            raise PclenavError(ErrorCode.WRONG_STEP, "The history has no further edit.")
        other_stack.append(self.plan)
        self._set_plan(source_stack.pop())

    def _set_plan(self, plan: Plan) -> None:
        self.plan: Plan = plan
        self._serialized_plan = plan.to_dict()
        self._revision += 1

    def _start_plan(self, scene: Scene | None) -> None:
        self._scene = scene
        self._undo_stack: list[Plan] = []
        self._redo_stack: list[Plan] = []
        self._set_plan(Plan.from_anatomy(scene.anatomy) if scene else Plan())
        self._saved_plan = self.plan
        self._saved_path = ""
