// A field, its nuclei and its picture. Lengths are level-0 pixels, from the field's top left corner.

import { Refusal } from "../api";
import { type Patch, type Picture, imageOf, patchBitmap, region } from "../patch";

export type Point = [x: number, y: number];

/** It is replaced, and never changed. */
export interface Nucleus {
  readonly id: number;
  /** Its class's position. */
  readonly kind: number;
  readonly x: number;
  readonly y: number;
  /** Empty for a point. */
  readonly outline: Point[];
  /** Null once a person has changed it. */
  readonly confidence: number | null;
}

export interface Standing {
  version: number;
  corrections: Record<"added" | "deleted" | "reclassified" | "redrawn", number>;
  seconds: number;
}

export interface Field extends Patch, Standing {
  x: number;
  y: number;
  width: number;
  height: number;
  mpp: number;
  state: "new" | "proposed" | "draft" | "complete" | "skipped";
  split: string;
  model: string;
  annotator: string;
  nuclei: Nucleus[];
}

const LEAST_SURE = 0.5;
const MARGIN = 0.1;
const LARGEST_PICTURE_PX = 1536;

export const isDoubtful = ({ confidence }: Nucleus) => confidence !== null && confidence < LEAST_SURE;
export const isUntouched = ({ state }: Field) => state === "new" || state === "proposed";
export const holds = ({ width, height }: Field, [x, y]: Point) => x >= 0 && y >= 0 && x <= width && y <= height;

/** The server counts corrections by id, and does not tell of deleted ones, so the next number might be a used one. */
export function unusedId(nuclei: Nucleus[]): number {
  const id = 2 ** 20 + (crypto.getRandomValues(new Uint32Array(1))[0]! >>> 2);
  return nuclei.some((each) => each.id === id) ? unusedId(nuclei) : id;
}

/** A slide's field has a margin, which shows the rest of the nuclei on its edge; unless its file has moved. */
export async function pictureOf({ id, image, x, y, width, height }: Field): Promise<Picture> {
  if (image.mpp) {
    const margin = Math.round(MARGIN * width);
    const box = { x: -margin, y: -margin, w: width + 2 * margin, h: height + 2 * margin };
    const scale = Math.min(1, LARGEST_PICTURE_PX / Math.max(box.w, box.h));
    try {
      return { box, bitmap: await region(imageOf(id), { ...box, x: x - margin, y: y - margin }, scale) };
    } catch (error) {
      if (!(error instanceof Refusal && error.isFinal)) throw error;
    }
  }
  return { box: { x: 0, y: 0, w: width, h: height }, bitmap: await patchBitmap(id) };
}
