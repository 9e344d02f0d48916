// How a field and its nuclei look. `pixel` is the size of one of the screen's.

import { looksOf, session } from "../session";
import type { Editor } from "./editor";
import { type Nucleus, type Point, isDoubtful } from "./field";
import { boundsOf, widened } from "./shapes";

/** The field's point at the top left of a view, whose `size` is in the screen's pixels. */
export interface Camera {
  x: number;
  y: number;
  pixel: number;
  size: Point;
}

type Context = CanvasRenderingContext2D;
type Pens = readonly (readonly [style: string, width: number])[];

const POINT_PX = 4.5;
const paths = new WeakMap<Nucleus, Path2D>();

/** Its context takes the field's coordinates. */
export function cleared(canvas: HTMLCanvasElement, { x, y, pixel, size }: Camera): Context {
  const [width, height] = size.map((side) => Math.round(side * devicePixelRatio)) as Point;
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const [context, scale] = [canvas.getContext("2d")!, devicePixelRatio / pixel];
  context.resetTransform();
  context.clearRect(0, 0, width, height);
  context.setTransform(scale, 0, 0, scale, -x * scale, -y * scale);
  return context;
}

export function paintPicture(context: Context, { picture: { bitmap, box }, draft }: Editor, pixel: number): void {
  const { width, height } = draft.field;
  context.drawImage(bitmap, box.x, box.y, box.w, box.h);
  if (!box.x) return;
  const margin = new Path2D();
  margin.rect(box.x - pixel, box.y - pixel, box.w + 2 * pixel, box.h + 2 * pixel);
  margin.rect(0, 0, width, height);
  context.fillStyle = "#0c0e1180";
  context.fill(margin, "evenodd");
}

/** A doubtful nucleus is dashed, or as a point is hollow, which shows without telling colours apart. */
export function paintNuclei(context: Context, nuclei: Nucleus[], pixel: number, width: number): void {
  const pens = session.classes.map(({ colour }) => [colour, haloOf(colour)] as const);
  context.lineJoin = "bevel";
  for (const nucleus of nuclei) {
    const [path, [colour, halo] = ["#fff", "#000"]] = [pathOf(nucleus, pixel), pens[nucleus.kind]];
    const isDashed = isDoubtful(nucleus) && nucleus.outline.length > 0;
    context.setLineDash(isDashed ? [3 * width * pixel, 2 * width * pixel] : []);
    trace(context, path, pixel, [
      [halo, width + 1.5],
      [colour, width],
    ]);
    context.fillStyle = colour;
    if (!nucleus.outline.length && !isDoubtful(nucleus)) context.fill(path);
  }
}

export function paintAttention(context: Context, editor: Editor, pixel: number): void {
  for (const nucleus of editor.targets) {
    const path = new Path2D();
    // A box, as a yellow outline could be a class's.
    if (editor.selected.size) {
      const [left, top, right, bottom] = widened(boundsOf(nucleus), (nucleus.outline.length ? 5 : 10) * pixel);
      path.rect(left, top, right - left, bottom - top);
    } else path.addPath(pathOf(nucleus, pixel, 1.8));
    context.fillStyle = `${looksOf(nucleus.kind).colour}55`;
    context.fill(pathOf(nucleus, pixel));
    trace(context, path, pixel, [
      ["#000", 4],
      [editor.selected.size ? "#ffe14d" : "#fff", 2],
    ]);
  }
}

export function paintStroke(context: Context, stroke: Point[], colour: string, pixel: number): void {
  trace(context, through(stroke), pixel, [
    ["#000", 4],
    [colour, 2],
  ]);
}

/** In two tones, a line shows on a dark nucleus and on bare glass. */
function haloOf(colour: string): string {
  const [red = 0, green = 0, blue = 0] = [1, 3, 5].map((start) => parseInt(colour.slice(start, start + 2), 16));
  return 0.3 * red + 0.6 * green + 0.1 * blue > 140 ? "#000b" : "#fffb";
}

function trace(context: Context, path: Path2D, pixel: number, pens: Pens): void {
  for (const [style, width] of pens) {
    context.strokeStyle = style;
    context.lineWidth = width * pixel;
    context.stroke(path);
  }
}

function through(points: Point[]): Path2D {
  const path = new Path2D();
  for (const [x, y] of points) path.lineTo(x, y);
  return path;
}

function pathOf(nucleus: Nucleus, pixel: number, growth = 1): Path2D {
  let path = paths.get(nucleus);
  if (path) return path;
  path = through(nucleus.outline);
  if (nucleus.outline.length) paths.set(nucleus, path);
  else path.arc(nucleus.x, nucleus.y, growth * POINT_PX * pixel, 0, 2 * Math.PI);
  path.closePath();
  return path;
}
