// The side panel of a screen on which one patch is picked out: its picture, and what can be done with it.

import { button, fill, h, kbd, toast } from "./dom";
import * as outbox from "./outbox";
import { Palette, chip } from "./palette";
import { thumbnail } from "./patch";
import { type Answer, answerNamed, looksOf } from "./session";
import { go, isUndo } from "./view";

export class Selection {
  readonly element: HTMLElement;
  /** This reader's answers, by patch. */
  readonly answers = new Map<string, Answer>();
  private readonly palette: Palette;
  private readonly summary = h("div", "selected");
  private readonly history: { receipt: string; id: string; before?: Answer }[] = [];
  private picked?: { id: string; predicted: number; picture: HTMLElement };

  constructor(
    private readonly hint: string,
    private readonly changed: () => void,
    closing: AbortSignal,
  ) {
    this.palette = new Palette((answer) => this.give(answer), closing);
    this.element = h("section", "selection", this.summary, this.palette.element);
    this.draw();
  }

  know(answers: Record<string, string>): void {
    for (const [id, name] of Object.entries(answers)) this.answers.set(id, answerNamed(name) ?? -1);
  }

  /** `predicted` is −1 for none. */
  pick(id: string | undefined, predicted = -1): void {
    this.picked = id ? { id, predicted, picture: thumbnail(id) } : undefined;
    this.draw();
  }

  handle(key: string): boolean {
    if (isUndo(key)) this.undo();
    else if (key === "s" && this.picked) go(`similar/${this.picked.id}`);
    else return this.palette.handle(key);
    return true;
  }

  private give(answer: Answer): void {
    if (!this.picked) return toast(this.hint);
    const { id, predicted } = this.picked;
    this.history.push({
      receipt: outbox.answer(id, answer, { suggested: predicted >= 0 }),
      id,
      before: this.answers.get(id),
    });
    this.answers.set(id, answer);
    this.draw();
    this.changed();
  }

  private undo(): void {
    const last = this.history.at(-1);
    if (!last) return toast("There is nothing to undo on this screen.");
    outbox.undo(last.receipt);
    this.history.pop();
    toast(
      `Undone: “${looksOf(this.answers.get(last.id)!).name}”${last.id === this.picked?.id ? "" : ", for the patch that you answered last"}.`,
    );
    if (last.before === undefined) this.answers.delete(last.id);
    else this.answers.set(last.id, last.before);
    this.draw();
    this.changed();
  }

  private draw(): void {
    if (!this.picked) return fill(this.summary, h("p", "hint", this.hint));
    const { id, predicted, picture } = this.picked;
    const given = this.answers.get(id);
    const facts = [
      predicted >= 0 && h("p", {}, h("small", {}, "The model says"), chip(predicted)),
      given !== undefined && h("p", {}, h("small", {}, "You said"), chip(given)),
    ];
    fill(
      this.summary,
      picture,
      h(
        "div",
        {},
        ...facts,
        button([kbd("S"), "Find similar"], () => go(`similar/${id}`)),
      ),
    );
  }
}
