// Outlines the nucleus under a click: the smooth ring along which the colour departs fastest from the clicked one.

import type { Picture } from "../patch";
import type { Point } from "./field";
import { centreOf } from "./shapes";

const RAYS = 24;
// A ray's steps, which reach this many usual radii.
const [STEPS, REACH, NEAREST] = [32, 2.4, 4];
// In levels of colour: for each step by which neighbouring rays differ, and for each away from the usual radius.
const [BENDING, STRAYING] = [2.5, 0.25];

export function snapped(picture: Picture, click: Point, usualRadius: number): Point[] {
  // Rays from a click near the rim would not reach across.
  return ringAbout(picture, centreOf(ringAbout(picture, click, usualRadius)), usualRadius);
}

function ringAbout({ bitmap, box }: Picture, [x, y]: Point, usualRadius: number): Point[] {
  const [step, half] = [(REACH * usualRadius) / STEPS, STEPS + 3];
  const context = new OffscreenCanvas(2 * half, 2 * half).getContext("2d", { willReadFrequently: true })!;
  context.fillStyle = "#fff";
  context.fillRect(0, 0, 2 * half, 2 * half);
  context.drawImage(bitmap, half + (box.x - x) / step, half + (box.y - y) / step, box.w / step, box.h / step);
  const { data } = context.getImageData(0, 0, 2 * half, 2 * half);
  const along = (ray: number, length: number): Point => {
    const angle = (2 * Math.PI * ray) / RAYS;
    return [length * Math.cos(angle), length * Math.sin(angle)];
  };
  const colour = (ray: number, length: number) => {
    const [across, down] = along(ray, length);
    const start = 4 * (Math.floor(half + down) * 2 * half + Math.floor(half + across));
    return [...data.subarray(start, start + 3)];
  };
  const rays = [...Array(RAYS).keys()];
  const core = [0, 1, 2].map((band) => rays.reduce((sum, ray) => sum + colour(ray, 1 + (ray % 4))[band]!, 0) / RAYS);
  const unlikeness = (ray: number, length: number) =>
    Math.hypot(...colour(ray, length).map((level, band) => level - core[band]!));
  const gains = rays.map((ray) => {
    let worst = 0;
    return Array.from({ length: STEPS }, (_, length) => {
      if (length < NEAREST) return -Infinity;
      // An edge beyond what is already unlike the nucleus is a neighbour's.
      worst = Math.max(worst, unlikeness(ray, length - 2));
      return unlikeness(ray, length + 2) - worst - STRAYING * Math.abs(length - STEPS / REACH);
    });
  });
  return smoothest(gains).map((length, ray) => {
    const [across, down] = along(ray, length * step);
    return [x + across, y + down];
  });
}

/** Viterbi's path. It goes round three times and keeps the middle turn, whose ends then meet. */
function smoothest(gains: number[][]): number[] {
  let totals = Array<number>(STEPS).fill(0);
  const best = (values: number[]) => values.indexOf(Math.max(...values));
  const origins = [...gains, ...gains, ...gains].map((own) => {
    const offers = own.map((_, to) => totals.map((total, from) => total - BENDING * (to - from) ** 2));
    totals = own.map((gain, to) => gain + Math.max(...offers[to]!));
    return offers.map(best);
  });
  const path = [best(totals)];
  for (const origin of origins.slice(1).reverse()) path.unshift(origin[path[0]!]!);
  return path.slice(RAYS, 2 * RAYS);
}
