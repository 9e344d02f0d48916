// The geometry of outlines.

import type { Nucleus, Point } from "./field";

export type Bounds = [left: number, top: number, right: number, bottom: number];

const MOST_VERTICES = 64;
const bounds = new WeakMap<Nucleus, Bounds>();

export const distance = ([x, y]: Point, [u, v]: Point) => Math.hypot(x - u, y - v);
export const placeOf = ({ x, y }: Nucleus): Point => [x, y];
export const rounded = (point: Point) => point.map((value) => Math.round(100 * value) / 100) as Point;

const edges = (ring: Point[]) => ring.map((point, i) => [point, ring[(i + 1) % ring.length]!] as const);

export const area = (ring: Point[]) =>
  Math.abs(edges(ring).reduce((sum, [[x, y], [u, v]]) => sum + x * v - u * y, 0)) / 2;

/** By winding, so that a stroke which overshoots its start has no hole. */
export function encloses(ring: Point[], [across, down]: Point): boolean {
  let turns = 0;
  for (let i = 0, j = ring.length - 1; i < ring.length; j = i++) {
    const [from, to] = [ring[j]!, ring[i]!];
    if (from[1] > down === to[1] > down) continue;
    if (across < from[0] + ((down - from[1]) * (to[0] - from[0])) / (to[1] - from[1])) turns += to[1] > down ? 1 : -1;
  }
  return turns !== 0;
}

export function centreOf(ring: Point[]): Point {
  const mean = (axis: 0 | 1) => ring.reduce((sum, point) => sum + point[axis], 0) / ring.length;
  const middle: Point = [mean(0), mean(1)];
  let [across, down, signed, whole] = [0, 0, 0, 0];
  for (const [[x, y], [u, v]] of edges(ring.map(([x, y]) => [x - middle[0], y - middle[1]]))) {
    const part = x * v - u * y;
    [across, down, signed, whole] = [
      across + (x + u) * part,
      down + (y + v) * part,
      signed + part,
      whole + Math.abs(part),
    ];
  }
  // The lobes of an outline that crosses itself cancel, and could put its centroid anywhere.
  return Math.abs(signed) > whole / 3 ? [middle[0] + across / (3 * signed), middle[1] + down / (3 * signed)] : middle;
}

/** A hand's stroke, without the part that runs past its start, and with fewer vertices. */
export function tidied(stroke: Point[]): Point[] {
  const gaps = stroke.map((point) => distance(point, stroke[0]!));
  let end = stroke.length - 1;
  for (let i = end; i > 0.7 * stroke.length; i--) if (gaps[i]! < gaps[end]!) end = i;
  const step = Math.ceil((end + 1) / MOST_VERTICES);
  return stroke.filter((_, i) => i <= end && i % step === 0);
}

/** The one under the pointer, or of several the nearest. A point is hit within `reach`. */
export function nucleusAt(nuclei: Nucleus[], point: Point, reach: number): Nucleus | undefined {
  let [found, least]: [Nucleus | undefined, number] = [undefined, Infinity];
  for (const each of nuclei) {
    const gap = distance(placeOf(each), point);
    if (gap < least && (each.outline.length ? encloses(each.outline, point) : gap <= reach))
      [found, least] = [each, gap];
  }
  return found;
}

export function boundsOf(nucleus: Nucleus): Bounds {
  if (!bounds.has(nucleus)) {
    const [xs, ys] = ([0, 1] as const).map((axis) =>
      [placeOf(nucleus), ...nucleus.outline].map((point) => point[axis]),
    );
    bounds.set(nucleus, [Math.min(...xs!), Math.min(...ys!), Math.max(...xs!), Math.max(...ys!)]);
  }
  return bounds.get(nucleus)!;
}

export const widened = ([left, top, right, bottom]: Bounds, by: number): Bounds => [
  left - by,
  top - by,
  right + by,
  bottom + by,
];
export const overlap = (a: Bounds, b: Bounds) => a[0] <= b[2] && b[0] <= a[2] && a[1] <= b[3] && b[1] <= a[3];

export function medianRadius(nuclei: Nucleus[]): number | undefined {
  const areas = nuclei.filter((each) => each.outline.length).map((each) => area(each.outline));
  const median = areas.sort((a, b) => a - b)[areas.length >> 1];
  return median && Math.sqrt(median / Math.PI);
}
