// Who reads, how much of it is checked, and how far they agree.

import { get, post } from "../api";
import { button, count, dialog, entry, h, loading, panel, percent, reporting, table, toast } from "../dom";
import * as outbox from "../outbox";
import { refresh, session } from "../session";
import { type Screen, go } from "../view";

export interface Team {
  readers: { name: string; invited: boolean; answers: number; second_reads: number; repeats: number }[];
  agreement: { reader: string; other: string; patches: number; agreement: number; kappa: number | null }[];
  shares: { second: number; repeat: number };
}

export const readers: Screen = () => {
  const element = h("div", "page");
  const load = (): Promise<void> =>
    loading(element, "Comparing the readers", async () => {
      await outbox.settled();
      const [team] = await Promise.all([get<Team>("readers"), refresh()]);
      const { disputed } = session.status;
      const panels = [
        panel(
          "Readers",
          people(team, load),
          entry("A reader's name", "Invite", (name) => invite(name, load)),
        ),
        panel("Agreement", agreement(team)),
        panel(
          "Checks",
          h("p", "hint", "Shares of each reader's patches under Label. Neither kind can be told from a new patch."),
          shares(team),
        ),
        panel(
          "Disagreements",
          h(
            "p",
            "hint",
            disputed
              ? `Readers disagree on ${count(disputed, "patch", "patches")}, which the model does not learn from.`
              : "None is open.",
          ),
          disputed > 0 && button("Adjudicate", () => go("disputes"), "primary"),
        ),
      ];
      return [h("div", "panels", ...panels)];
    });
  void load();
  return { element };
};

export const withdrawal = (name: string, invited: boolean, reload: () => Promise<void>) =>
  invited
    ? name !== session.reader && button("Withdraw link", () => post("revocations", { name }).then(reload), "quiet")
    : "no link";

function people({ readers }: Team, reload: () => Promise<void>): HTMLElement {
  const rows = readers.map(({ name, invited, answers, second_reads, repeats }) => [
    name === session.reader ? `${name} (you)` : name,
    count(answers),
    count(second_reads),
    count(repeats),
    withdrawal(name, invited, reload),
  ]);
  return table(["Name", "Answers", "Second reads", "Repeats", ""], rows);
}

export async function invite(name: string, reload: () => Promise<void>): Promise<void> {
  const { token } = await post<{ token: string }>("invitations", { name });
  const link = h("input", { readOnly: true, value: `${location.origin}/#token=${token}`, ariaLabel: "The link" });
  const copy = button("Copy", () => navigator.clipboard.writeText(link.value).then(() => toast("Copied.")), "primary");
  const where = location.protocol === "https:" ? "" : " on this computer, or through an SSH tunnel to it";
  const note = `It is shown only now, and works for 90 days${where}.`;
  dialog(`A link for ${name}`, h("p", {}, note), h("div", "row", link, copy));
  link.select();
  await reload();
}

function agreement({ agreement }: Team): HTMLElement {
  if (!agreement.length) return h("p", "hint", "It appears once a patch has been read twice.");
  const rows = agreement.map((each) => [
    each.reader === each.other ? `${each.reader}, on repeats` : `${each.reader} and ${each.other}`,
    count(each.patches),
    percent(each.agreement),
    each.kappa?.toFixed(2) ?? "–",
  ]);
  return table(["Readers", "Patches", "Agree", "Cohen's κ"], rows);
}

function shares({ shares }: Team): HTMLElement {
  const field = (share: number) =>
    h("input", { type: "number", min: "0", max: "100", required: true, value: String(Math.round(100 * share)) });
  const [second, repeat] = [field(shares.second), field(shares.repeat)];
  const form = h(
    "form",
    "row",
    h("label", {}, "Second reads, %", second),
    h("label", {}, "Repeats, %", repeat),
    h("button", {}, "Save"),
  );
  form.onsubmit = (event) => {
    event.preventDefault();
    void reporting(() =>
      post("shares", { second: second.valueAsNumber / 100, repeat: repeat.valueAsNumber / 100 }).then(() =>
        toast("Saved."),
      ),
    );
  };
  return form;
}
