"""Case preparation: validate the plan, train a refinement network on request, and write the case file."""

import dataclasses
from pathlib import Path
from typing import Any

from pclenav_ros import __version__
from pclenav_ros.anatomy.face import FaceModel
from pclenav_ros.anatomy.landmarks import PointsByName, stack_points
from pclenav_ros.anatomy.structures import StructuresByName, TrajectoriesByName
from pclenav_ros.anatomy.surface import Mesh, SkinSurface
from pclenav_ros.anatomy.volume import Volume
from pclenav_ros.extras import require_extra
from pclenav_ros.formats.case import write_case
from pclenav_ros.progress import ProgressCallback, ignore_progress
from pclenav_ros.registration.case import Case, check_plan, check_planned_landmarks, make_default_targets
from pclenav_ros.registration.refinement.refiner import Refiner
from pclenav_ros.registration.skin_uncertainty import ScanProperties

_TRAINING_KEYS = ("preset", "epochs", "svd_mm", "network_mm")


def prepare_case(
    output_path: Path,
    mesh: Mesh,
    landmarks: PointsByName,
    targets: PointsByName | None = None,
    display_volume: Volume | None = None,
    *,
    intensity_volume: Volume | None = None,
    scan_properties: ScanProperties | None = None,
    structures: StructuresByName | None = None,
    trajectories: TrajectoriesByName | None = None,
    name: str = "",
    refiner: Refiner | None = None,
    preset_name: str | None = None,
    epochs: int | None = None,
    seed: int = 0,
    replace: bool = False,
    on_progress: ProgressCallback = ignore_progress,
) -> dict[str, Any]:
    """Write a case for the outer skin `mesh` to `output_path`, and return the provenance that is stored in it.

    Positions are in LPS millimeters. Without `targets`, the case has one behind each landmark. A network is trained
    for this patient only if `preset_name` or `epochs` is set; it replaces `refiner`. Raises PclenavError for an
    invalid plan.
    """
    face = FaceModel(SkinSurface(mesh), landmarks)
    check_planned_landmarks(face)
    targets = targets or make_default_targets(face)
    case = Case(face, targets, refiner, scan_properties, structures or {}, trajectories or {}, name)
    check_plan(case)

    provenance = {"pclenav": __version__, "seed": seed, **dict.fromkeys(_TRAINING_KEYS)}
    if preset_name or epochs:
        require_extra("train", "Training a network for one patient")
        from pclenav_ros.training.refinement import REFINER_PRESETS, train_refiner  # imports torch

        preset_name = preset_name or "compact"
        config = REFINER_PRESETS[preset_name].model_copy(update={"epochs": epochs} if epochs else {})
        refiner, metrics = train_refiner(
            face.skin, stack_points(landmarks), stack_points(targets), config, seed, on_progress
        )
        case = dataclasses.replace(case, refiner=refiner)
        provenance.update(
            preset=preset_name, epochs=config.epochs, svd_mm=metrics.svd_mm, network_mm=metrics.network_mm
        )
    write_case(output_path, case, provenance, replace, display_volume, intensity_volume)
    return provenance
