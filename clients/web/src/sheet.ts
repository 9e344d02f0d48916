// Many patches at once, one of them under the cursor and shown in its surroundings.

import { button, count, fill, h, kbd, loading, notice, toast } from "./dom";
import * as outbox from "./outbox";
import { Palette, chip } from "./palette";
import { type Patch, surroundings, thumbnail } from "./patch";
import type { Answer } from "./session";
import { Stage } from "./stage";
import { type View, go, isUndo } from "./view";

export interface Card extends Patch {
  answer?: Answer;
  notes?: (Node | string | false)[];
}

interface Plan {
  title: string;
  hint: string;
  tools?: (Node | false)[];
  load: () => Promise<Card[]>;
  empty: [title: string, detail: string];
  /** The cards' first answers are only proposals, which Enter accepts. A reader's own is always saved at once. */
  together?: boolean;
  manner: () => outbox.Manner;
}

interface Shown extends Card {
  element: HTMLElement;
  caption: HTMLElement;
  isSeen?: boolean;
  isChanged?: boolean;
}

export class Sheet implements View {
  readonly element: HTMLElement;
  private readonly body = h("div", "sheet");
  private readonly stage = new Stage();
  private readonly palette: Palette;
  private readonly saving = button([], () => this.saveAll(), "primary");
  private readonly history: { receipts: string[]; restore: () => void }[] = [];
  private cards: Shown[] = [];
  private cursor = 0;
  private lastAnswer?: Answer;

  constructor(
    private readonly plan: Plan,
    private readonly closing: AbortSignal,
  ) {
    this.palette = new Palette((answer) => this.give(answer), closing);
    const heading = h("div", "heading", h("h1", {}, plan.title), h("p", {}, plan.hint));
    const bar = h(
      "div",
      "bar",
      heading,
      ...(plan.tools ?? []),
      button([kbd("Z"), "Undo"], () => this.undo()),
      plan.together && this.saving,
    );
    this.element = h(
      "div",
      "split",
      h("div", "column", bar, this.body),
      h("aside", {}, this.stage.element, this.palette.element),
    );
    closing.addEventListener("abort", () => this.stage.destroy());
    void this.reload();
  }

  reload(): Promise<void> {
    this.cards = [];
    this.stage.clear();
    this.draw();
    const mine = this.cards;
    return loading(this.body, "Gathering patches", async () => {
      await outbox.settled();
      const found = await this.plan.load();
      if (mine !== this.cards || this.closing.aborted) return [];
      this.cards = found.map((card, position) => this.shown(card, position));
      this.move(0);
      return [found.length ? this.grid() : notice(...this.plan.empty)];
    });
  }

  handle(key: string): boolean {
    const across = this.cards.filter(({ element }) => element.offsetTop === this.cards[0]!.element.offsetTop).length;
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across }[key];
    const card = this.cards[this.cursor];
    if (step !== undefined) this.move(this.cursor + step);
    else if (isUndo(key)) this.undo();
    else if (key === "Enter" && this.plan.together) this.saveAll();
    else if (key === "Delete" && this.plan.together && card && !card.isChanged) this.change([card], undefined, false);
    else if (key === "s" && card) go(`similar/${card.id}`);
    else return this.palette.handle(key) || this.stage.handle(key);
    return true;
  }

  /** Proposes the reader's last answer for every card that has none. */
  spread(): void {
    const answer = this.lastAnswer;
    if (answer === undefined) return toast("Answer one patch first. The rest then get the same answer.");
    this.change(
      this.cards.filter((card) => card.answer === undefined),
      answer,
      false,
    );
  }

  private give(answer: Answer): void {
    const card = this.cards[this.cursor];
    if (!card?.isSeen) return;
    this.change([card], (this.lastAnswer = answer), true);
    // Past the last card, so that a key too many changes nothing.
    this.move(this.cursor + 1, this.cards.length);
  }

  private change(cards: Shown[], answer: Answer | undefined, isChanged: boolean): void {
    const [before, cursor] = [cards.map(({ answer, isChanged }) => ({ answer, isChanged })), this.cursor];
    const receipts = isChanged ? this.send(cards.map((card) => ({ ...card, answer }))) : [];
    for (const card of cards) Object.assign(card, { answer, isChanged });
    const all = this.cards;
    const restore = () => {
      cards.forEach((card, i) => Object.assign(card, before[i]));
      this.bringBack(all, cursor);
    };
    this.history.push({ receipts, restore });
    this.draw();
  }

  private saveAll(): void {
    const [cards, cursor] = [this.cards, this.cursor];
    if (!cards.some((card) => card.isSeen)) return;
    this.history.push({ receipts: this.send(this.ready()), restore: () => this.bringBack(cards, cursor) });
    void this.reload();
  }

  private undo(): void {
    const last = this.history.pop();
    if (!last) return toast("There is nothing to undo on this screen.");
    last.receipts.forEach(outbox.undo);
    last.restore();
  }

  private bringBack(cards: Shown[], cursor: number): void {
    if (cards !== this.cards) {
      this.cards = cards;
      fill(this.body, this.grid());
    }
    this.move(cursor);
  }

  /** Nobody has accepted a picture that never appeared. */
  private ready(): Shown[] {
    return this.cards.filter((card) => card.isSeen && !card.isChanged && card.answer !== undefined);
  }

  private send(cards: Card[]): string[] {
    return cards.flatMap(({ id, answer }) =>
      answer === undefined ? [] : outbox.answer(id, answer, this.plan.manner()),
    );
  }

  private move(position: number, last = this.cards.length - 1): void {
    this.cursor = Math.max(0, Math.min(last, position));
    this.draw();
    const card = this.cards[this.cursor];
    this.stage.clear();
    if (!card) return;
    card.element.scrollIntoView({ block: "nearest" });
    const isCurrent = () => card === this.cards[this.cursor] && !this.closing.aborted;
    surroundings(card).then(
      (picture) => isCurrent() && this.stage.showPatch(card, picture, 2.2),
      () => {},
    );
  }

  private grid(): HTMLElement {
    return h(
      "div",
      { className: "cards", role: "listbox", ariaLabel: "Patches" },
      ...this.cards.map((card) => card.element),
    );
  }

  private shown(card: Card, position: number): Shown {
    const caption = h("div", "caption");
    const picture = thumbnail(card.id, () => {
      shown.isSeen = true;
      element.classList.add("seen");
      this.draw();
    });
    const notes = (card.notes ?? []).map((note) => note && h("div", "note", note));
    const element = h(
      "div",
      { className: "card", role: "option", onclick: () => this.move(position) },
      picture,
      caption,
      ...notes,
    );
    const shown: Shown = { ...card, element, caption };
    return shown;
  }

  private draw(): void {
    this.cards.forEach(({ element, caption, answer, isChanged }, position) => {
      element.ariaSelected = String(position === this.cursor);
      element.classList.toggle("changed", Boolean(isChanged));
      fill(caption, answer === undefined ? h("span", "hint", "No answer") : chip(answer));
    });
    fill(this.saving, kbd("Enter"), this.ready().length ? `Accept ${count(this.ready().length)}` : "Next patches");
    this.saving.disabled = !this.cards.length;
  }
}
