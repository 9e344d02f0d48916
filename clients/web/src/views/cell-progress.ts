// Where a cell project stands, and who works on it.

import { get } from "../api";
import { effort, totalOf } from "../cells/effort";
import { duration } from "../cells/stopwatch";
import { count, entry, fill, h, loading, meter, panel, table } from "../dom";
import { chip } from "../palette";
import { changes, looksOf, session } from "../session";
import type { Screen } from "../view";
import { type Job, jobsOf } from "./progress";
import { type Team, invite, withdrawal } from "./readers";

export const cellProgress: Screen = (closing) => {
  const [element, figures, jobs] = [h("div", "page"), h("div", "figures"), h("div")];
  void loading(element, "Loading", async () => {
    const { splits, classes } = await effort();
    const sum = (of: "fields" | "nuclei") => splits.reduce((total, each) => total + each[of], 0);
    const draw = () => {
      const { images, patches } = session.status;
      const facts = {
        Images: images,
        Fields: patches,
        "Complete fields": sum("fields"),
        "Nuclei in them": sum("nuclei"),
      };
      fill(
        figures,
        ...Object.entries(facts).map(([name, value]) =>
          h("div", "panel", h("strong", {}, count(value)), h("small", {}, name)),
        ),
      );
      get<Job[]>("jobs").then(
        (found) => fill(jobs, ...jobsOf(found)),
        () => {},
      );
    };
    changes.addEventListener("change", draw, { signal: closing });
    draw();
    const most = Math.max(1, ...classes);
    const bars = classes.map((own, kind) =>
      h("div", "count", chip(kind), meter(own / most, looksOf(kind).colour), count(own)),
    );
    return [figures, h("div", "panels", panel("Nuclei to learn from", h("div", {}, ...bars)), panel("Jobs", jobs))];
  });
  return { element };
};

export const cellReaders: Screen = () => {
  const element = h("div", "page");
  const load = (): Promise<void> =>
    loading(element, "Loading", async () => {
      const [team, { readers }] = await Promise.all([get<Team>("readers"), effort()]);
      const rows = [...new Set([...team.readers, ...readers].map((each) => each.name))].map((name) => {
        const { fields, corrections, seconds } = totalOf(readers, name);
        const isInvited = team.readers.some((each) => each.name === name && each.invited);
        const who = name === session.reader ? `${name} (you)` : name;
        return [who, count(fields), count(corrections), duration(seconds), withdrawal(name, isInvited, load)];
      });
      const people = panel(
        "Readers",
        h("p", "hint", "Readers are given different fields. A field counts for whoever saved it last."),
        table(["Name", "Complete fields", "Corrections", "Time", ""], rows),
        entry("A reader's name", "Invite", (name) => invite(name, load)),
      );
      people.classList.add("wide");
      return [people];
    });
  void load();
  return { element };
};
