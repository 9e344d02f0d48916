// The corner of the page that says whether every answer is safe.

import { button, count, dialog, download, fill, h } from "./dom";
import * as outbox from "./outbox";

export function savingIndicator(isConnected: () => boolean): { element: HTMLElement; draw: () => void } {
  const element = h("div", { className: "saving", role: "status" });
  let drawn = "";
  const draw = () => {
    const [pending, refused] = [outbox.pending().length, outbox.refused().length];
    const isOffline = outbox.isOffline || !isConnected();
    const state = refused ? "refused" : isOffline ? "offline" : pending ? "sending" : "saved";
    const text = {
      refused: `${count(refused, "answer")} not saved`,
      offline: pending ? `Offline: ${count(pending, "answer")} kept in this browser` : "Offline: reconnecting",
      sending: "Saving…",
      saved: "All saved",
    }[state];
    element.dataset.state = state;
    const problem = outbox.isOffline ? outbox.problem : "";
    if (text + problem !== drawn)
      fill(
        element,
        refused
          ? button(text, explain)
          : problem
            ? button(text, () => dialog("The server cannot save answers", h("p", "problem", problem)))
            : text,
      );
    drawn = text + problem;
  };
  outbox.changes.addEventListener("change", draw);
  addEventListener("storage", draw);
  addEventListener("beforeunload", (event) => outbox.isOffline && event.preventDefault());
  draw();
  return { element, draw };
}

function explain(): void {
  const letters = outbox.refused().map(([, letter]) => letter);
  const settle = (how: "retry" | "discard") => () => {
    outbox.settleRefused(how);
    box.close();
  };
  const box = dialog(
    "The server refused these answers",
    ...[...new Set(letters.map((letter) => letter.refusal!))].slice(0, 5).map((why) => h("p", "problem", why)),
    h("p", {}, "They stay in this browser until you discard them."),
    h(
      "div",
      "row",
      button("Try again", settle("retry"), "primary"),
      button("Download them", () => download(new Blob([JSON.stringify(letters, null, 2)]), "refused-answers.json")),
      button("Discard them", settle("discard")),
    ),
  );
}
