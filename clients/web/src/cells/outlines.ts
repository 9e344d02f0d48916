// The layer of outlines. A dense field takes longer than a frame to paint, so as little as possible is repainted.

import { h } from "../dom";
import type { Editor } from "./editor";
import type { Nucleus } from "./field";
import { type Camera, cleared, paintNuclei } from "./painting";
import { type Bounds, boundsOf, overlap, widened } from "./shapes";

// While the view moves, more outlines than this are only stretched.
const MOST_LIVE = 200;
const MOST_PATCHED = 30;
// How far a line or a point shows beyond its nucleus, in the screen's pixels.
const BLEED_PX = 8;

export class Outlines {
  readonly canvas = h("canvas", "overlay marks");
  private painted?: { camera: Camera; nuclei: Nucleus[]; inSight: number };

  reset(): void {
    this.painted = undefined;
  }

  paint({ nuclei, draft }: Editor, camera: Camera, isMoving: boolean): void {
    const [{ painted }, { x, y, pixel, size }] = [this, camera];
    // At a low magnification, thick lines would hide the nuclei.
    const width = pixel * draft.field.mpp > 0.4 ? 1.5 : 2.25;
    const near = (box: Bounds) => {
      const wider = widened(box, BLEED_PX * pixel);
      return nuclei.filter((each) => overlap(boundsOf(each), wider));
    };
    if (painted?.nuclei === nuclei && (painted.camera === camera || (isMoving && painted.inSight > MOST_LIVE))) {
      const [across, down] = [(painted.camera.x - x) / pixel, (painted.camera.y - y) / pixel];
      this.canvas.style.transform = `translate(${across}px, ${down}px) scale(${painted.camera.pixel / pixel})`;
      return;
    }
    const changed = painted?.camera === camera ? differing(painted.nuclei, nuclei) : undefined;
    if (painted && changed && changed.length <= MOST_PATCHED) {
      const context = this.canvas.getContext("2d")!;
      for (const nucleus of changed) {
        const box = widened(boundsOf(nucleus), BLEED_PX * pixel);
        context.save();
        clear(context, box);
        paintNuclei(context, near(box), pixel, width);
        context.restore();
      }
      painted.nuclei = nuclei;
    } else {
      const seen = near([x, y, x + size[0] * pixel, y + size[1] * pixel]);
      paintNuclei(cleared(this.canvas, camera), seen, pixel, width);
      this.canvas.style.transform = "";
      this.painted = { camera, nuclei, inSight: seen.length };
    }
  }
}

function differing(before: Nucleus[], after: Nucleus[]): Nucleus[] {
  const [old, now] = [new Set(before), new Set(after)];
  return [...before.filter((each) => !now.has(each)), ...after.filter((each) => !old.has(each))];
}

/** It clips to the box too, in whole pixels of the canvas, or the box's edge would show as a seam. */
function clear(context: CanvasRenderingContext2D, [left, top, right, bottom]: Bounds): void {
  const view = context.getTransform();
  const [from, to] = [view.transformPoint({ x: left, y: top }), view.transformPoint({ x: right, y: bottom })];
  const box = [from.x, from.y, to.x - from.x, to.y - from.y].map(Math.round) as Bounds;
  context.resetTransform();
  context.beginPath();
  context.rect(...box);
  context.clip();
  context.clearRect(...box);
  context.setTransform(view);
}
