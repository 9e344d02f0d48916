// The fields that the reader has saved, each of which opens for mending.

import { type Effort, effort } from "../cells/effort";
import { duration } from "../cells/stopwatch";
import { button, count, h, loading, notice } from "../dom";
import { thumbnail } from "../patch";
import type { Screen } from "../view";

const AT_ONCE = 36;
const STATES: Record<string, string> = { draft: "Unfinished", complete: "Complete", skipped: "Skipped" };

export const fields: Screen = () => {
  const element = h("div", "page");
  void loading(element, "Loading", async () => {
    const order = Object.keys(STATES);
    const own = (await effort()).own.sort((a, b) => order.indexOf(a.state) - order.indexOf(b.state));
    if (!own.length) return [notice("You have saved no field yet", "Those that you correct are listed here.")];
    const [cards, hint] = [h("div", "cards fields"), `${count(own.length, "field")}. Click one to mend it.`];
    const extend = () => {
      cards.append(...own.splice(0, AT_ONCE).map(card));
      more.hidden = !own.length;
    };
    const more = button("Show more", extend);
    extend();
    return [h("p", "hint", hint), cards, h("div", "row", more)];
  });
  return { element };
};

function card({ id, state, split, nuclei, corrections, seconds }: Effort["own"][number]): HTMLElement {
  const title = `${STATES[state]}${split === "training" ? "" : `, ${split}`}`;
  return h(
    "a",
    { className: "card seen", href: `#/label/${split}:${id}` },
    thumbnail(id),
    h("div", "caption", h("span", state === "draft" ? "doubt" : "", title), count(nuclei, "nucleus", "nuclei")),
    h("div", "note", `${count(corrections, "correction")}, ${duration(seconds)}`),
  );
}
