// One patch at a time, blind, and a key for each answer.

import { button, count, fill, h, kbd, notice, toast, waiting } from "../dom";
import * as outbox from "../outbox";
import { Palette, chip } from "../palette";
import { Queue, type Read, bare } from "../queue";
import { type Answer, changes, session } from "../session";
import { Stage } from "../stage";
import { type Screen, go, isUndo } from "../view";

interface Sitting {
  answered: number;
  history: { receipt: string; read: Read; answer: Answer }[];
}

const MOST_UNDONE = 100;
const KEPT_PICTURES = 5;

export const label: Screen = (closing, argument) => {
  const name = Object.hasOwn(session.status.held_out, argument) ? argument : "training";
  const storageKey = `sitting ${session.key} ${name}`;
  const queues = h("div", { className: "segments queues", role: "group", ariaLabel: "Queue" });
  const sitting: Sitting = JSON.parse(sessionStorage.getItem(storageKey) ?? '{"answered": 0, "history": []}');
  const [stage, curtain, footer] = [new Stage(), h("div", "curtain"), h("div", "footer")];
  const palette = new Palette(give, closing);
  const queue = new Queue(name, draw);
  let onShow: Read | undefined;
  let curtainText = "";

  function give(answer: Answer): void {
    const read = queue.reads[0];
    if (!read || read !== onShow) return;
    const receipt = outbox.answer(read.id, answer);
    sitting.history = [...sitting.history.slice(1 - MOST_UNDONE), { receipt, read, answer }];
    const old = sitting.history.at(-1 - KEPT_PICTURES);
    if (old) {
      old.read.picture?.bitmap.close();
      old.read = bare(old.read);
    }
    sitting.answered += 1;
    queue.advance();
    record();
  }

  function undo(): void {
    const last = sitting.history.at(-1);
    if (!last) return toast("There is nothing to undo. Earlier answers can be changed under Review.");
    outbox.undo(last.receipt);
    sitting.history.pop();
    sitting.answered -= 1;
    queue.putBack(last.read);
    record();
  }

  function record(): void {
    const last = sitting.history.at(-1);
    const history = sitting.history.map((each) => ({ ...each, read: bare(each.read) }));
    sessionStorage.setItem(storageKey, JSON.stringify({ ...sitting, history }));
    fill(
      footer,
      h(
        "p",
        { className: "last", ariaLive: "polite" },
        h("small", {}, `${count(sitting.answered, "answer")} this sitting`),
        last && chip(last.answer),
      ),
      Object.assign(button([kbd("Z"), "Undo"], undo), { disabled: !last }),
    );
  }

  function draw(): void {
    const read = queue.reads[0];
    if (read?.picture && read !== onShow) stage.showPatch(read, read.picture);
    else if (!read?.picture && onShow) stage.clear();
    onShow = read?.picture && read;
    stage.element.dataset.patch = onShow?.id ?? "";
    curtain.hidden = Boolean(onShow);
    const wanted = onShow ? undefined : whyNothing(read);
    if ((wanted?.textContent ?? "") !== curtainText) fill(curtain, wanted);
    curtainText = wanted?.textContent ?? "";
  }

  function whyNothing(read: Read | undefined): HTMLElement {
    const isReading = session.running.includes("add");
    if (read?.failure)
      return notice(
        "This patch cannot be shown",
        read.failure,
        button([kbd("Enter"), "Skip it"], () => queue.advance()),
      );
    if (queue.dry) return waiting("Waiting for the server", queue.dry);
    if (read || (queue.dry === undefined && !isReading)) return waiting("Choosing patches");
    if (isReading)
      return waiting(
        "Reading the slides",
        "The first patches appear in a few seconds. The rest are read while you label.",
      );
    if (name !== "training") return notice(`Every ${name} patch has an answer`, "Choose another queue to go on.");
    const progress = button("See the progress", () => go("progress"));
    return session.status.patches
      ? notice("Every patch has an answer", "Add more slides to go on, or export the labels.", progress)
      : notice("There are no images yet", "Add some with: histoloop add slides/", progress);
  }

  function drawQueues(): void {
    const names = ["training", ...Object.keys(session.status.held_out)];
    queues.hidden = names.length < 2;
    if (queues.childElementCount === names.length) return;
    const choose = (each: string) => button(each[0]!.toUpperCase() + each.slice(1), () => go(`label/${each}`));
    fill(queues, ...names.map((each) => Object.assign(choose(each), { ariaPressed: String(each === name) })));
  }

  // Examples change only while a class has few answers, or after a correction.
  const showExamples = () => void palette.showExamples().catch(() => {});
  let counts = "";
  const onChange = () => {
    const now = JSON.stringify(Object.values(session.status.counts));
    if (now !== counts) showExamples();
    counts = now;
    drawQueues();
    draw();
  };
  changes.addEventListener("change", onChange, { signal: closing });
  addEventListener("storage", () => queue.update(), { signal: closing });
  closing.addEventListener("abort", () => {
    queue.close();
    stage.destroy();
  });
  stage.element.append(curtain);
  record();
  onChange();
  queue.update();
  return {
    element: h(
      "div",
      "split",
      stage.element,
      h("aside", "with-examples", queues, h("h3", {}, "What is this patch?"), palette.element, footer),
    ),
    handle(key) {
      if (isUndo(key)) undo();
      else if (key === "Enter" && queue.reads[0]?.failure) queue.advance();
      else return palette.handle(key) || stage.handle(key);
      return true;
    },
  };
};
