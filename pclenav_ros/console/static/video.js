// A view of the microscope's live image.

import { isImageFresh, requestVideoFrame, video } from "./api.js";
import { ImageView } from "./image_view.js";

let renderedImageCount = 0; // exposed as body[data-frames], for measuring the display rate

export class VideoView extends ImageView {
  renderVideo() {
    requestVideoFrame();
    if (!this.renderImage(isImageFresh() ? "" : "Not live", video.image, video.count)) return;
    if (this.imageCount !== video.count) document.body.dataset.frames = ++renderedImageCount;
    this.imageCount = video.count;
    const y = this.heightPx / 2 - 12;
    this.drawText([8 - this.widthPx / 2, y], "image left", "#ffd166", 12, "left");
    this.drawText([this.widthPx / 2 - 8, y], "image right", "#ffd166", 12, "right");
  }
}
