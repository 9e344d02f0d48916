// A learning curve, with a band where its points have intervals.

import { count, percent } from "./dom";

export interface Point {
  labels: number;
  value: number;
  low?: number | null;
  high?: number | null;
}

// Closer than this, two labels of the axis would run together.
const LEAST_GAP = 28;

function shape(tag: string, attributes: Record<string, string | number>, text = ""): SVGElement {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.textContent = text;
  return element;
}

export function chart(points: Point[]): SVGElement {
  const last = points.at(-1)!;
  const x = (labels: number) => 44 + (450 * labels) / last.labels;
  const y = (share: number) => 170 - 160 * share;
  const description = `${percent(last.value)} at ${last.labels} labels`;
  const svg = shape("svg", { viewBox: "0 0 520 208", role: "img", "aria-label": description });
  for (const share of [0, 0.25, 0.5, 0.75, 1]) {
    svg.append(shape("line", { x1: x(0), x2: x(last.labels), y1: y(share), y2: y(share) }));
    svg.append(shape("text", { x: 36, y: y(share) + 4, "text-anchor": "end" }, percent(share)));
  }
  const line = (of: "value" | "low" | "high") => points.map((each) => [x(each.labels), y(each[of] ?? each.value)]);
  svg.append(shape("polygon", { points: [...line("low"), ...line("high").reverse()].join(" ") }));
  svg.append(shape("polyline", { points: line("value").join(" ") }));
  let named = Infinity;
  for (const { labels, value } of [...points].reverse()) {
    svg.append(shape("circle", { cx: x(labels), cy: y(value), r: 3.5 }));
    if (named - x(labels) < LEAST_GAP) continue;
    svg.append(shape("text", { x: (named = x(labels)), y: 187, "text-anchor": "middle" }, count(labels)));
  }
  svg.append(shape("text", { x: x(last.labels / 2), y: 204, "text-anchor": "middle" }, "labels"));
  return svg;
}
