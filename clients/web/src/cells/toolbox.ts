// Beside the field: its classes with their counts, the edits that need no pointer, and the work so far.

import { button, count, fill, h, kbd } from "../dom";
import { askForClass, chip } from "../palette";
import { session } from "../session";
import type { Editor, Pen } from "./editor";
import { type Field, isDoubtful } from "./field";
import { duration } from "./stopwatch";

const CLASS_KEYS = "1234567890";

export class Toolbox {
  readonly element: HTMLElement;
  private readonly origin = h("p", "origin");
  private readonly heading = h("h3");
  private readonly list = h("div", "answers");
  private readonly total = h("span");
  private readonly clock = h("span");
  private readonly kinds = h("small");
  private readonly actions: Record<string, HTMLButtonElement>;
  private rows: { element: HTMLElement; tally: HTMLElement }[] = [];
  private editor?: Editor;
  private drawn = "";

  /** Each button does what its key does. */
  constructor(
    private readonly pen: Pen,
    press: (key: string) => void,
    hideMarks: (areHidden: boolean) => void,
  ) {
    const titles = { d: "Delete", f: "Doubtful", z: "Undo", y: "Redo", p: "Outlines", v: "Hide" };
    const action = (key: string, title: string) =>
      button([kbd(key.toUpperCase()), h("span", {}, title)], () => press(key));
    this.actions = Object.fromEntries(Object.entries(titles).map(([key, title]) => [key, action(key, title)]));
    Object.assign(this.actions.v!, {
      title: "Hold to hide the outlines",
      onpointerdown: () => hideMarks(true),
      onpointerup: () => hideMarks(false),
      onpointerleave: () => hideMarks(false),
    });
    this.actions.f!.title = "Select the next of the nuclei that the detector doubts. They are dashed, or hollow";
    this.element = h(
      "div",
      "palette",
      this.origin,
      this.heading,
      this.list,
      session.isOwner && button([kbd("N"), "Add a class"], () => press("n"), "quiet"),
      h(
        "p",
        "hint guide",
        "Click or encircle to add; encircle to redraw. Point and press a class’s key. Right-click to delete.",
      ),
      h("div", "edits", ...Object.values(this.actions)),
      h("div", "work", h("div", "between", this.total, this.clock), this.kinds),
    );
  }

  /** Says whether the key was one of its own. */
  handle(key: string): boolean {
    const kind = CLASS_KEYS.indexOf(key);
    if (kind >= 0 && kind < session.classes.length) this.editor?.classify(kind);
    else if (key === "n" && session.isOwner)
      askForClass("Complete fields stay as they are. Mend them under My fields.");
    else if (key === "d" || key === "Delete" || key === "Backspace") this.editor?.delete();
    else if (key === "z") this.editor?.undo();
    else if (key === "y") this.editor?.redo();
    else if (key === "Escape") this.editor?.select([]);
    else if (key === "p") this.pen.isPoint = !this.pen.isPoint;
    else return false;
    this.show(this.editor);
    return true;
  }

  show(editor: Editor | undefined): void {
    this.editor = editor;
    this.element.classList.toggle("idle", (this.element.inert = !editor));
    const [nuclei, selected, field] = [editor?.nuclei ?? [], editor?.selected.size, editor?.draft.field];
    this.origin.textContent = field ? originOf(field) : "No field is open";
    fill(
      this.heading,
      selected ? `Give the ${count(selected)} selected a class` : "Class of new nuclei",
      h("span", {}, count(nuclei.length, "nucleus", "nuclei")),
    );
    this.drawClasses();
    this.rows.forEach(({ element, tally }, kind) => {
      element.ariaPressed = String(!selected && kind === this.pen.kind);
      tally.textContent = count(nuclei.filter((each) => each.kind === kind).length);
    });
    const doubtful = nuclei.filter(isDoubtful).length;
    const isOn = { d: selected, f: doubtful, z: editor?.past.length, y: editor?.future.length };
    for (const [key, value] of Object.entries(isOn)) this.actions[key]!.disabled = !value;
    this.actions.f!.lastChild!.textContent = `${count(doubtful)} doubtful`;
    this.actions.p!.lastChild!.textContent = this.pen.isPoint ? "Adds points" : "Adds outlines";
    const made = Object.entries(field?.corrections ?? {}).filter(([, number]) => number);
    this.total.textContent = count(
      made.reduce((sum, [, number]) => sum + number, 0),
      "correction",
    );
    this.kinds.textContent = made.map(([kind, number]) => `${count(number)} ${kind}`).join(", ");
    this.drawClock();
  }

  drawClock(): void {
    const draft = this.editor?.draft;
    const text = duration(draft ? draft.field.seconds + draft.unsentSeconds : 0);
    if (this.clock.textContent !== text) this.clock.textContent = text;
  }

  private drawClasses(): void {
    const wanted = JSON.stringify(session.classes);
    if (wanted === this.drawn) return;
    this.drawn = wanted;
    this.rows = session.classes.map((_, kind) => {
      const [key, tally] = [CLASS_KEYS[kind], h("span", "tally")];
      const content = [key ? kbd(key) : h("span"), chip(kind), tally];
      return { element: button(content, () => this.editor?.classify(kind), "answer"), tally };
    });
    fill(this.list, ...this.rows.map((row) => row.element));
  }
}

function originOf({ state, model, split }: Field): string {
  if (state === "complete") return "Complete, until you change it";
  if (state === "skipped") return "Skipped. It can still be completed";
  if (model) return `Pre-annotated by ${model}`;
  if (split !== "training") return "Held out, so not pre-annotated";
  return session.cells!.stamp ? "Not pre-annotated: mark every nucleus" : "No detector yet: mark every nucleus";
}
