// The screens that show many patches at once.

import { get, post } from "../api";
import { button, choice, count, h, kbd, percent } from "../dom";
import { chip } from "../palette";
import { type Patch, thumbnail } from "../patch";
import { answerNamed, looksOf, session } from "../session";
import { type Card, Sheet } from "../sheet";
import type { Screen } from "../view";

const SUGGESTIONS = 24;
const REVIEWED = 48;

const shownAs = (name: string) => looksOf(answerNamed(name) ?? -1).name;

export const grid: Screen = (closing) => {
  type Suggestion = Patch & { suggested: string | null; sureness: number | null };
  const load = async (): Promise<Card[]> =>
    (await post<Suggestion[]>("suggestions", { count: SUGGESTIONS }))
      .sort((a, b) => Number(answerNamed(a.suggested)) - Number(answerNamed(b.suggested)) || b.sureness! - a.sureness!)
      .map((each) => ({
        ...each,
        answer: answerNamed(each.suggested),
        notes: [each.sureness !== null && `suggested, ${percent(each.sureness)}`],
      }));
  return new Sheet(
    {
      title: "Suggestions",
      hint: "Correct the wrong ones with a class's key, then accept the rest. Delete leaves one out.",
      empty: ["There is nothing to suggest", "Every patch has an answer, or no images have been added."],
      together: true,
      manner: () => ({ suggested: true }),
      load,
    },
    closing,
  );
};

export const similar: Screen = (closing, patchId) => {
  let next = "";
  const sheet: Sheet = new Sheet(
    {
      title: "Similar patches",
      hint: "The nearest that have no answer yet: the quickest way to teach a rare class.",
      tools: [
        h("div", "query", thumbnail(encodeURIComponent(patchId))),
        button([kbd("Space"), "Same for the rest"], () => sheet.spread()),
      ],
      empty: ["There are no more", "All the patches that look like this one have answers."],
      together: true,
      manner: () => ({}),
      async load() {
        const found = await get<{ patches: Patch[]; next: string }>(
          `patches/${encodeURIComponent(patchId)}/similar?${next}`,
        );
        next = found.next;
        return found.patches;
      },
    },
    closing,
  );
  return { element: sheet.element, handle: (key) => (key === " " ? (sheet.spread(), true) : sheet.handle(key)) };
};

export const review: Screen = (closing) => {
  type Reviewed = Patch &
    Record<"annotator" | "label", string> &
    Record<"suggested" | "repeated_as" | "standing", string | null>;
  // Corrections change the order, which would move unseen answers to pages that have been passed.
  const order = new Map<string, number>();
  const keyOf = ({ id, annotator }: Reviewed) => `${id} ${annotator}`;
  let skip = 0;
  const turn = (to: number) => {
    skip = to;
    void sheet.reload();
  };
  const whose = choice("Whose answers", { mine: "Correct my answers", all: "Adjudicate everyone's" }, () => {
    order.clear();
    whose.blur();
    turn(0);
  });
  const [back, on, place] = [
    button("Previous", () => turn(skip - REVIEWED)),
    button("Next", () => turn(skip + REVIEWED)),
    h("span", "hint"),
  ];
  back.hidden = on.hidden = true;
  const sheet: Sheet = new Sheet(
    {
      title: "Review",
      hint: "The most suspect answers first. A class's key changes one.",
      tools: [session.isOwner && whose, place, back, on],
      empty: ["There are no answers yet", "Those that you give appear here."],
      manner: () => ({ suggested: true, adjudicates: whose.value === "all" }),
      async load() {
        const { total, answers } = await get<{ total: number; answers: Reviewed[] }>(
          `review?everyone=${whose.value === "all"}`,
        );
        for (const each of answers) if (!order.has(keyOf(each))) order.set(keyOf(each), order.size);
        const page = answers.sort((a, b) => order.get(keyOf(a))! - order.get(keyOf(b))!).slice(skip, skip + REVIEWED);
        back.disabled = !skip;
        on.disabled = skip + REVIEWED >= answers.length;
        back.hidden = on.hidden = back.disabled && on.disabled;
        place.textContent = total ? `${count(skip + 1)}–${count(skip + page.length)} of ${count(total)}` : "";
        return page.map((each) => ({
          ...each,
          answer: answerNamed(each.label),
          notes: [
            whose.value === "all" && `by ${each.annotator}`,
            each.standing !== null && h("span", "doubt", each.standing),
            each.repeated_as !== null && h("span", "doubt", `on repeat: ${shownAs(each.repeated_as)}`),
            each.suggested !== null && each.suggested !== each.label && h("span", "doubt", `model: ${each.suggested}`),
          ],
        }));
      },
    },
    closing,
  );
  return sheet;
};

export const disputes: Screen = (closing) => {
  type Dispute = Patch & { answers: { annotator: string; label: string }[] };
  const noteOf = ({ annotator, label }: Dispute["answers"][number]) =>
    h("span", "opinion", h("small", {}, annotator), chip(answerNamed(label) ?? -1));
  return new Sheet(
    {
      title: "Adjudication",
      hint: "They train nothing until your answer overrules the others. Up to 200 are shown at a time.",
      empty: ["There is nothing to settle", "Patches on which readers disagree appear here."],
      manner: () => ({ adjudicates: true }),
      load: async () =>
        (await get<Dispute[]>("disputes")).map((each) => ({ ...each, notes: each.answers.map(noteOf) })),
    },
    closing,
  );
};
