// A zoomable image, with a patch outlined on it and a scale bar. Its coordinates are level-0 pixels.

import OpenSeadragon from "openseadragon";
import { button, h } from "./dom";
import { type Box, type Extent, type Patch, type Picture, boxOf, grown, imageOf } from "./patch";
import { drawScale } from "./scale";
import { tilesOf } from "./tiles";
import { STEPS } from "./view";

// Someone who answers at a glance never needs the tiles.
const DWELL_MS = 500;
const MOST_MAGNIFICATION = 12;

export class Stage {
  readonly element: HTMLElement;
  /** Draws over the image. `pixel` is the size of one of the screen's. */
  paint?: (context: CanvasRenderingContext2D, pixel: number) => void;
  onClick?: (x: number, y: number) => void;
  outlined?: Box;

  private readonly viewer: OpenSeadragon.Viewer;
  private readonly canvas = h("canvas", "overlay");
  private readonly scaleBar = h("div", { className: "scale-bar", hidden: true });
  private readonly problem = h("p", { className: "stage-problem", hidden: true });
  private readonly resizing = new ResizeObserver(() => this.goHome());
  private shown?: { extent: Extent; home: Box; picture?: Picture };
  private hasMoved = false;
  private dwelling = 0;

  constructor() {
    const host = h("div", "host");
    const controls = [
      Object.assign(
        button("+", () => this.zoom(2)),
        { ariaLabel: "Zoom in", title: "Zoom in (+)" },
      ),
      Object.assign(
        button("−", () => this.zoom(0.5)),
        { ariaLabel: "Zoom out", title: "Zoom out (−)" },
      ),
      Object.assign(
        button("⌂", () => this.goHome()),
        { ariaLabel: "Reset the view", title: "Reset the view (H)" },
      ),
    ];
    this.element = h("div", "stage", host, this.canvas, this.scaleBar, this.problem, h("div", "zoom", ...controls));
    this.viewer = OpenSeadragon({
      element: host,
      drawer: "canvas",
      showNavigationControl: false,
      preserveViewport: true,
      autoResize: false,
      animationTime: 0.3,
      zoomPerScroll: 1.4,
      visibilityRatio: 0.1,
      imageLoaderLimit: 3,
      tabIndex: -1,
      gestureSettingsMouse: { clickToZoom: false, dblClickToZoom: true },
    });
    this.viewer.addHandler("viewport-change", () => this.draw());
    this.viewer.addHandler("canvas-key", (event) => (event.preventDefaultAction = true));
    for (const name of ["canvas-drag", "canvas-scroll", "canvas-pinch", "canvas-double-click"] as const) {
      this.viewer.addHandler(name, () => this.explore());
    }
    this.viewer.addHandler("canvas-click", ({ quick, position }) => {
      const { x, y } = this.viewer.viewport.pointFromPixel(position, true);
      if (quick) this.onClick?.(x, y);
    });
    this.resizing.observe(this.element);
  }

  /** The picture is drawn at once, and tiles follow if the reader lingers. */
  showPatch(patch: Patch, picture: Picture, margin = 2.6): void {
    this.outlined = patch.image.mpp ? boxOf(patch.id) : undefined;
    this.show(imageOf(patch.id), patch.image, grown(boxOf(patch.id), patch.image.mpp ? margin : 1.25), picture);
  }

  show(imageId: string, extent: Extent, home: Box, picture?: Picture): void {
    this.clear();
    const shown = (this.shown = { extent, home, picture });
    const fail = (why: string) => {
      if (shown === this.shown)
        Object.assign(this.problem, { hidden: false, textContent: `The image cannot be read. ${why}` });
    };
    this.viewer.addTiledImage({
      tileSource: tilesOf(imageId, extent, fail),
      width: extent.width,
      opacity: picture ? 0 : 1,
      // Adding takes a moment, in which another image may have been asked for.
      success: (event) =>
        shown === this.shown ||
        this.viewer.world.removeItem((event as never as { item: OpenSeadragon.TiledImage }).item),
    });
    this.dwelling = setTimeout(() => this.reveal(), DWELL_MS);
    this.goHome();
  }

  clear(): void {
    clearTimeout(this.dwelling);
    this.viewer.world.removeAll();
    this.shown = undefined;
    this.problem.hidden = true;
    this.draw();
  }

  /** Says whether the key was one of its own. */
  handle(key: string): boolean {
    const [pan, viewport] = [STEPS[key], this.viewer.viewport];
    if (key === "+" || key === "=" || key === "-") this.zoom(key === "-" ? 0.5 : 2);
    else if (key === "h") this.goHome();
    else if (pan) {
      this.explore();
      viewport.panBy(new OpenSeadragon.Point(...pan).times(viewport.getBounds().height / 4)).applyConstraints();
    } else return false;
    return true;
  }

  /** Moves only if the box is out of sight. */
  keepInView({ x, y, w, h }: Box): void {
    const centre = new OpenSeadragon.Point(x + w / 2, y + h / 2);
    if (!this.viewer.viewport.getBounds().containsPoint(centre, 0)) this.viewer.viewport.panTo(centre);
  }

  destroy(): void {
    this.clear();
    this.resizing.disconnect();
    this.viewer.destroy();
  }

  draw(): void {
    const { clientWidth: width, clientHeight: height } = this.element;
    const context = Object.assign(this.canvas, {
      width: width * devicePixelRatio,
      height: height * devicePixelRatio,
    }).getContext("2d")!;
    this.scaleBar.hidden = !this.shown?.extent.mpp;
    if (!this.shown || !width) return;
    const { extent, picture } = this.shown;
    const view = this.viewer.viewport.getBounds(true);
    const [pixel, scale] = [view.width / width, this.canvas.width / view.width];
    context.setTransform(scale, 0, 0, scale, -view.x * scale, -view.y * scale);
    // Once it is magnified, tiles have more detail; unless they cannot be had.
    if (
      picture &&
      (!this.hasMoved ||
        !this.problem.hidden ||
        picture.box.w / pixel < 1.2 * picture.bitmap.width ||
        picture.box.w <= picture.bitmap.width)
    ) {
      context.drawImage(picture.bitmap, picture.box.x, picture.box.y, picture.box.w, picture.box.h);
    }
    this.paint?.(context, pixel);
    if (this.outlined) outline(context, this.outlined, pixel);
    if (extent.mpp) drawScale(this.scaleBar, pixel * extent.mpp);
  }

  private goHome(): void {
    const { clientWidth: width, clientHeight: height } = this.element;
    if (!this.shown || !width || !height) return;
    const [{ home, extent }, viewport] = [this.shown, this.viewer.viewport];
    const widest = 1.5 * Math.max(extent.width, home.w, (Math.max(extent.height, home.h) * width) / height);
    // A zoom is one over the visible width.
    Object.assign(viewport, {
      minZoomLevel: 1 / widest,
      maxZoomLevel: Math.max(MOST_MAGNIFICATION / width, 2 / home.w),
    });
    viewport.resize(new OpenSeadragon.Point(width, height), false);
    viewport.fitBounds(new OpenSeadragon.Rect(home.x, home.y, home.w, home.h), true);
    viewport.update();
    this.hasMoved = false;
    this.draw();
  }

  private zoom(factor: number): void {
    const { viewport } = this.viewer;
    const [box, view] = [this.outlined, viewport.getBounds()];
    const centre = box && new OpenSeadragon.Point(box.x + box.w / 2, box.y + box.h / 2);
    this.explore();
    viewport.zoomBy(factor, centre && view.containsPoint(centre, 0) ? centre : undefined).applyConstraints();
  }

  private explore(): void {
    this.hasMoved = true;
    this.reveal();
  }

  private reveal(): void {
    if (this.viewer.world.getItemCount()) this.viewer.world.getItemAt(0).setOpacity(1);
  }
}

/** Outside the box, so that it hides none of the patch; and in two tones, so that it shows on any tissue. */
function outline(context: CanvasRenderingContext2D, { x, y, w, h }: Box, pixel: number): void {
  for (const [style, width] of [
    ["#000", 4],
    ["#ffe14d", 2],
  ] as const) {
    Object.assign(context, { strokeStyle: style, lineWidth: width * pixel });
    context.strokeRect(x - 2 * pixel, y - 2 * pixel, w + 4 * pixel, h + 4 * pixel);
  }
}
