// Whole slides, the most uncertain first, under what the model makes of them.

import { get } from "../api";
import { button, count, fill, h, loading, messageOf, meter, notice, toast, waiting } from "../dom";
import { type Columns, Layers } from "../layers";
import * as outbox from "../outbox";
import { type Box, type Extent, boxOf, grown, imageOf } from "../patch";
import { Selection } from "../selection";
import { looksOf, session } from "../session";
import { Stage } from "../stage";
import { STEPS, type Screen } from "../view";

interface Listed {
  id: string;
  name: string;
  patches: number;
  uncertainty: number | null;
  image: Extent;
}

type Scores = Columns & { first: string; x: number[]; y: number[] };

const OPACITY = 0.55;

/** A slide's patches, which lie on one grid. */
class Cells {
  readonly frame: Box;
  private readonly size: Box;
  private readonly rowAt = new Map<string, number>();

  constructor(readonly scores: Scores) {
    const { w, h } = (this.size = boxOf(scores.first));
    const [x, y] = [scores.x, scores.y].map((all) => all.reduce((a, b) => Math.min(a, b))) as [number, number];
    const [right, bottom] = [scores.x, scores.y].map((all) => all.reduce((a, b) => Math.max(a, b))) as [number, number];
    this.frame = { x, y, w: right + w - x, h: bottom + h - y };
    scores.x.forEach((x, row) => this.rowAt.set(String(this.cellOf(x, scores.y[row]!)), row));
  }

  at = (x: number, y: number) => this.rowAt.get(String(this.cellOf(x, y)));
  idOf = (row: number) =>
    [imageOf(this.scores.first), this.scores.x[row], this.scores.y[row], this.size.w, this.size.h].join("-");

  /** The next patch that way, across any glass. */
  beyond(row: number, [across, down]: [number, number]): number {
    const { x, y, w, h } = boxOf(this.idOf(row));
    for (let step = 1; step < Math.max(this.frame.w / w, this.frame.h / h); step++) {
      const found = this.at(x + step * across * w, y + step * down * h);
      if (found !== undefined) return found;
    }
    return row;
  }

  /** A pixel for each patch. */
  raster(colours: (string | undefined)[]): HTMLCanvasElement {
    const canvas = h("canvas", { width: this.frame.w / this.size.w, height: this.frame.h / this.size.h });
    const context = canvas.getContext("2d")!;
    colours.forEach((colour, row) => {
      context.fillStyle = colour ?? "transparent";
      context.fillRect(...this.cellOf(this.scores.x[row]!, this.scores.y[row]!), 1, 1);
    });
    return canvas;
  }

  private cellOf(x: number, y: number): [number, number] {
    return [Math.floor((x - this.frame.x) / this.size.w), Math.floor((y - this.frame.y) / this.size.h)];
  }
}

export const slides: Screen = (closing) => {
  const [stage, list, curtain] = [new Stage(), h("div", "list"), h("div", "curtain light")];
  const selection = new Selection(
    "Click a spot, or press an arrow key, to label it or find similar patches. Dots are your answers.",
    () => stage.draw(),
    closing,
  );
  const layers = new Layers(() => {
    raster = cells?.raster(layers.colours());
    stage.draw();
  }, true);
  let images: Listed[] = [];
  let [current, picked]: (number | undefined)[] = [];
  let cells: Cells | undefined;
  let raster: HTMLCanvasElement | undefined;

  async function open(position: number): Promise<void> {
    const listed = images[position];
    if (!listed || closing.aborted) return;
    [current, cells] = [position, undefined];
    sessionStorage.setItem("slide", listed.id);
    list.querySelectorAll("button").forEach((each, i) => (each.ariaCurrent = String(i === position)));
    list.querySelectorAll("button")[position]?.scrollIntoView({ block: "nearest" });
    pick(undefined);
    layers.show(undefined);
    stage.show(listed.id, listed.image, grown({ x: 0, y: 0, w: listed.image.width, h: listed.image.height }, 1.04));
    fill(curtain, waiting("Scoring this slide"));
    await outbox.settled();
    const found = await get<Scores>(`images/${listed.id}/scores`).catch(messageOf);
    if (current !== position || closing.aborted) return;
    if (typeof found === "string")
      return fill(
        curtain,
        notice(
          "This slide could not be scored",
          found,
          button("Try again", () => open(position)),
        ),
      );
    fill(curtain);
    cells = new Cells(found);
    selection.know(found.answers);
    layers.show(found);
    if (found.x.length === 1) pick(0);
  }

  function pick(row: number | undefined): void {
    const id = row === undefined ? undefined : cells?.idOf(row);
    picked = row;
    stage.outlined = id ? boxOf(id) : undefined;
    selection.pick(id, cells?.scores.classes[row ?? -1]);
    if (stage.outlined) stage.keepInView(stage.outlined);
    stage.draw();
  }

  stage.onClick = (x, y) => {
    pick(cells?.at(x, y));
    if (cells && picked === undefined) toast("No tissue was found there, so it has no patch.");
  };
  stage.paint = (context, pixel) => {
    if (!cells) return;
    const { x, y, w, h } = cells.frame;
    Object.assign(context, { imageSmoothingEnabled: false, globalAlpha: OPACITY });
    if (raster) context.drawImage(raster, x, y, w, h);
    context.globalAlpha = 1;
    // A dot for each of this reader's answers.
    for (const [id, answer] of selection.answers) {
      if (imageOf(id) !== imageOf(cells.scores.first)) continue;
      const own = boxOf(id);
      context.beginPath();
      context.arc(own.x + own.w / 2, own.y + own.h / 2, 4.5 * pixel, 0, 2 * Math.PI);
      Object.assign(context, { fillStyle: looksOf(answer).colour, strokeStyle: "#fff", lineWidth: 1.5 * pixel });
      context.fill();
      context.stroke();
    }
  };

  void loading(list, "Ranking", async () => {
    const found = await (session.status.patches
      ? get<{ total: number; images: Listed[] }>("images")
      : { total: 0, images: [] });
    images = found.images;
    if (!images.length) fill(curtain, notice("There are no slides yet", "They appear here as they are read."));
    const entries = images.map(({ name, patches, uncertainty }, position) => {
      const share = (uncertainty ?? 0) / (1 - 1 / session.classes.length);
      const content = [
        h("span", { className: "name", title: name }, name),
        h("small", {}, count(patches, "patch", "patches")),
        meter(share),
      ];
      return button(content, () => open(position), "slide");
    });
    setTimeout(() =>
      open(
        Math.max(
          0,
          images.findIndex(({ id }) => id === sessionStorage.getItem("slide")),
        ),
      ),
    );
    return [
      ...entries,
      found.total > images.length && h("p", "hint", `and ${count(found.total - images.length)} more`),
    ];
  });
  closing.addEventListener("abort", () => stage.destroy());
  stage.element.append(curtain);
  return {
    element: h(
      "div",
      "split",
      h("aside", "left", h("h3", {}, "Most uncertain first"), list),
      stage.element,
      h("aside", {}, layers.element, selection.element),
    ),
    handle(key) {
      const step = STEPS[key];
      if (key === "l") layers.next();
      else if (key === "PageDown" || key === "PageUp") void open((current ?? 0) + (key === "PageDown" ? 1 : -1));
      else if (step && cells) pick(picked === undefined ? cells.scores.x.length >> 1 : cells.beyond(picked, step));
      else return selection.handle(key) || stage.handle(key);
      return true;
    },
  };
};
