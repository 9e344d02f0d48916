// What a reader can do about a field that the server will not save.

import { get } from "../api";
import { button, count, dialog, download, h } from "../dom";
import { session } from "../session";
import * as drafts from "./drafts";
import type { Field } from "./field";

/** Its event's `detail` is a draft that has been given up. */
export const discards = new EventTarget();
let box: HTMLDialogElement | undefined;

drafts.changes.addEventListener("refused", explainRefusedFields);

export function explainRefusedFields(): void {
  const [draft] = drafts.refused();
  if (!draft?.refusal || box?.open) return;
  const { why, isConflict } = draft.refusal;
  const saved = () => get<Field>(`cells/fields/${draft.field.id}`);
  const settling = (act: () => unknown) => async () => {
    await act();
    box?.close();
    explainRefusedFields();
  };
  const keep = settling(async () => drafts.retry(draft, isConflict ? (await saved()).version : undefined));
  const discard = settling(() => {
    drafts.forget(draft);
    discards.dispatchEvent(new CustomEvent("discard", { detail: draft }));
  });
  const own = count(draft.field.nuclei.length, "nucleus", "nuclei");
  const cause = h("p", isConflict ? "" : "problem", why);
  // It opens unasked, so a key that was meant for the field must not press one of its buttons.
  const kept = h(
    "p",
    { tabIndex: -1, autofocus: true, className: "unringed" },
    `Your version, with ${own}, is not saved. It stays in this browser until you choose.`,
  );
  box = dialog(
    isConflict ? "Someone else has saved this field" : "The server refused this field",
    cause,
    kept,
    h(
      "div",
      "row",
      button(isConflict ? "Replace theirs with mine" : "Try again", keep, "primary"),
      button("Discard mine", discard),
      button("Download mine", () => download(new Blob([JSON.stringify(draft.field)]), "unsaved-field.json")),
    ),
  );
  if (isConflict)
    void saved().then(
      ({ annotator, state, nuclei }) => {
        const who = annotator === session.reader ? "You, in another tab or program," : annotator;
        const what = `${state === "draft" ? "a draft" : state}, with ${count(nuclei.length, "nucleus", "nuclei")}`;
        cause.textContent = `${who} saved it as ${what}, while you had it open.`;
      },
      () => {},
    );
}
