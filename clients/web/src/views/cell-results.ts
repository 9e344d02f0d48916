// What each detector has saved in work, how good it is, and the export of the annotations.

import { get, post, request } from "../api";
import * as drafts from "../cells/drafts";
import { type Effort, effort, totalOf } from "../cells/effort";
import { duration } from "../cells/stopwatch";
import { button, choice, count, download, entry, h, loading, panel, slowButton, table } from "../dom";
import { refresh, session } from "../session";
import { type Screen, go } from "../view";
import { askForShares } from "./results";

const MEASURES = {
  f1: "F1",
  sensitivity: "Sensitivity",
  ppv: "PPV",
  specificity: "Specificity",
  npv: "NPV",
  g_mean: "G-mean",
};
const FORMATS = { geojson: "QuPath GeoJSON", coco: "COCO", labelme: "LabelMe", dicom: "DICOM ANN", csv: "CSV" };
const SETS: Record<string, string> = { validation: "Validation", test: "Test" };

type Rates = Record<keyof typeof MEASURES, number | null> & { nuclei: number };
interface Metrics {
  fields: number;
  detection: Rates;
  classes: (Rates & { name: string })[];
  mean_ap: number | null;
  mean_ar: number | null;
}

/** The draft's value is empty. */
export function detectorChoice(models: string[]): HTMLSelectElement {
  const select = choice("Detector", { "": "The draft" });
  select.append(...models.map((name) => h("option", { value: name }, name)));
  return select;
}

export const cellResults: Screen = () => {
  const element = h("div", "page");
  const load = (): Promise<void> =>
    loading(element, "Loading", async () => {
      const [done, models] = await Promise.all([effort(), get<string[]>("cells/models"), refresh()]);
      const accuracy = panel("Accuracy on held-out fields", ...evaluation(models));
      accuracy.classList.add("wide");
      const freezing = entry("A name, such as cervix-v1", "Freeze the draft", (name) =>
        post("cells/models", { name }).then(load),
      );
      const kept = models.length ? `Frozen so far: ${models.join(", ")}.` : "None is frozen yet.";
      const panels = [
        panel("Effort by detector", ...savings(done)),
        panel("Held-out cases", ...heldOut(done, load)),
        accuracy,
        panel(
          "Frozen detectors",
          h("p", "hint", `One learns any new fields first, and then never changes. ${kept}`),
          freezing,
        ),
        panel("Annotations", h("p", "hint", "The nuclei of every complete field."), exporter()),
      ];
      return [h("div", "panels", ...panels)];
    });
  void load();
  return { element };
};

function savings({ detectors }: Effort): HTMLElement[] {
  if (!detectors.length) return [h("p", "hint", "It appears once a field is complete.")];
  const rows = detectors.map(({ name, fields, nuclei, corrections, seconds }) => [
    name || "None",
    count(fields),
    count(nuclei),
    count(corrections),
    nuclei ? count(Math.round((100 * corrections) / nuclei)) : "–",
    duration(seconds / fields),
  ]);
  return [
    h("p", "hint", "Complete fields, by what pre-annotated them. From scratch, 100 nuclei take 100 corrections."),
    table(["Detector", "Fields", "Nuclei", "Corrections", "Per 100 nuclei", "Time a field"], rows),
  ];
}

function heldOut({ splits }: Effort, reload: () => Promise<void>): HTMLElement[] {
  const rows = Object.entries(session.status.held_out).map(([split, { cases, patches }]) => [
    SETS[split],
    count(cases),
    count(patches),
    count(totalOf(splits, split).fields),
    button("Annotate", () => go(`label/${split}`)),
  ]);
  const hint = rows.length
    ? "Each has a queue of random fields, which come blank. Keep the test set for a frozen detector."
    : "A detector cannot be judged on the fields that it learnt from. Set some patients aside, best before correcting.";
  const start = button(
    rows.length ? "Hold out more" : "Hold out patients",
    () => askForShares(reload),
    rows.length ? "" : "primary",
  );
  return [
    h("p", "hint", hint),
    ...(rows.length ? [table(["Set", "Cases", "Fields", "Complete", ""], rows)] : []),
    h("div", "row", start),
  ];
}

function evaluation(models: string[]): HTMLElement[] {
  const sets = Object.entries(SETS).filter(([split]) => split in session.status.held_out);
  if (!sets.length) return [h("p", "hint", "Hold patients out, and annotate some of their fields.")];
  const [model, split, report] = [detectorChoice(models), choice("Set", Object.fromEntries(sets)), h("div", "stack")];
  const figure = (value: number | null) => value?.toFixed(2) ?? "–";
  const row = (name: string, rates: Rates, shown = Infinity) => [
    name,
    count(rates.nuclei),
    ...(Object.keys(MEASURES) as (keyof typeof MEASURES)[]).map((key, i) => (i < shown ? figure(rates[key]) : "")),
  ];
  const start = slowButton("Evaluate", "Evaluating…", () =>
    loading(report, "Evaluating, after any training that the draft needs", async () => {
      const asked = { model: model.value, split: split.value };
      const { fields, detection, classes, mean_ap, mean_ar } = await post<Metrics>("cells/evaluations", asked);
      const about = `${asked.model || "The draft"} on ${count(fields, `${asked.split} field`)}`;
      // Detection has no true negatives, which the later measures need.
      const rows = [row("Any nucleus", detection, 3), ...classes.map((each) => row(each.name, each))];
      return [
        h("p", {}, `${about}: mAP ${figure(mean_ap)}, mAR ${figure(mean_ar)}`),
        table(["Class", "Nuclei", ...Object.values(MEASURES)], rows),
      ];
    }),
  );
  return [h("div", "row", model, split, start), report];
}

function exporter(): HTMLElement {
  const format = choice("Format", FORMATS);
  const start = slowButton("Download", "Preparing…", async () => {
    await drafts.settled();
    if (drafts.pending().length) throw new Error("Some fields are still being saved. Export when they are.");
    const response = await request("cells/exports", { format: format.value });
    const name = /filename="(.+)"/.exec(response.headers.get("Content-Disposition") ?? "")?.[1];
    download(await response.blob(), name ?? "nuclei");
  });
  return h("div", "row", format, start);
}
