// The corner of the page that says whether every answer is safe.

import { button, count, dialog, download, fill, h } from "./dom";
import * as outbox from "./outbox";

/** Work on its way to the server. */
export interface Post {
  changes: EventTarget;
  isOffline: boolean;
  problem: string;
  pending: () => unknown[];
  refused: () => unknown[];
  flush: () => unknown;
  settled: () => Promise<unknown>;
}

export function savingIndicator(
  post: Post,
  noun: string,
  explain: () => void,
  isConnected: () => boolean,
): { element: HTMLElement; draw: () => void } {
  const element = h("div", { className: "saving", role: "status" });
  let drawn = "";
  const draw = () => {
    const [pending, refused] = [post.pending().length, post.refused().length];
    const isOffline = post.isOffline || !isConnected();
    const state = refused ? "refused" : isOffline ? "offline" : pending ? "sending" : "saved";
    const text = {
      refused: `${count(refused, noun)} not saved`,
      offline: pending ? `Offline: ${count(pending, noun)} kept in this browser` : "Offline: reconnecting",
      sending: "Saving…",
      saved: "All saved",
    }[state];
    element.dataset.state = state;
    const problem = post.isOffline ? post.problem : "";
    if (text + problem !== drawn)
      fill(
        element,
        refused
          ? button(text, explain)
          : problem
            ? button(text, () => dialog("The server cannot save", h("p", "problem", problem)))
            : text,
      );
    drawn = text + problem;
  };
  post.changes.addEventListener("change", draw);
  addEventListener("storage", draw);
  addEventListener("beforeunload", (event) => post.isOffline && event.preventDefault());
  draw();
  return { element, draw };
}

export function explainRefusedAnswers(): void {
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
