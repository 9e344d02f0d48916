// What the model makes of many patches, as colours.

import { button, fill, h, kbd } from "./dom";
import { chip } from "./palette";
import { looksOf, session } from "./session";

export interface Columns {
  /** This reader's own, by patch. */
  answers: Record<string, string>;
  classes: number[];
  uncertainty: number[];
  outlier: number[];
  acquisition: number[];
}

type Layer = Exclude<keyof Columns, "answers"> | "none";

const TITLES: Record<Layer, string> = {
  classes: "Class",
  uncertainty: "Uncertainty",
  outlier: "Outlier",
  acquisition: "Worth labelling",
  none: "None",
};
const ENDS = {
  uncertainty: ["sure", "a guess"],
  outlier: ["like the labels", "unlike them"],
  acquisition: ["least", "most"],
};
// Stops of viridis, which keeps its order in every kind of colour blindness.
const RAMP = [
  [68, 1, 84],
  [59, 82, 139],
  [33, 145, 140],
  [94, 201, 98],
  [253, 231, 37],
];

export class Layers {
  readonly element = h("section", "layers");
  private readonly offered: Layer[];
  private layer: Layer = "classes";
  private columns?: Columns;

  constructor(
    private readonly changed: () => void,
    offersNone: boolean,
  ) {
    this.offered = (Object.keys(TITLES) as Layer[]).filter((layer) => offersNone || layer !== "none");
    this.draw();
  }

  show(columns: Columns | undefined): void {
    this.columns = columns;
    this.choose(this.layer);
  }

  next(): void {
    this.choose(this.offered[(this.offered.indexOf(this.layer) + 1) % this.offered.length]!);
  }

  /** For each row; undefined where there is nothing to show. */
  colours(): (string | undefined)[] {
    const { layer, columns } = this;
    if (layer === "none" || !columns) return [];
    if (layer === "classes") return columns.classes.map((own) => (own < 0 ? undefined : looksOf(own).colour));
    const values = columns[layer];
    const highest = Float64Array.from(values).sort()[Math.floor(0.99 * values.length)]!;
    const lowest = values.reduce((least, value) => Math.min(least, value));
    const limits = {
      uncertainty: [0, 1 - 1 / session.classes.length],
      outlier: [1, Math.max(1.3, highest)],
      acquisition: [lowest, highest],
    };
    const [low, high] = limits[layer] as [number, number];
    return values.map((value) => ramp((value - low) / (high - low || 1)));
  }

  private choose(layer: Layer): void {
    this.layer = layer;
    this.draw();
    this.changed();
  }

  private draw(): void {
    const { layer, columns } = this;
    const buttons = this.offered.map((each) =>
      Object.assign(
        button(TITLES[each], () => this.choose(each)),
        { ariaPressed: String(each === layer) },
      ),
    );
    const legend = h("div", "legend");
    if (layer === "classes" && columns) {
      const present = [...new Set(columns.classes)].filter((own) => own >= 0).sort((a, b) => a - b);
      fill(legend, ...present.map(chip), !present.length && "Classes appear once some patches have labels.");
    } else if (layer in ENDS) {
      const [bar, [low, high]] = [h("span", "ramp"), ENDS[layer as keyof typeof ENDS]];
      bar.style.background = `linear-gradient(90deg, ${RAMP.map((stop) => `rgb(${stop})`)})`;
      fill(legend, low, bar, high);
    }
    const hadFocus = this.element.contains(document.activeElement);
    fill(this.element, h("h3", {}, "Colour by", kbd("L")), h("div", "segments", ...buttons), legend);
    if (hadFocus) buttons[this.offered.indexOf(layer)]!.focus();
  }
}

function ramp(share: number): string {
  const place = Math.min(0.9999, Math.max(0, share)) * (RAMP.length - 1);
  const [from, to] = [RAMP[Math.floor(place)]!, RAMP[Math.floor(place) + 1]!];
  return `rgb(${from.map((channel, i) => Math.round(channel + (place % 1) * (to[i]! - channel)))})`;
}
