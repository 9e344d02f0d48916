// An image as OpenSeadragon's pyramid of tiles.

import OpenSeadragon from "openseadragon";
import { h, messageOf } from "./dom";
import { type Extent, region } from "./patch";

const TILE_PX = 512;

export function tilesOf(imageId: string, { width, height }: Extent, onFailure: (why: string) => void) {
  const maxLevel = Math.max(0, Math.ceil(Math.log2(Math.max(width, height) / TILE_PX)));
  return {
    width,
    height,
    tileSize: TILE_PX,
    minLevel: 0,
    maxLevel,
    getTileUrl: (level: number, column: number, row: number) => `${imageId}/${level}/${column}/${row}`,
    hasTransparency: () => false,
    // The token must travel in a header, which an image element cannot send.
    downloadTileStart(job: OpenSeadragon.ImageJob) {
      const reduction = 2 ** (maxLevel - job.tile.level);
      const [side, stop] = [TILE_PX * reduction, new AbortController()];
      const [x, y] = [job.tile.x * side, job.tile.y * side];
      job.userData.stop = stop;
      region(
        imageId,
        { x, y, w: Math.min(side, width - x), h: Math.min(side, height - y) },
        1 / reduction,
        stop.signal,
      ).then(
        (bitmap) => {
          const context = h("canvas", { width: bitmap.width, height: bitmap.height }).getContext("2d")!;
          context.drawImage(bitmap, 0, 0);
          bitmap.close();
          job.finish(context, null as never, "context2d");
        },
        (error) => {
          if (!stop.signal.aborted) onFailure(messageOf(error));
          job.fail(messageOf(error), null as never);
        },
      );
    },
    downloadTileAbort: (job: OpenSeadragon.ImageJob) => job.userData.stop?.abort(),
  };
}
