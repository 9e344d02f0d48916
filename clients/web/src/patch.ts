// Patches, and their pictures. All lengths are level-0 pixels.

import { Refusal, request } from "./api";
import { h } from "./dom";

export interface Extent {
  width: number;
  height: number;
  /** Null for a tile. */
  mpp: number | null;
}

export interface Patch {
  id: string;
  image: Extent;
}

export interface Box {
  x: number;
  y: number;
  w: number;
  h: number;
}

export interface Picture {
  bitmap: ImageBitmap;
  box: Box;
}

const LARGEST_PATCH_PX = 320;
const THUMBNAIL_PX = 192;

export const withoutTicket = (id: string) => id.split("~")[0]!;
export const imageOf = (id: string) => id.split("-")[0]!;

export function boxOf(id: string): Box {
  const [x = 0, y = 0, w = 0, h = 0] = withoutTicket(id).split("-").slice(1).map(Number);
  return { x, y, w, h };
}

export function grown({ x, y, w, h }: Box, across: number, down = across): Box {
  return { x: x - (w * (across - 1)) / 2, y: y - (h * (down - 1)) / 2, w: w * across, h: h * down };
}

export async function region(imageId: string, box: Box, scale: number, signal?: AbortSignal): Promise<ImageBitmap> {
  const size = { across: Math.max(1, Math.round(scale * box.w)), down: Math.max(1, Math.round(scale * box.h)) };
  const query = new URLSearchParams(Object.entries({ ...box, ...size }).map(([name, value]) => [name, String(value)]));
  return bitmapOf(await request(`images/${imageId}/region?${query}`, undefined, signal));
}

/** The patch in its surroundings; or alone, if it has none or its file has moved since it was offered. */
export async function surroundings({ id, image }: Patch): Promise<Picture> {
  const own = boxOf(id);
  if (image.mpp) {
    try {
      const box = grown(own, 5, 3);
      return { box, bitmap: await region(imageOf(id), box, Math.min(1, LARGEST_PATCH_PX / Math.max(own.w, own.h))) };
    } catch (error) {
      if (!(error instanceof Refusal && error.isFinal)) throw error;
    }
  }
  return { box: own, bitmap: await patchBitmap(id) };
}

/** `onShown` is called once there is something to see. */
export function thumbnail(id: string, onShown = () => {}): HTMLElement {
  const canvas = h("canvas", { className: "thumbnail", width: THUMBNAIL_PX, height: THUMBNAIL_PX });
  patchBitmap(id).then(
    (bitmap) => {
      const context = canvas.getContext("2d")!;
      const scale = THUMBNAIL_PX / Math.max(bitmap.width, bitmap.height);
      const [w, h] = [scale * bitmap.width, scale * bitmap.height];
      context.imageSmoothingQuality = "high";
      context.drawImage(bitmap, (THUMBNAIL_PX - w) / 2, (THUMBNAIL_PX - h) / 2, w, h);
      bitmap.close();
      onShown();
    },
    () => canvas.replaceWith(h("span", "thumbnail missing", "No picture")),
  );
  return canvas;
}

export const patchBitmap = async (id: string) => bitmapOf(await request(`patches/${withoutTicket(id)}`));
const bitmapOf = async (response: Response) => createImageBitmap(await response.blob());
