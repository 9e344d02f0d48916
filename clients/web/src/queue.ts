// The reads that are waiting, with their pictures fetched ahead, so that the next one is there at a key press.

import { Refusal, post } from "./api";
import { messageOf, sleep } from "./dom";
import * as outbox from "./outbox";
import { type Patch, type Picture, surroundings, withoutTicket } from "./patch";
import { session } from "./session";

export interface Read extends Patch {
  leasedAt: number;
  picture?: Picture;
  /** Why it will never have a picture. */
  failure?: string;
}

// The server's leases last 30 minutes.
const LEASE_MS = 25 * 60_000;
const FEWEST_AHEAD = 6;
const MOST_AHEAD = 40;
const RETRY_MS = 1500;

export class Queue {
  reads: Read[];
  /** Why the last request brought nothing: a failure, or "" if the pool has no more. */
  dry?: string;

  private isOpen = true;
  private isAsking = false;
  private readonly fetching = new Set<Read>();
  private askingMs = 1500;
  private answeringMs = 700;
  private lastAnswerAt = 0;

  private readonly storageKey: string;

  constructor(
    private readonly name: string,
    private readonly changed: () => void,
  ) {
    // What was waiting may belong to a case that has been held out since.
    const cases = Object.values(session.status.held_out).map((each) => each.cases);
    this.storageKey = `queue ${session.key} ${name} ${cases}`;
    this.reads = JSON.parse(sessionStorage.getItem(this.storageKey) ?? "[]");
  }

  advance(): void {
    const now = performance.now();
    this.reads.shift();
    this.answeringMs += (Math.min(now - this.lastAnswerAt, 3000) - this.answeringMs) / 4;
    this.lastAnswerAt = now;
    this.update();
  }

  putBack(read: Read): void {
    this.reads = [{ ...read, leasedAt: Date.now() + 1 }, ...this.reads.filter((other) => other.id !== read.id)];
    this.update();
  }

  close(): void {
    this.isOpen = false;
  }

  update(): void {
    if (!this.isOpen) return;
    const answeredAt = outbox.answeredAt();
    this.reads = this.reads.filter((read) => (answeredAt[withoutTicket(read.id)] ?? 0) < read.leasedAt);
    // The one on show stays, as an answer is taken even after its lease has ended.
    this.reads = this.reads.filter((read, position) => !position || Date.now() - read.leasedAt < LEASE_MS);
    this.changed();
    sessionStorage.setItem(this.storageKey, JSON.stringify(this.reads.map(bare)));
    for (const read of this.reads.filter((read) => !(read.picture || read.failure))) {
      if (this.fetching.size < 2 && !this.fetching.has(read)) void this.fetchPicture(read);
    }
    // Few enough that they reflect recent answers, and enough to outlast a slow request.
    const ahead = Math.min(MOST_AHEAD, Math.max(FEWEST_AHEAD, Math.ceil((2.5 * this.askingMs) / this.answeringMs) + 3));
    if (this.reads.length <= ahead && !this.isAsking) void this.ask(ahead + 4);
  }

  private async ask(count: number): Promise<void> {
    const start = Date.now();
    this.isAsking = true;
    // A restarted server has forgotten its leases, and does not know the answers that are still on their way.
    const [unsent, waiting] = [outbox.pendingPatches(), this.reads.map((read) => read.id)];
    try {
      const offered = await post<Patch[]>("reads", { count, queue: this.name });
      const known = new Set([...unsent, ...waiting, ...this.reads.map((read) => read.id)].map(withoutTicket));
      const added = offered.filter((patch) => !known.has(withoutTicket(patch.id)));
      this.reads.push(...added.map((patch) => ({ ...patch, leasedAt: start })));
      this.askingMs = Math.max(Date.now() - start, 0.8 * this.askingMs);
      this.dry = added.length ? undefined : "";
    } catch (error) {
      this.dry = messageOf(error);
    }
    if (this.dry !== undefined) {
      this.update();
      await sleep(RETRY_MS);
    }
    this.isAsking = false;
    this.update();
  }

  private async fetchPicture(read: Read): Promise<void> {
    this.fetching.add(read);
    try {
      read.picture = await surroundings(read);
      if (this.dry) this.dry = undefined;
    } catch (error) {
      if (error instanceof Refusal && error.isFinal) read.failure = error.message;
      else {
        this.dry = messageOf(error);
        await sleep(RETRY_MS);
      }
    }
    this.fetching.delete(read);
    this.update();
  }
}

export const bare = ({ id, image, leasedAt }: Read): Read => ({ id, image, leasedAt });
