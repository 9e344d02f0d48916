// The fields of a sitting: the open one, those that were left, and the next ones, fetched ahead with their pictures.

import { Refusal, get, post } from "../api";
import { messageOf, sleep } from "../dom";
import type { Picture } from "../patch";
import { session } from "../session";
import * as drafts from "./drafts";
import { type Field, isUntouched, pictureOf } from "./field";

export interface Offer {
  draft: drafts.Draft;
  /** Of the detector that there was when it was asked for. */
  stamp: string;
  leasedAt: number;
  picture?: Picture;
  /** Why it will never have a picture. */
  failure?: string;
  isFetching?: boolean;
}

// The server's leases last 30 minutes.
const LEASE_MS = 25 * 60_000;
const RETRY_MS = 2000;
const DRY_MS = 15_000;

export const isOutdated = ({ draft: { field }, stamp }: Offer) =>
  isUntouched(field) && field.split === "training" && stamp !== session.cells!.stamp;

export class Supply {
  /** The first is the open one. */
  offers: Offer[] = [];
  /** Why the last request brought nothing: a failure, or "" if the pool has no more. */
  dry?: string;

  private isAsking = true;
  private askAt = 0;
  private readonly passed = new Set<string>();
  private leftMeanwhile = new Set<string>();
  private readonly storageKey: string;

  constructor(
    private readonly queue: string,
    private readonly changed: () => void,
    private readonly closing: AbortSignal,
  ) {
    // The open field may belong to a case that has been held out since.
    const cases = Object.values(session.status.held_out).map((each) => each.cases);
    this.storageKey = `field ${session.key} ${queue} ${cases}`;
    addEventListener("pagehide", () => this.remember(), { signal: closing });
    closing.addEventListener("abort", () => this.remember());
  }

  /** Goes on with the field that this tab had open, after the one that is named. */
  async start(wanted: string): Promise<void> {
    await drafts.opened();
    const last: Offer | null = JSON.parse(sessionStorage.getItem(this.storageKey) ?? "null");
    try {
      if (last && last.draft.field.id !== wanted) await this.open(last.draft.field.id, last).catch(() => {});
      if (wanted) await this.open(wanted, last?.draft.field.id === wanted ? last : undefined);
    } finally {
      this.isAsking = false;
      this.update();
    }
  }

  /** Puts a field in front. The server gives back only what was saved, so an untouched one comes from `last`. */
  async open(id: string, last?: Offer): Promise<void> {
    let draft = drafts.all().find((each) => each.field.id === id);
    if (!draft) {
      const saved = await get<Field>(`cells/fields/${id}`);
      const isAsLeft = last && isUntouched(saved) && isUntouched(last.draft.field);
      draft = drafts.draftOf(isAsLeft ? last.draft.field : saved);
      if (last && (isAsLeft || last.draft.field.version === saved.version) && !last.draft.attempt)
        draft.unsentSeconds = last.draft.unsentSeconds;
    }
    const offer = { draft, stamp: last?.stamp ?? session.cells!.stamp, leasedAt: last?.leasedAt ?? Date.now() };
    this.offers = [offer, ...this.offers.filter((each) => each.draft.field.id !== id)];
    this.update();
  }

  /** One that is passed is not shown again on this visit. */
  advance(isPassed = false): void {
    this.offers = this.offers.filter((offer, position) => !position || isCurrent(offer));
    const left = this.offers.shift();
    if (left) (isPassed ? this.passed : this.leftMeanwhile).add(left.draft.field.id);
    [this.askAt, this.dry] = [0, undefined];
    this.update();
    left?.picture?.bitmap.close();
  }

  update(): void {
    if (this.closing.aborted) return;
    const before = this.offers.length;
    this.offers = this.offers.filter((offer, position) => !position || isCurrent(offer));
    if (this.offers.length < before) this.askAt = 0;
    this.changed();
    for (const offer of this.offers.slice(0, 2))
      if (!(offer.picture || offer.failure || offer.isFetching)) void this.fetchPicture(offer);
    if (this.offers.length < 2 && !this.isAsking && Date.now() >= this.askAt) void this.ask();
  }

  private async ask(): Promise<void> {
    const held = () => [...this.offers.map((each) => each.draft), ...drafts.all()].map((each) => each.field.id);
    const [known, stamp, leasedAt] = [new Set([...held(), ...this.passed]), session.cells!.stamp, Date.now()];
    [this.isAsking, this.leftMeanwhile] = [true, new Set()];
    try {
      // The reader's own drafts come first, and any of the known ones may be one by then.
      const count = Math.min(100, known.size + 1);
      const found = await post<Field[]>("cells/offers", { count, queue: this.queue });
      for (const id of [...held(), ...this.leftMeanwhile]) known.add(id);
      const added = found.filter(({ id, state }) => !known.has(id) && state !== "complete" && state !== "skipped");
      const offers = added.map((field) => ({ draft: drafts.draftOf(field), stamp, leasedAt }));
      this.offers.push(...offers.filter(isCurrent));
      this.dry = added.length || this.leftMeanwhile.size ? undefined : "";
      if (this.dry === "") this.askAt = Date.now() + (session.running.includes("add") ? RETRY_MS : DRY_MS);
    } catch (error) {
      [this.dry, this.askAt] = [messageOf(error), Date.now() + RETRY_MS];
    }
    this.isAsking = false;
    this.update();
  }

  private async fetchPicture(offer: Offer): Promise<void> {
    offer.isFetching = true;
    try {
      offer.picture = await pictureOf(offer.draft.field);
      if (this.dry) this.dry = undefined;
    } catch (error) {
      if (error instanceof Refusal && error.isFinal) offer.failure = error.message;
      else {
        this.dry = messageOf(error);
        this.changed();
        await sleep(RETRY_MS);
      }
    }
    offer.isFetching = false;
    this.update();
  }

  private remember(): void {
    const [open] = this.offers;
    if (!open && this.isAsking && !this.leftMeanwhile.size) return;
    sessionStorage.removeItem(this.storageKey);
    if (!open) return;
    try {
      sessionStorage.setItem(
        this.storageKey,
        JSON.stringify({ draft: open.draft, stamp: open.stamp, leasedAt: open.leasedAt }),
      );
    } catch {
      // Its edits are kept elsewhere, and the server offers a draft first.
    }
  }
}

const isCurrent = (offer: Offer) =>
  !isOutdated(offer) && (offer.draft.revision > 0 || Date.now() - offer.leasedAt < LEASE_MS);
