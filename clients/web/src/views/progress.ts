// Where the project stands, and its export.

import { get, request } from "../api";
import { chart } from "../chart";
import { choice, count, download, fill, h, loading, meter, panel, slowButton, table } from "../dom";
import * as outbox from "../outbox";
import { chip } from "../palette";
import { allAnswers, changes, looksOf, refresh, session, tallyOf } from "../session";
import type { Screen } from "../view";

export interface Job {
  kind: string;
  state: string;
  progress: number;
  files: number;
  patches: number;
  error: string;
  warning: string;
  failures: string[];
}

type Point = { labels: number; balanced_accuracy: number };

const JOB_TITLES: Record<string, string> = {
  add: "Reading images",
  predict: "Predicting",
  embed: "Embedding",
  train: "Training",
  detect: "Counting nuclei",
};

export const progress: Screen = (closing) => {
  const [figures, classes, curve, jobs] = [h("div", "figures"), h("div"), h("div", "curve"), h("div")];

  function draw(): void {
    const { images, patches, answered, disputed } = session.status;
    const facts = Object.entries({ Images: images, Patches: patches, Answered: answered, Disputed: disputed });
    fill(
      figures,
      ...facts.map(([name, value]) => h("div", "panel", h("strong", {}, count(value)), h("small", {}, name))),
    );
    const most = Math.max(1, ...allAnswers().map((each) => tallyOf(each)));
    fill(
      classes,
      ...allAnswers().map((each) =>
        h("div", "count", chip(each), meter(tallyOf(each) / most, looksOf(each).colour), count(tallyOf(each))),
      ),
    );
    get<Job[]>("jobs").then(
      (found) => fill(jobs, ...jobsOf(found)),
      () => {},
    );
  }

  changes.addEventListener("change", draw, { signal: closing });
  draw();
  void loading(curve, "Cross-validating", async () => {
    await outbox.settled();
    await refresh();
    const points = await get<Point[]>("curve");
    if (!points.length) return [h("p", "hint", "It appears after ten answers in at least two classes.")];
    const note =
      "How often a model that never saw a patch gives your answer, averaged over classes. These patches were chosen for being hard, so this is not the accuracy on a slide.";
    return [chart(points.map((each) => ({ ...each, value: each.balanced_accuracy }))), h("p", "hint", note)];
  });
  const panels = [
    panel("Answers by class", classes),
    panel("Learning curve", curve),
    panel("Jobs", jobs),
    session.isOwner && panel("Export", exporter()),
  ];
  return { element: h("div", "page", figures, h("div", "panels", ...panels)) };
};

export function jobsOf(jobs: Job[]): HTMLElement[] {
  if (!jobs.length) return [h("p", "hint", "None yet.")];
  const rows = jobs.map((job) => [
    JOB_TITLES[job.kind] ?? job.kind,
    job.files
      ? `${count(job.files, "file")}, ${session.cells ? count(job.patches, "field") : count(job.patches, "patch", "patches")}`
      : "",
    job.state === "running" ? meter(job.progress) : job.state,
  ]);
  const problems = new Set(jobs.flatMap((job) => [job.error, job.warning, ...job.failures]).filter(Boolean));
  return [table(["Job", "Size", "State"], rows), ...[...problems].map((problem) => h("p", "problem", problem))];
}

function exporter(): HTMLElement {
  const what = choice("What to export", {
    labels: "Each reader's answers",
    consensus: "Agreed answers",
    predictions: "Predictions",
  });
  const format = choice("Format", {
    csv: "CSV",
    parquet: "Parquet",
    geojson: "QuPath GeoJSON",
    folders: "Folders of pictures",
  });
  const start = slowButton("Download", "Preparing…", async () => {
    await outbox.settled();
    if (outbox.pending().length) throw new Error("Some answers are still being saved. Export when they are.");
    const response = await request("exports", { what: what.value, format: format.value });
    download(
      await response.blob(),
      `${what.value}.${["csv", "parquet"].includes(format.value) ? format.value : "zip"}`,
    );
  });
  return h("div", "row", what, format, start);
}
