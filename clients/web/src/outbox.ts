// Answers are written to the browser's storage before the next picture is shown, and leave it only once the server
// has them. Each has a receipt, so one that is sent twice, even by two tabs, counts once.

import { Refusal, request } from "./api";
import { sleep } from "./dom";
import { withoutTicket } from "./patch";
import { type Answer, session } from "./session";

export interface Manner {
  suggested?: boolean;
  adjudicates?: boolean;
}

interface Letter {
  path: "answers" | "undo";
  body: Manner & { receipt: string; answers?: Record<string, Answer> };
  /** Why the server will not take it. */
  refusal?: string;
}

const TIMEOUT_MS = 15_000;
const RETRY_MS = 1000;
const REMEMBERED = 500;

export const changes = new EventTarget();
export let isOffline = false;
/** What the server said, if it was reached and still could not save. */
export let problem = "";
let sending: Promise<void> | undefined;

/** Gives the receipt. It throws if the answer could not be stored. */
export function answer(patchId: string, given: Answer, manner: Manner = {}): string {
  const receipt = crypto.randomUUID();
  enqueue({ path: "answers", body: { receipt, answers: { [patchId]: given }, ...manner } });
  const recent = [...Object.entries(answeredAt()).slice(1 - REMEMBERED), [withoutTicket(patchId), Date.now()]];
  localStorage.setItem(`answered ${session.key}`, JSON.stringify(Object.fromEntries(recent)));
  return receipt;
}

/** When this reader last answered each of the latest patches, on any screen and in any tab. */
export const answeredAt = (): Record<string, number> =>
  JSON.parse(localStorage.getItem(`answered ${session.key}`) ?? "{}");

export function undo(receipt: string): void {
  enqueue({ path: "undo", body: { receipt } });
}

export const pending = () => letters().filter(([, letter]) => !letter.refusal);
export const refused = () => letters().filter(([, letter]) => letter.refusal);
export const pendingPatches = () => pending().flatMap(([, letter]) => Object.keys(letter.body.answers ?? {}));

export function settleRefused(how: "retry" | "discard"): void {
  for (const [key, { path, body }] of refused()) {
    if (how === "retry") localStorage.setItem(key, JSON.stringify({ path, body }));
    else localStorage.removeItem(key);
  }
  void flush();
}

export function flush(): Promise<void> {
  changes.dispatchEvent(new Event("change"));
  return (sending ??= sendAll().finally(() => (sending = undefined)));
}

/** Before a screen shows what the server knows. */
export const settled = () => Promise.race([flush(), sleep(3000)]);

async function sendAll(): Promise<void> {
  for (let next; (next = pending()[0]);) {
    const [key, letter] = next;
    try {
      await request(letter.path, letter.body, AbortSignal.timeout(TIMEOUT_MS));
      localStorage.removeItem(key);
      // An answer that was refused and then undone must not be tried again.
      for (const [other, { body }] of refused())
        if (body.receipt === letter.body.receipt) localStorage.removeItem(other);
      isOffline = false;
    } catch (error) {
      isOffline = !(error instanceof Refusal && error.isFinal);
      problem = error instanceof Refusal && error.status ? error.message : "";
      if (!isOffline) localStorage.setItem(key, JSON.stringify({ ...letter, refusal: (error as Refusal).message }));
    }
    changes.dispatchEvent(new Event("change"));
    if (isOffline) await sleep(RETRY_MS);
  }
  isOffline = false;
}

function enqueue(letter: Letter): void {
  // Keys sort in the order of answering, even if the clock is put back.
  const last = Number(keys().at(-1)?.split(" ")[2] ?? 0);
  const key = `${prefix()}${String(Math.max(Date.now(), last + 1)).padStart(15, "0")} ${crypto.randomUUID()}`;
  try {
    localStorage.setItem(key, JSON.stringify(letter));
  } catch {
    throw new Error("This answer was not taken, as the browser cannot store it. Allow this page to store data.");
  }
  void flush();
}

const prefix = () => `outbox ${session.key} `;
const keys = () =>
  Object.keys(localStorage)
    .filter((key) => key.startsWith(prefix()))
    .sort();

function letters(): [string, Letter][] {
  // Another tab may remove one at any moment.
  return keys().flatMap((key) => {
    const stored = localStorage.getItem(key);
    return stored ? [[key, JSON.parse(stored)] as [string, Letter]] : [];
  });
}
