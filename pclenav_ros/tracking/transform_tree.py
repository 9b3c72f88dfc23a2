"""The newest transform of each tf frame, and the tools' poses that they compose. Lengths are millimeters."""

from dataclasses import dataclass

import numpy as np

from pclenav_ros.geometry.transforms import UNKNOWN_POSE, Array
from pclenav_ros.tracking.config import REFERENCE, SampleValidationConfig
from pclenav_ros.tracking.lost_poses import is_duplicate_stamp, is_identity, is_repeated_pose
from pclenav_ros.tracking.sample_validation import TrackerSample

_MAX_DEPTH = 100  # also ends a cycle


@dataclass(frozen=True)
class TransformEdge:
    parent: str
    parent_from_child: Array
    stamp_ns: int | None  # None if the edge is static


class TransformTree:
    """Replaces a tf2 buffer, which would interpolate across a lost tool and hide its sentinel poses."""

    def __init__(self, frames_by_tool: dict[str, str], config: SampleValidationConfig) -> None:
        self._frames_by_tool = frames_by_tool
        self._config = config
        self._frozen_frames: set[str] = set()
        self.edges: dict[str, TransformEdge] = {}  # by child frame

    def add_edges(self, edges: dict[str, TransformEdge]) -> list[TrackerSample]:
        """Store the edges of one message, given by child frame, and return a sample of each tool that they move."""
        if not self._config.trust_frozen:
            if all(self._is_duplicate(child, edge) for child, edge in edges.items()):
                edges = {child: self.edges[child] for child in edges}
            self._update_frozen_frames(edges)
        self.edges.update(edges)
        samples = []
        for tool in self._frames_by_tool:
            chain, ancestor = self._find_chain(tool)
            dynamic_frames = [frame for frame in chain if self.edges[frame].stamp_ns is not None]
            if dynamic_frames and dynamic_frames[0] in edges:
                stamp_ns = min(self.edges[frame].stamp_ns or 0 for frame in dynamic_frames)
                # SampleValidator detects a frozen edge in the composed pose, unless another edge moves.
                hides_frozen_edge = len(dynamic_frames) > 1 and self._frozen_frames.intersection(dynamic_frames)
                pose = UNKNOWN_POSE if hides_frozen_edge else self._compose_chain(chain)
                in_reference_frame = ancestor == self._frames_by_tool.get(REFERENCE)
                samples.append(TrackerSample(tool, pose, ancestor, stamp_ns, in_reference_frame))
        return samples

    def list_used_frames(self) -> list[str]:
        """Return the child frame of each edge that a tool's pose depends on."""
        return [frame for tool in self._frames_by_tool for frame in self._find_chain(tool)[0]]

    def _update_frozen_frames(self, edges: dict[str, TransformEdge]) -> None:
        for child, edge in edges.items():
            if (stored := self.edges.get(child)) and stored.stamp_ns != edge.stamp_ns:
                if _is_repeated_measurement(edge, stored):
                    self._frozen_frames.add(child)
                else:
                    self._frozen_frames.discard(child)

    def _is_duplicate(self, child: str, edge: TransformEdge) -> bool:
        """Return whether `edge` is the stored measurement again, perhaps with a recomputed stamp."""
        stored = self.edges.get(child)
        return (
            stored is not None
            and stored.stamp_ns is not None
            and edge.stamp_ns is not None
            and is_duplicate_stamp(edge.stamp_ns, stored.stamp_ns)
            and edge.parent == stored.parent
            and _is_repeated_measurement(edge, stored)
        )

    def _find_chain(self, tool: str) -> tuple[list[str], str]:
        """Return the frames from `tool` up to its common ancestor with the reference, and that ancestor.

        The reference's own chain ends at its common ancestor with the first other tool.
        """
        path = self._find_path_to_root(self._frames_by_tool[tool])
        others = [frame for name, frame in self._frames_by_tool.items() if (name == REFERENCE) != (tool == REFERENCE)]
        other_path = self._find_path_to_root(others[0]) if others else []
        ancestor = next((frame for frame in path if frame in other_path), path[-1])
        return path[: path.index(ancestor)], ancestor

    def _find_path_to_root(self, frame: str) -> list[str]:
        path = [frame]
        while path[-1] in self.edges and len(path) < _MAX_DEPTH:
            path.append(self.edges[path[-1]].parent)
        return path

    def _compose_chain(self, chain: list[str]) -> Array:
        pose = np.eye(4)
        for edge in (self.edges[frame] for frame in chain):
            if edge.stamp_ns is not None and is_identity(edge.parent_from_child) and not self._config.trust_identity:
                return np.eye(4)  # composing it with a static edge would hide this sentinel
            pose = edge.parent_from_child @ pose
        return pose


def _is_repeated_measurement(edge: TransformEdge, stored: TransformEdge) -> bool:
    pose = edge.parent_from_child
    return is_repeated_pose(pose, stored.parent_from_child) and not is_identity(pose)
