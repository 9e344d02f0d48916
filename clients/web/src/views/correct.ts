// One field at a time, whose nuclei the reader corrects.

import { Board } from "../cells/board";
import * as drafts from "../cells/drafts";
import { Editor, type Pen } from "../cells/editor";
import { listen } from "../cells/gestures";
import { discards } from "../cells/refusals";
import { placeOf } from "../cells/shapes";
import { stopwatch } from "../cells/stopwatch";
import { Supply } from "../cells/supply";
import { Teaching } from "../cells/teaching";
import { Toolbox } from "../cells/toolbox";
import { button, fill, h, kbd, notice, reporting, waiting } from "../dom";
import type { Picture } from "../patch";
import { changes, session } from "../session";
import { type Screen, go } from "../view";

// A second press of Enter must not vouch for a field that has not been seen.
const LEAST_LOOK_MS = 400;
const MOST_REMEMBERED = 100;

/** Its argument is a queue, which a colon and the id of a field to mend may follow. */
export const correct: Screen = (closing, argument) => {
  const [asked = "", wanted = ""] = argument.split(":");
  const queue = Object.hasOwn(session.status.held_out, asked) ? asked : "training";
  if (wanted) history.replaceState(null, "", `#/label/${queue}`);
  const [leftKey, penKey] = [`left ${session.key} ${queue}`, `points ${session.key}`];
  const left: string[] = JSON.parse(sessionStorage.getItem(leftKey) ?? "[]");
  const pen: Pen = { kind: 0, isPoint: localStorage.getItem(penKey) === "true" };
  const [board, curtain, supply] = [new Board(closing), h("div", "curtain"), new Supply(queue, draw, closing)];
  const toolbox = new Toolbox(pen, handle, (areHidden) => board.hideMarks(areHidden));
  const teaching = new Teaching(queue, () => supply.advance(), closing);
  const queues = h("div", { className: "segments queues", role: "group", ariaLabel: "Queue" });
  const complete = button([kbd("Enter"), "Complete: all are right"], () => finish("complete"), "primary");
  const [skip, back] = [button([kbd("S"), "Skip"], () => finish("skipped")), button([kbd("B"), "Back"], goBack)];
  const editors = new WeakMap<Picture, Editor>();
  let shownAt = 0;
  let curtainText = "";

  const countTime = stopwatch((seconds) => {
    if (board.editor && !document.querySelector("dialog[open]")) board.editor.draft.unsentSeconds += seconds;
    toolbox.drawClock();
  }, closing);

  function finish(state: "complete" | "skipped"): void {
    const draft = board.editor?.draft;
    if (!draft || performance.now() - shownAt < LEAST_LOOK_MS) return;
    countTime();
    if (draft.field.state !== state) drafts.change(draft, { state });
    left.push(draft.field.id);
    supply.advance();
  }

  async function goBack(): Promise<void> {
    const id = left.pop();
    if (id) await supply.open(id).catch((error) => (left.push(id), Promise.reject(error)));
  }

  function open(): void {
    const { draft, picture } = supply.offers[0] ?? {};
    if (picture === board.editor?.picture) return;
    countTime();
    if (!draft || !picture) return board.show(undefined);
    if (!editors.has(picture)) editors.set(picture, new Editor(draft, picture, pen, draw));
    const { nuclei } = draft.field;
    if (nuclei.length) pen.isPoint = nuclei.filter((each) => !each.outline.length).length > nuclei.length / 2;
    board.show(editors.get(picture));
    shownAt = performance.now();
    sessionStorage.setItem(leftKey, JSON.stringify(left.slice(-MOST_REMEMBERED)));
  }

  function draw(): void {
    open();
    board.draw();
    toolbox.show(board.editor);
    teaching.show(supply.offers[0]);
    complete.disabled = skip.disabled = !board.editor;
    back.disabled = !left.length;
    const why = board.editor ? undefined : whyNothing();
    curtain.hidden = !why;
    if ((why?.textContent ?? "") !== curtainText) fill(curtain, why);
    curtainText = why?.textContent ?? "";
    const names = ["training", ...Object.keys(session.status.held_out)];
    queues.hidden = names.length < 2;
    if (queues.childElementCount === names.length) return;
    const choose = (each: string) => button(each[0]!.toUpperCase() + each.slice(1), () => go(`label/${each}`));
    fill(queues, ...names.map((each) => Object.assign(choose(each), { ariaPressed: String(each === queue) })));
  }

  function whyNothing(): HTMLElement {
    const [offer] = supply.offers;
    if (offer?.failure)
      return notice(
        "This field cannot be shown",
        offer.failure,
        button("Go to the next", () => supply.advance(true)),
      );
    if (supply.dry) return waiting("No field could be fetched", `${supply.dry} The page keeps trying.`);
    if (!offer && session.running.includes("add"))
      return waiting(
        "Reading the slides",
        "The first fields appear in a few seconds. The rest are read while you work.",
      );
    if (offer || supply.dry === undefined) return waiting("Choosing a field");
    const progress = button("See the progress", () => go("progress"));
    if (!session.status.patches)
      return notice("There are no images yet", "Add some with: histoloop add slides/", progress);
    const way = queue === "training" ? "Add more slides" : "Choose another queue";
    return notice("No field is left", `Each is complete, skipped or with another reader. ${way} to go on.`, progress);
  }

  function handle(key: string): boolean {
    if (key === "Enter") finish("complete");
    else if (key === "s") finish("skipped");
    else if (key === "b") void reporting(goBack);
    else if (key === "f") {
      const doubtful = board.editor?.selectDoubtful();
      if (doubtful) board.keepInView(placeOf(doubtful));
    } else if (!toolbox.handle(key)) return board.handle(key);
    if (key === "p") localStorage.setItem(penKey, String(pen.isPoint));
    return true;
  }

  function reopen(event: Event): void {
    const draft: drafts.Draft = (event as CustomEvent).detail;
    const wasOpen = supply.offers[0]?.draft === draft;
    supply.offers = supply.offers.filter((offer) => offer.draft !== draft);
    if (wasOpen) {
      board.show(undefined);
      void reporting(() => supply.open(draft.field.id).finally(() => supply.update()));
    }
  }

  listen(board, closing);
  changes.addEventListener("change", () => supply.update(), { signal: closing });
  drafts.changes.addEventListener("change", () => toolbox.show(board.editor), { signal: closing });
  discards.addEventListener("discard", reopen, { signal: closing });
  board.element.append(curtain);
  draw();
  void reporting(() => supply.start(wanted));
  const side = h(
    "aside",
    "correcting",
    queues,
    toolbox.element,
    h("div", "verdicts", complete, skip, back),
    teaching.element,
  );
  return { element: h("div", "split", board.element, side), handle };
};
