"""The editable part of a case. Positions are LPS millimeters."""

from dataclasses import dataclass, field
from typing import Any, Self

from pclenav_ros.anatomy.face import FaceModel
from pclenav_ros.anatomy.landmarks import PointsByName
from pclenav_ros.anatomy.structures import StructuresByName, TrajectoriesByName
from pclenav_ros.formats.anatomy_input import AnatomyInput
from pclenav_ros.registration.case import make_default_targets

# A registration is accepted by its error bound at the case's targets. A plan without targets is therefore stored
# with one point behind each landmark. Their names have this prefix, and the console does not list them.
_BOUND_POINT_PREFIX = "bound_point_"


@dataclass(frozen=True, eq=False)
class Plan:
    name: str = ""
    landmarks: PointsByName = field(default_factory=dict)
    targets: PointsByName = field(default_factory=dict)
    structures: StructuresByName = field(default_factory=dict)
    trajectories: TrajectoriesByName = field(default_factory=dict)

    @classmethod
    def from_anatomy(cls, anatomy: AnatomyInput) -> Self:
        targets = {name: point for name, point in anatomy.targets.items() if not name.startswith(_BOUND_POINT_PREFIX)}
        if case := anatomy.case:
            return cls(case.name, anatomy.landmarks, targets, case.structures, case.trajectories)
        return cls("", anatomy.landmarks, targets)

    def to_dict(self) -> dict[str, Any]:
        """Return lists of named items, because a JavaScript object reorders numeric keys."""
        return {
            "name": self.name,
            "landmarks": [{"name": name, "position_mm": point.tolist()} for name, point in self.landmarks.items()],
            "targets": [{"name": name, "position_mm": point.tolist()} for name, point in self.targets.items()],
            "structures": [
                {
                    "name": name,
                    "margin_mm": structure.margin_mm,
                    "color": structure.color,
                    "position_mm": structure.mesh.vertices.mean(0).tolist(),
                }
                for name, structure in self.structures.items()
            ],
            "trajectories": [
                {"name": name, "entry_mm": trajectory.entry_mm.tolist(), "target_mm": trajectory.target_mm.tolist()}
                for name, trajectory in self.trajectories.items()
            ],
        }


def make_bound_points(face: FaceModel) -> PointsByName:
    return {_BOUND_POINT_PREFIX + name: position for name, position in make_default_targets(face).items()}
