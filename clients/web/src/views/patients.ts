// Each patient's counts and result, with a gallery of the most suspicious nuclei.

import { get, post, request } from "../api";
import { button, count, dialog, download, fill, h, loading, meter, panel, percent, slowButton, table } from "../dom";
import { chip } from "../palette";
import { answerNamed, changes } from "../session";
import type { Screen } from "../view";
import { detectorChoice } from "./cell-results";

type Case = Record<string, string | number | null> & { patient: string; model: string };

interface Detection {
  id: string;
  state: string;
  progress: number;
  error: string;
  warning: string;
  files_failed: number;
  total?: number;
  cases?: Case[];
}

interface Suspect {
  source: string;
  x: number;
  y: number;
  label: string;
  suspicion: number;
  jpeg: string;
}

/** A slide with no patient stands for one, by its path. */
const nameOf = (patient: string) => (/^(\/|\w+:[\\/])/.test(patient) ? patient.split(/[\\/]/).at(-1)! : patient);

export const patients: Screen = (closing) => {
  const [element, outcome] = [h("div", "page"), h("div", "stack")];
  let isRunning = false;

  async function update(): Promise<void> {
    const last = await get<Detection | null>("cells/detections");
    isRunning = last?.state === "running";
    fill(outcome, ...(last ? reportOf(last) : [h("p", "hint", "No nuclei have been counted yet.")]));
  }

  changes.addEventListener("change", () => isRunning && update().catch(() => {}), { signal: closing });
  void loading(element, "Loading", async () => {
    const [models] = await Promise.all([get<string[]>("cells/models"), update()]);
    const model = detectorChoice(models);
    const start = slowButton("Count the nuclei", "Starting…", () =>
      post("cells/detections", { model: model.value }).then(update),
    );
    const hint =
      "A detector reads every image of the project. One that was frozen with a model of patients also gives each a result.";
    return [panel("Patients", h("p", "hint", hint), h("div", "row", model, start), outcome)];
  });
  return { element };
};

function reportOf({
  id,
  state,
  progress,
  error,
  warning,
  files_failed,
  total = 0,
  cases = [],
}: Detection): HTMLElement[] {
  if (state === "running")
    return [meter(progress), h("p", "hint", `Counting, ${percent(progress)}. It goes on if you leave.`)];
  const [first] = cases;
  if (!first) return [h("p", "problem", error || "The last count was cancelled, or found no image. Start another.")];
  const known = (columns: Record<string, string>) =>
    Object.entries(columns).filter(([key]) => cases.some((each) => each[key]));
  const classes = Object.keys(first).filter((key) => key.startsWith("n_"));
  const columns = [
    ...known({ slides: "Slides", unread: "Unread", age: "Age", label: "Label", split: "Set" }),
    ...classes.map((key) => [key, key.slice(2)] as const),
    ...known({ score: "Score", result: "Result" }),
  ];
  const cell = (key: string, value: Case[string] | undefined) =>
    typeof value === "number"
      ? key === "score"
        ? value.toFixed(2)
        : count(value)
      : h("span", key === "result" && value !== "negative" ? "doubt" : "", value ?? "–");
  const rows = cases.map((each) => [
    nameOf(each.patient),
    ...columns.map(([key]) => cell(key, each[key])),
    "abnormal" in each && button("Gallery", () => showGallery(id, each.patient)),
  ]);
  const order =
    "abnormal" in first
      ? "those with the most abnormal nuclei first"
      : "whose classes have no grades, so there are no galleries";
  const shown = cases.length < total ? `The first ${count(cases.length)} of ` : "";
  const save = async () => download(await (await request(`cells/detections/${id}/cases`)).blob(), "patients.csv");
  return [
    h(
      "div",
      "between",
      `${shown}${count(total, "patient")}, counted by ${first.model}, ${order}`,
      button("Download the table", save),
    ),
    h(
      "p",
      "problem",
      files_failed ? `${count(files_failed, "file")} could not be read: see Progress. ${warning}` : warning,
    ),
    table(["Patient", ...columns.map(([, title]) => title), ""], rows),
  ];
}

function showGallery(jobId: string, patient: string): Promise<void> {
  const body = h("div", "stack");
  dialog(`The most suspicious nuclei of ${nameOf(patient)}`, body).classList.add("report");
  return loading(body, "Cutting them out", async () => {
    const found = await post<Suspect[]>(`cells/detections/${jobId}/gallery`, { patient });
    const hint = "Each is between the four lines. Suspicion is 1 if surely abnormal, and 0.5 if surely suspect.";
    const cards = await Promise.all(found.map(card));
    return [h("p", "hint", found.length ? hint : "No nucleus was found."), h("div", "cards gallery", ...cards)];
  });
}

async function card({ source, x, y, label, suspicion, jpeg }: Suspect): Promise<HTMLElement> {
  // The content policy allows no picture from a data address.
  const bitmap = await createImageBitmap(new Blob([Uint8Array.from(atob(jpeg), (byte) => byte.charCodeAt(0))]));
  const canvas = h("canvas", { className: "thumbnail", width: bitmap.width, height: bitmap.height });
  const context = canvas.getContext("2d")!;
  context.drawImage(bitmap, 0, 0);
  // Four ticks point at it from the edges, and hide none of it.
  context.translate(bitmap.width / 2, bitmap.height / 2);
  for (let side = 0; side < 4; side++) {
    context.rotate(Math.PI / 2);
    context.fillStyle = "#000";
    context.fillRect(bitmap.width / 4, -2, bitmap.width / 4, 4);
    context.fillStyle = "#ffe14d";
    context.fillRect(bitmap.width / 4 + 1, -1, bitmap.width / 4, 2);
  }
  bitmap.close();
  const kind = answerNamed(label);
  return h(
    "div",
    { className: "card seen", title: `${source} at ${Math.round(x)}, ${Math.round(y)}` },
    canvas,
    h("div", "caption", kind === undefined ? h("span", "name", label) : chip(kind), suspicion.toFixed(2)),
  );
}
