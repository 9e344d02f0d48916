// How many fields are complete, and the retraining of the detector on them.

import { post } from "../api";
import { button, count, fill, h, messageOf, meter, percent } from "../dom";
import { changes, refresh, session } from "../session";
import * as drafts from "./drafts";
import { type Effort, effort, totalOf } from "./effort";
import { type Offer, isOutdated } from "./supply";

const POLL_MS = 800;
// The other readers' fields count too.
const RECOUNT_MS = 60_000;
const FEWEST_NEW = 3;
// A few more fields teach little to a detector that knows many.
const LEAST_NEW_SHARE = 0.2;

export const isTraining = () => session.cells!.training?.state === "running";

export class Teaching {
  readonly element: HTMLElement;
  private readonly tally = h("span");
  private readonly retrain = button("Retrain", () => this.train());
  private readonly news = h("div", { className: "stack", role: "status" });
  private effort?: Effort;
  private offer?: Offer;
  private isStarting = false;
  private problem = "";
  private drawn = "";

  constructor(
    private readonly queue: string,
    private readonly exchange: () => void,
    closing: AbortSignal,
  ) {
    this.retrain.hidden = !session.isOwner || queue !== "training";
    this.element = h("div", "teaching", h("div", "between", this.tally, this.retrain), this.news);
    const recount = () =>
      void effort().then(
        (found) => {
          this.effort = found;
          this.draw();
        },
        () => {},
      );
    const timers = [
      setInterval(() => isTraining() && refresh().catch(() => {}), POLL_MS),
      setInterval(() => document.hidden || recount(), RECOUNT_MS),
    ];
    closing.addEventListener("abort", () => timers.forEach(clearInterval));
    drafts.changes.addEventListener("finished", recount, { signal: closing });
    drafts.changes.addEventListener("finished", () => (this.problem = ""), { signal: closing });
    changes.addEventListener("change", () => this.draw(), { signal: closing });
    recount();
  }

  show(offer: Offer | undefined): void {
    this.offer = offer;
    this.draw();
  }

  private async train(): Promise<void> {
    [this.isStarting, this.problem] = [true, ""];
    this.draw();
    try {
      await drafts.settled();
      await post("cells/trainings", {});
      await refresh();
    } catch (error) {
      this.problem = messageOf(error);
    }
    this.isStarting = false;
    this.draw();
  }

  private draw(): void {
    const { fields } = totalOf(this.effort?.splits ?? [], this.queue);
    this.tally.textContent = this.effort ? `${count(fields, "field")} complete` : "";
    this.retrain.disabled = this.isStarting || isTraining();
    const nudge = !this.retrain.disabled && this.nudge();
    this.retrain.className = nudge ? "primary" : "";
    const content = this.queue === "training" ? this.tidings(nudge) : [];
    // Rebuilding needlessly would take a button from under the pointer.
    const text = content.map((each) => each.textContent).join();
    if (text !== this.drawn) fill(this.news, ...content);
    this.news.hidden = !(this.drawn = text);
  }

  private tidings(nudge: string | false): HTMLElement[] {
    const { state, progress = 0, error } = session.cells!.training ?? {};
    if (this.problem) return [h("p", "problem", this.problem)];
    if (isTraining())
      return [meter(progress), h("p", "hint", `Training, ${percent(progress)}. You can go on correcting.`)];
    if (error && state !== "succeeded") return [h("p", "problem", `The training failed. ${error}`)];
    if (this.offer && isOutdated(this.offer))
      return [button("Trained: take a newly pre-annotated field", this.exchange)];
    return nudge ? [h("p", "hint doubt", nudge)] : [];
  }

  /** A detector has not learnt from the fields that it pre-annotated. */
  private nudge(): string | false {
    const { effort, offer } = this;
    if (!effort || !offer || !session.isOwner || isOutdated(offer)) return false;
    const [all, { model }] = [totalOf(effort.splits, "training"), offer.draft.field];
    if (!session.cells!.stamp && !model)
      return all.fields >= FEWEST_NEW && all.nuclei > 0 && "Retrain now, and the next fields will come pre-annotated.";
    const own = totalOf(effort.detectors, model);
    const isLast = model.localeCompare(effort.detectors.at(-1)?.name ?? "", "en", { numeric: true }) >= 0;
    const isEnough = own.fields >= Math.max(FEWEST_NEW, LEAST_NEW_SHARE * all.fields) && own.corrections > 0;
    const isFresh = offer.stamp === session.cells!.stamp && offer.draft.field.state !== "complete";
    return (
      Boolean(model) &&
      isLast &&
      isFresh &&
      isEnough &&
      `Retraining would help: ${model} has not seen ${count(own.fields, "corrected field")}.`
    );
  }
}
