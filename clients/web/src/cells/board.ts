// The open field on the screen, with zoom and a scale bar. It has three layers, so that a move of the pointer
// repaints no outlines.

import { button, h } from "../dom";
import { drawScale } from "../scale";
import { looksOf } from "../session";
import { STEPS } from "../view";
import type { Editor } from "./editor";
import type { Point } from "./field";
import { Outlines } from "./outlines";
import { type Camera, cleared, paintAttention, paintPicture, paintStroke } from "./painting";

const MOST_MAGNIFICATION = 24;
const BORDER_PX = 10;
const SETTLING_MS = 120;

export class Board {
  readonly element: HTMLElement;
  readonly surface = h("div", "surface");
  editor?: Editor;
  stroke?: { points: Point[]; isLasso: boolean };
  camera: Camera = { x: 0, y: 0, pixel: 1, size: [0, 0] };

  private readonly picture = h("canvas", "overlay");
  private readonly outlines = new Outlines();
  private readonly attention = h("canvas", "overlay marks");
  private readonly scaleBar = h("div", "scale-bar");
  private pictured?: Camera;
  private size: Point = [0, 0];
  private frame = 0;
  private settling = 0;

  constructor(closing: AbortSignal) {
    const control = (text: string, ariaLabel: string, key: string) =>
      Object.assign(
        button(text, () => this.handle(key)),
        { ariaLabel, title: `${ariaLabel} (${key.toUpperCase()})` },
      );
    const controls = [control("+", "Zoom in", "+"), control("−", "Zoom out", "-"), control("⌂", "Reset the view", "h")];
    this.element = h(
      "div",
      "stage board",
      this.picture,
      this.outlines.canvas,
      this.attention,
      this.surface,
      this.scaleBar,
      h("div", "zoom", ...controls),
    );
    const resizing = new ResizeObserver(() => this.goHome());
    resizing.observe(this.element);
    closing.addEventListener("abort", () => {
      resizing.disconnect();
      this.editor = undefined;
    });
  }

  show(editor: Editor | undefined): void {
    [this.editor, this.stroke] = [editor, undefined];
    this.goHome();
    this.element.dataset.field = editor?.draft.field.id ?? "";
  }

  hideMarks(areHidden: boolean): void {
    this.element.classList.toggle("plain", areHidden);
  }

  pointOf({ clientX, clientY }: MouseEvent): Point {
    const [{ left, top }, { x, y, pixel }] = [this.element.getBoundingClientRect(), this.camera];
    return [x + (clientX - left) * pixel, y + (clientY - top) * pixel];
  }

  /** In the screen's pixels. */
  pan(across: number, down: number): void {
    const { x, y, pixel } = this.camera;
    this.look(x + across * pixel, y + down * pixel, pixel);
  }

  zoom(factor: number, [u, v] = this.middle()): void {
    const [{ x, y, pixel }, home] = [this.camera, this.homePixel()];
    const next = Math.min(home, Math.max(pixel / factor, Math.min(1 / MOST_MAGNIFICATION, home / 4)));
    if (next === home) this.goHome();
    else this.look(u + ((x - u) * next) / pixel, v + ((y - v) * next) / pixel, next);
  }

  /** Moves only if the point is out of sight, or nearly. */
  keepInView([u, v]: Point): void {
    const [[x, y], [width, height], { pixel }] = [this.middle(), this.size, this.camera];
    const [across, down] = [(u - x) / pixel, (v - y) / pixel];
    if (pixel < this.homePixel() && (Math.abs(across) > 0.45 * width || Math.abs(down) > 0.45 * height))
      this.pan(across, down);
  }

  /** Says whether the key was one of its own. */
  handle(key: string): boolean {
    const step = STEPS[key];
    if (key === "+" || key === "=" || key === "-") this.zoom(key === "-" ? 2 / 3 : 1.5);
    else if (key === "h") this.goHome();
    else if (step) this.pan((step[0] * this.size[1]) / 4, (step[1] * this.size[1]) / 4);
    else return false;
    return true;
  }

  draw(): void {
    this.frame ||= requestAnimationFrame(() => this.paint());
  }

  private middle(): Point {
    const { x, y, pixel } = this.camera;
    return [x + (this.size[0] * pixel) / 2, y + (this.size[1] * pixel) / 2];
  }

  private homePixel(): number {
    const { width = 1, height = 1, image } = this.editor?.draft.field ?? {};
    const [across, down] = this.size.map((side) => Math.max(1, side - 2 * BORDER_PX)) as Point;
    return (image?.mpp ? 1.06 : 1) * Math.max(width / across, height / down);
  }

  private goHome(): void {
    this.size = [this.element.clientWidth, this.element.clientHeight];
    const [{ width = 0, height = 0 } = {}, pixel] = [this.editor?.draft.field, this.homePixel()];
    this.outlines.reset();
    this.look((width - this.size[0] * pixel) / 2, (height - this.size[1] * pixel) / 2, pixel);
  }

  /** The middle of the view stays in the field. */
  private look(x: number, y: number, pixel: number): void {
    const { width = 0, height = 0 } = this.editor?.draft.field ?? {};
    const within = (start: number, half: number, side: number) => Math.min(Math.max(start, -half), side - half);
    const [across, down] = this.size;
    this.camera = {
      x: within(x, (across * pixel) / 2, width),
      y: within(y, (down * pixel) / 2, height),
      pixel,
      size: this.size,
    };
    clearTimeout(this.settling);
    this.settling = setTimeout(() => {
      this.settling = 0;
      this.draw();
    }, SETTLING_MS);
    this.draw();
  }

  private paint(): void {
    this.frame = 0;
    const { editor, camera, stroke } = this;
    if (!editor || !this.size[0]) return;
    if (this.pictured !== camera) {
      paintPicture(cleared(this.picture, camera), editor, camera.pixel);
      drawScale(this.scaleBar, camera.pixel * editor.draft.field.mpp);
      this.pictured = camera;
    }
    this.outlines.paint(editor, camera, Boolean(this.settling));
    const context = cleared(this.attention, camera);
    paintAttention(context, editor, camera.pixel);
    if (stroke)
      paintStroke(context, stroke.points, stroke.isLasso ? "#ffe14d" : looksOf(editor.pen.kind).colour, camera.pixel);
  }
}
