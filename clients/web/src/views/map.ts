// A sample of the pool on a plane, where patches that look alike lie together.

import { get } from "../api";
import { count, h, loading, notice } from "../dom";
import { type Columns, Layers } from "../layers";
import * as outbox from "../outbox";
import { Selection } from "../selection";
import { session } from "../session";
import { STEPS, type Screen } from "../view";

type Sample = Columns & { ids: string[]; x: number[]; y: number[] };

const MARGIN_PX = 28;
const REACH_PX = 16;

export const map: Screen = (closing) => {
  const [canvas, body] = [
    h("canvas", { className: "overlay", role: "img", ariaLabel: "A map of the patches" }),
    h("div", "stage plane"),
  ];
  const selection = new Selection("Click a dot, or press an arrow key, to see its patch.", draw, closing);
  const layers = new Layers(draw, false);
  let sample: Sample | undefined;
  let picked: number | undefined;

  function places(): [number, number][] {
    const [width, height] = [body.clientWidth - 2 * MARGIN_PX, body.clientHeight - 3 * MARGIN_PX];
    return sample?.x.map((x, row) => [MARGIN_PX + x * width, MARGIN_PX + sample!.y[row]! * height]) ?? [];
  }

  function draw(): void {
    Object.assign(canvas, { width: body.clientWidth * devicePixelRatio, height: body.clientHeight * devicePixelRatio });
    const [context, colours, all] = [canvas.getContext("2d")!, layers.colours(), places()];
    context.scale(devicePixelRatio, devicePixelRatio);
    const dot = (row: number, radius: number, rim: string, lineWidth: number) => {
      context.beginPath();
      context.arc(...all[row]!, radius, 0, 2 * Math.PI);
      Object.assign(context, { fillStyle: colours[row] ?? "#9aa3af", strokeStyle: rim, lineWidth });
      context.fill();
      context.stroke();
    };
    all.forEach((_, row) => dot(row, 4.5, "#0005", 0.7));
    if (picked !== undefined) dot(picked, 9, "#000", 3);
  }

  /** The dot with the lowest cost, given its offset from a place. */
  function pickNear([x, y]: [number, number], cost: (dx: number, dy: number) => number): void {
    const costs = places().map((place) => cost(place[0] - x, place[1] - y));
    const row = costs.indexOf(Math.min(...costs));
    if (!sample || costs[row] === Infinity) return;
    picked = row;
    selection.pick(sample.ids[row], sample.classes[row]);
    draw();
  }

  canvas.onclick = ({ offsetX, offsetY }) =>
    pickNear([offsetX, offsetY], (dx, dy) => (Math.hypot(dx, dy) < REACH_PX ? Math.hypot(dx, dy) : Infinity));
  const resizing = new ResizeObserver(draw);
  resizing.observe(body);
  closing.addEventListener("abort", () => resizing.disconnect());
  void loading(body, "Laying out the patches", async () => {
    if (!session.status.patches)
      return [notice("There are no patches yet", "The map appears once a slide has been read.")];
    await outbox.settled();
    layers.show((sample = await get<Sample>("map")));
    selection.know(sample.answers);
    return [
      canvas,
      h(
        "p",
        "plane-caption",
        `A sample of ${count(sample.ids.length, "patch", "patches")}. Those that look alike lie close together.`,
      ),
    ];
  });
  return {
    element: h("div", "split", body, h("aside", {}, layers.element, selection.element)),
    handle(key) {
      const step = STEPS[key];
      if (key === "l") layers.next();
      else if (step && picked === undefined) pickNear([body.clientWidth / 2, body.clientHeight / 2], Math.hypot);
      else if (step) {
        const [across, down] = step;
        pickNear(places()[picked!]!, (dx, dy) =>
          dx * across + dy * down > 1 ? Math.hypot(dx, dy) + Math.abs(dx * down + dy * across) : Infinity,
        );
      } else return selection.handle(key);
      return true;
    },
  };
};
