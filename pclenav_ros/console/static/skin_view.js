// The 3-D view of the skin. Structures and markers inside the head show through it.

import { AnatomyView } from "./anatomy_view.js";
import { requestResult } from "./api.js";
import { showResponse } from "./dom.js";
import { clampValue, rotatePair } from "./vectors.js";

const MAX_IMAGE_SIDE_PX = 560;
const DRAGGED_IMAGE_SIDE_PX = 220;
const RAD_PER_PX = 0.006;
const MAX_PITCH_RAD = 1.5;

export class SkinView extends AnatomyView {
  route = "skin";
  title = "3-D";

  get axes() {
    const [frontalRight, frontalUp, frontalForward] = this.viewer.scene.face_camera.axes;
    const [yawedForward, right] = rotatePair(frontalForward, frontalRight, this.yawRad);
    const [forward, up] = rotatePair(yawedForward, frontalUp, this.pitchRad);
    return [right, up, forward];
  }

  onFit() {
    if (!this.viewer.scene) return;
    const { center_mm: center, half_extent_mm: halfExtentMm } = this.viewer.scene.face_camera;
    Object.assign(this, { center, extentMm: 2 * halfExtentMm, zoom: 1, yawRad: 0, pitchRad: 0 });
  }

  onRotate([x, y]) {
    this.yawRad -= x * RAD_PER_PX;
    this.pitchRad = clampValue(this.pitchRad + y * RAD_PER_PX, -MAX_PITCH_RAD, MAX_PITCH_RAD);
  }

  onDrag({ deltaPx, button, isShifted }) {
    if (button || isShifted) this.onPan(deltaPx);
    else this.onRotate(deltaPx);
  }

  isInPlane() {
    return true;
  }

  // Resolves to the skin position under `point`, or to undefined.
  async findPosition(point) {
    const { source, scene } = this.viewer;
    const query = { source, scene_id: scene.id, position_mm: this.unprojectPoint(point), toward_viewer: this.frame.axes[2] };
    const response = await requestResult(`skin_position?${new URLSearchParams(query)}`);
    if (!response.success) showResponse(response);
    return response.position_mm;
  }

  // With a `boundKey`, the skin is colored by the error bound, and is requested again whenever the key changes.
  renderView(staleReason, overlay, boundKey) {
    this.loadFrame(this.center, this.isDragging ? DRAGGED_IMAGE_SIDE_PX : MAX_IMAGE_SIDE_PX, boundKey && { bound: boundKey });
    const markers = overlay.markers.map((marker) => ({ ...marker, ...marker.styleIn3d }));
    this.drawView(staleReason, { ...overlay, markers });
  }
}
