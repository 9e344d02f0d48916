// How good the model is, whether to stop, and the frozen models.

import { get, post, request } from "../api";
import { type Point, chart } from "../chart";
import {
  button,
  choice,
  count,
  dialog,
  download,
  entry,
  h,
  loading,
  messageOf,
  panel,
  slowButton,
  table,
  toast,
} from "../dom";
import * as outbox from "../outbox";
import { refresh, session } from "../session";
import { type Screen, go } from "../view";

interface Section {
  title: string;
  depth: number;
  paragraphs: string[];
  table: string[][];
}
interface Model {
  name: string;
  frozen_at: string;
  labels: number;
  tested: string;
}

const FILES = {
  card: ["Model card", "-card.html"],
  onnx: ["ONNX file", ".onnx"],
  archive: ["Archive, for another workspace", ".histoloop"],
  slides: ["Table of slides", "-slides.csv"],
  cases: ["Table of cases", "-cases.csv"],
} as const;

export const results: Screen = () => {
  const [held, advice, models] = [h("div", "stack"), h("div", "stack curve"), h("div", "stack")];
  const loadModels = (): Promise<void> =>
    loading(models, "Loading", async () => frozen(await get<Model[]>("models"), loadModels));
  async function load(): Promise<void> {
    await loading(held, "Loading", async () => {
      await outbox.settled();
      await refresh();
      return heldOut(load);
    });
    await Promise.all([loading(advice, "Fitting the curve", stopping), loadModels()]);
  }
  void load();
  const wide = panel("Frozen models", models);
  wide.classList.add("wide");
  return {
    element: h("div", "page", h("div", "panels", panel("Held-out cases", held), panel("May I stop?", advice), wide)),
  };
};

function heldOut(reload: () => Promise<void>): HTMLElement[] {
  const sets = Object.entries(session.status.held_out);
  const rows = sets.map(([split, { cases, patches, answered }]) => [
    split === "test" ? "Test" : "Validation",
    count(cases),
    count(patches),
    count(answered),
    button("Read", () => go(`label/${split}`)),
  ]);
  const hint = sets.length
    ? "Each has a queue of random patches, which are read blind. Validation shows progress. Keep the test set for a frozen model."
    : "The patches that you label were chosen for being hard, so they cannot say how good the model is. Set some patients aside, best before labelling.";
  const start = button(
    sets.length ? "Hold out more" : "Hold out patients",
    () => askForShares(reload),
    sets.length ? "" : "primary",
  );
  return [
    h("p", "hint", hint),
    ...(sets.length ? [table(["Set", "Cases", "Patches", "Read", ""], rows)] : []),
    h("div", "row", start),
  ];
}

export function askForShares(reload: () => Promise<void>): void {
  const field = (value: string) => h("input", { type: "number", min: "0", max: "100", required: true, value });
  const [test, validation] = [field("20"), field("10")];
  const stratify = h("input", { placeholder: "label, site" });
  const alone = h("input", { type: "checkbox" });
  const problem = h("p", { className: "problem", role: "alert" });
  const form = h(
    "form",
    "stack",
    h("div", "row", h("label", {}, "Test, % of cases", test), h("label", {}, "Validation, % of cases", validation)),
    h("label", {}, "Keep these columns of the manifest balanced", stratify),
    h("label", "check", alone, "Each slide that has no patient is of another patient"),
    problem,
    h("div", "row", h("button", "primary", "Hold out")),
  );
  form.onsubmit = async (event) => {
    event.preventDefault();
    try {
      const { set_aside } = await post<{ set_aside: number }>("hold-out", {
        test: test.valueAsNumber / 100,
        validation: validation.valueAsNumber / 100,
        stratify: stratify.value.split(",").flatMap((name) => name.trim() || []),
        slides_are_cases: alone.checked,
      });
      box.close();
      if (set_aside) toast(`${count(set_aside, "answer")} about those cases are kept, and no longer train.`);
      await reload();
    } catch (error) {
      problem.textContent = messageOf(error);
    }
  };
  const box = dialog("Hold out patients", h("p", {}, "No model will learn from them, or from their answers."), form);
}

async function stopping(): Promise<Node[]> {
  const { verdict, curve } = await get<{ verdict: Section; curve: Point[] }>("advice");
  const more = [
    curve.length > 0 && button("Validation in detail", () => report("evaluations", "", "Evaluating")),
    button("Slides and cases", () => report("summaries", "", "Predicting every slide")),
  ];
  return [
    h("h2", {}, verdict.title),
    ...verdict.paragraphs.map((text) => h("p", "hint", text)),
    ...(curve.length ? [chart(curve)] : []),
    h("div", "row", ...more),
  ];
}

function frozen(found: Model[], reload: () => Promise<void>): HTMLElement[] {
  const rows = found.map(({ name, frozen_at, labels, tested }) => [
    name,
    frozen_at,
    count(labels),
    tested || "not tested",
    h(
      "div",
      "row actions",
      button("Test", () => report("evaluations", name, "Evaluating").then(reload)),
      button("Card", () => report("cards", name, "Loading")),
      button("Slides and cases", () => report("summaries", name, "Predicting every slide")),
      button("Download", () => offerFiles(name)),
    ),
  ]);
  const hint = "The draft moves with every answer. A frozen model has a name and a card, and always predicts the same.";
  const naming = entry("A name, such as colon-v1", "Freeze the draft", async (name) => {
    await outbox.settled();
    await post("models", { name });
    await reload();
  });
  const headings = ["Name", "Frozen", "Labels", "Balanced accuracy on the test set", ""];
  return [h("p", "hint", hint), ...(rows.length ? [table(headings, rows)] : []), naming];
}

function report(path: string, model: string, waitingFor: string): Promise<void> {
  const body = h("div", "stack");
  const box = dialog(model || "The draft", body);
  box.classList.add("report");
  return loading(body, waitingFor, async () =>
    (await post<Section[]>(path, { model })).flatMap(({ title, depth, paragraphs, table: [headings, ...rows] }) => [
      h(depth > 1 ? "h3" : "h2", {}, title),
      ...paragraphs.map((text) => h("p", {}, text)),
      headings && h("div", "scrolling", table(headings, rows)),
    ]),
  );
}

function offerFiles(model: string): void {
  const what = choice(
    "What to download",
    Object.fromEntries(Object.entries(FILES).map(([key, [title]]) => [key, title])),
  );
  const start = slowButton("Download", "Preparing…", async () => {
    const kind = what.value as keyof typeof FILES;
    download(await (await request("model-files", { model, what: kind })).blob(), model + FILES[kind][1]);
  });
  dialog(`Download ${model}`, h("div", "row", what, start));
}
