// The answers that can be given, each with its key.

import { get, post } from "./api";
import { button, count, dialog, entry, fill, h, kbd, reporting, swatch } from "./dom";
import { thumbnail } from "./patch";
import { type Answer, allAnswers, answerNamed, changes, looksOf, refresh, session, tallyOf } from "./session";

// The other letters have their own meanings.
const CLASS_KEYS = "1234567890abcdefgijkmopqrtvwy";
const MOST_WITHOUT_SEARCH = 10;

const keyOf = (answer: Answer) =>
  typeof answer === "number" ? CLASS_KEYS[answer] : { ARTIFACT: "x", UNSURE: "u" }[answer];

export function chip(answer: Answer): HTMLElement {
  const { name, colour } = looksOf(answer);
  return h("span", { className: "chip", title: name }, swatch(colour), h("span", "name", name));
}

export class Palette {
  readonly element: HTMLElement;
  private readonly list = h("div", "answers");
  private readonly search = h("input", {
    type: "search",
    placeholder: "Find a class ( / ), then Enter",
    ariaLabel: "Find a class",
  });
  private readonly rows = new Map<Answer, { element: HTMLElement; tally: HTMLElement; examples: HTMLElement }>();
  private readonly thumbnails = new Map<string, HTMLElement>();
  private drawn = "";

  constructor(
    private readonly give: (answer: Answer) => void,
    closing: AbortSignal,
  ) {
    const adding = session.isOwner && button([kbd("N"), "Add a class"], () => askForClass(), "quiet");
    this.element = h("div", "palette", this.search, this.list, adding);
    this.element.hidden = session.isViewer;
    this.search.oninput = () => this.draw();
    this.search.onkeydown = ({ key }) => {
      const [first] = this.matches();
      if (key !== "Enter" && key !== "Escape") return;
      if (key === "Enter" && this.search.value && first !== undefined) void reporting(() => give(first));
      this.search.value = "";
      this.search.blur();
      this.draw();
    };
    changes.addEventListener("change", () => this.draw(), { signal: closing });
    this.draw();
  }

  /** Says whether the key was one of its own. */
  handle(key: string): boolean {
    if (session.isViewer) return false;
    const answer = allAnswers().find((answer) => keyOf(answer) === key);
    if (answer !== undefined) this.give(answer);
    else if (key === "n" && session.isOwner) askForClass();
    else if (key === "/" && !this.search.hidden) this.search.focus();
    else return false;
    return true;
  }

  async showExamples(): Promise<void> {
    const examples = await get<{ id: string; label: string }[]>("examples");
    for (const { id } of examples) if (!this.thumbnails.has(id)) this.thumbnails.set(id, thumbnail(id));
    for (const [answer, row] of this.rows) {
      const own = examples.filter(({ label }) => answerNamed(label) === answer);
      fill(row.examples, ...own.map(({ id }) => this.thumbnails.get(id)));
    }
  }

  private matches(): Answer[] {
    const typed = this.search.value.trim().toLowerCase();
    const nameOf = (answer: Answer) => looksOf(answer).name.toLowerCase();
    const found = allAnswers().filter((answer) => nameOf(answer).includes(typed));
    return found.sort((a, b) => Number(nameOf(b) === typed) - Number(nameOf(a) === typed));
  }

  private draw(): void {
    // Rebuilding needlessly would take the focus from a button.
    const wanted = JSON.stringify([session.classes, this.search.value]);
    if (wanted !== this.drawn) {
      this.drawn = wanted;
      this.search.hidden = session.classes.length <= MOST_WITHOUT_SEARCH;
      for (const answer of allAnswers()) {
        const [key, tally] = [keyOf(answer), h("span", "tally")];
        const examples = this.rows.get(answer)?.examples ?? h("span", "examples");
        const content = [key ? kbd(key.toUpperCase()) : h("span"), chip(answer), tally, examples];
        this.rows.set(answer, {
          element: button(content, () => this.give(answer), typeof answer === "number" ? "answer class" : "answer"),
          tally,
          examples,
        });
      }
      fill(this.list, ...this.matches().map((answer) => this.rows.get(answer)!.element));
    }
    // Only the reader's own, as the project's would fall at a disagreement and give the other answer away.
    for (const [answer, { tally }] of this.rows) tally.textContent = count(tallyOf(answer, session.status.own_counts));
  }
}

export function askForClass(advice = "Earlier answers stay as they are. Look them over under Review."): void {
  const form = entry("The class's name", "Add", async (name) => {
    await post("classes", { name });
    await refresh();
    box.close();
  });
  const box = dialog("Add a class", h("p", {}, advice), form);
}
