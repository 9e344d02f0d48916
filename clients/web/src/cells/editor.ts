// The corrections that can be made to the open field, and their undoing.

import { toast } from "../dom";
import type { Picture } from "../patch";
import * as drafts from "./drafts";
import { type Nucleus, type Point, holds, isDoubtful, unusedId } from "./field";
import { centreOf, encloses, medianRadius, placeOf, rounded, tidied } from "./shapes";
import { snapped } from "./snapping";

/** What a new nucleus will be. */
export interface Pen {
  kind: number;
  isPoint: boolean;
}

const MOST_UNDONE = 200;
const USUAL_RADIUS_UM = 3.5;

export class Editor {
  selected = new Set<number>();
  pointedAt?: number;
  readonly past: Nucleus[][] = [];
  readonly future: Nucleus[][] = [];
  private readonly visited = new Set<number>();

  constructor(
    readonly draft: drafts.Draft,
    readonly picture: Picture,
    readonly pen: Pen,
    private readonly changed: () => void,
  ) {}

  get nuclei(): Nucleus[] {
    return this.draft.field.nuclei;
  }

  /** What a key acts on. */
  get targets(): Nucleus[] {
    return this.nuclei.filter(({ id }) => (this.selected.size ? this.selected.has(id) : id === this.pointedAt));
  }

  select(nuclei: Nucleus[], isAdded = false): void {
    this.selected = new Set([...(isAdded ? this.selected : []), ...nuclei.map((each) => each.id)]);
    this.changed();
  }

  toggle({ id }: Nucleus): void {
    if (!this.selected.delete(id)) this.selected.add(id);
    this.changed();
  }

  /** The least sure first, and round again. */
  selectDoubtful(): Nucleus | undefined {
    const doubtful = this.nuclei.filter(isDoubtful).sort((a, b) => a.confidence! - b.confidence!);
    if (doubtful.every(({ id }) => this.visited.has(id))) this.visited.clear();
    const next = doubtful.find(({ id }) => !this.visited.has(id));
    if (next) this.visited.add(next.id);
    else toast("The detector doubts none of these nuclei.");
    this.select(next ? [next] : []);
    return next;
  }

  addAt(point: Point): void {
    const radius = medianRadius(this.nuclei) || USUAL_RADIUS_UM / this.draft.field.mpp;
    const outline = this.pen.isPoint ? [] : snapped(this.picture, point, radius);
    const centre = outline.length ? centreOf(outline) : point;
    this.put(holds(this.draft.field, centre) ? centre : point, outline, []);
  }

  move(nucleus: Nucleus, point: Point): void {
    this.put(point, [], [nucleus]);
  }

  /** What a stroke means follows from the centres in it, unless `meaning` says. */
  encircle(stroke: Point[], meaning?: "select" | "add"): void {
    const inside = this.nuclei.filter((each) => encloses(stroke, placeOf(each)));
    const outline = tidied(stroke);
    const centre = centreOf(outline);
    const chosen = this.nuclei.filter(({ id }) => this.selected.has(id));
    const areChosen = inside.length === chosen.length && inside.every(({ id }) => this.selected.has(id));
    if (meaning === "add") this.put(centre, outline, []);
    else if (meaning || this.pen.isPoint || (inside.length > 1 && !areChosen)) this.select(inside, Boolean(meaning));
    else this.put(centre, outline, inside.length ? inside : chosen.filter((each) => encloses(each.outline, centre)));
  }

  classify(kind: number): void {
    const targets = new Set(this.targets);
    if (!targets.size) this.pen.kind = kind;
    // Giving a doubtful nucleus its own class confirms it.
    if ([...targets].some((each) => each.kind !== kind || isDoubtful(each)))
      this.commit(this.nuclei.map((each) => (targets.has(each) ? { ...each, kind, confidence: null } : each)));
    else this.select([]);
  }

  delete(nuclei = this.targets): void {
    const gone = new Set(nuclei);
    if (gone.size) this.commit(this.nuclei.filter((each) => !gone.has(each)));
  }

  undo(): void {
    this.travel(this.past, this.future);
  }

  redo(): void {
    this.travel(this.future, this.past);
  }

  /** It keeps the id and the class of the first that it replaces. */
  private put(centre: Point, outline: Point[], replaced: Nucleus[]): void {
    const { field } = this.draft;
    if (!holds(field, centre)) return toast("That centre is outside the field, so its nucleus belongs to another.");
    const { id, kind } = replaced[0] ?? { id: unusedId(this.nuclei), kind: this.pen.kind };
    // The server takes no vertex that is further out than the field is large.
    const near = (value: number, side: number) => Math.min(Math.max(value, 1 - side), 2 * side - 1);
    const ring = outline.map(([x, y]) => rounded([near(x, field.width), near(y, field.height)]));
    const [x, y] = rounded(centre);
    const others = this.nuclei.filter((each) => !replaced.includes(each));
    this.commit([...others, { id, kind, x, y, outline: ring, confidence: null }]);
  }

  private commit(nuclei: Nucleus[]): void {
    this.past.push(this.nuclei);
    if (this.past.length > MOST_UNDONE) this.past.shift();
    this.future.length = 0;
    this.become(nuclei);
  }

  private travel(from: Nucleus[][], to: Nucleus[][]): void {
    const nuclei = from.pop();
    if (!nuclei) return;
    to.push(this.nuclei);
    this.become(nuclei);
  }

  private become(nuclei: Nucleus[]): void {
    drafts.change(this.draft, { nuclei, state: "draft" });
    this.select([]);
  }
}
