// Each edit is written to the browser's storage at once, and leaves it only when the server has it. A tab sends its
// own drafts, and takes over those of tabs that have closed.

import { Refusal, request } from "../api";
import { sleep, toast } from "../dom";
import { changes as polls, session } from "../session";
import type { Field, Nucleus, Standing } from "./field";

export interface Draft {
  key: string;
  field: Field;
  /** Counts its edits. */
  revision: number;
  unsentSeconds: number;
  /** A save that the server may or may not have. It is repeated with the same receipt, and so counts once. */
  attempt?: { receipt: string; revision: number; seconds: number };
  refusal?: { why: string; isConflict: boolean };
}

const PAUSE_MS = 500;
// A field is sent whole, so a dense one is sent less often.
const PAUSE_MS_PER_NUCLEUS = 1;
const TIMEOUT_MS = 30_000;
const RETRY_MS = 1000;
const LONGEST_SAVE_S = 24 * 3600;
const TAB = crypto.randomUUID();

/** "change" for any, "finished" once a field is saved as complete or skipped, and "refused". */
export const changes = new EventTarget();
export let isOffline = false;
export let problem = "";
const unsaved = new Set<Draft>();
const unstored = new Set<Draft>();
const texts = new WeakMap<Nucleus, string>();
let [sending, opening]: (Promise<void> | undefined)[] = [];
let pausing = 0;

export const draftOf = (field: Field): Draft => ({ key: crypto.randomUUID(), field, revision: 0, unsentSeconds: 0 });
export const all = () => [...unsaved];
export const pending = () => all().filter((draft) => !draft.refusal);
export const refused = () => all().filter((draft) => draft.refusal);

export function change(draft: Draft, changed: Partial<Field>): void {
  draft.field = { ...draft.field, ...changed };
  draft.revision += 1;
  store(draft);
  announce();
  if (draft.field.state !== "draft") void flush();
  else pausing ||= setTimeout(flush, PAUSE_MS + PAUSE_MS_PER_NUCLEUS * draft.field.nuclei.length);
}

/** With a version, it replaces that one. */
export function retry(draft: Draft, version?: number): void {
  delete draft.refusal;
  if (version !== undefined) delete draft.attempt;
  change(draft, { version: version ?? draft.field.version });
}

export function forget(draft: Draft): void {
  unsaved.delete(draft);
  unstored.delete(draft);
  localStorage.removeItem(placeOf(draft));
  announce();
}

export function flush(): Promise<void> {
  clearTimeout(pausing);
  pausing = 0;
  return (sending ??= opened()
    .then(sendAll)
    .finally(() => (sending = undefined)));
}

export const settled = () => Promise.race([flush(), sleep(3000)]);

/** Once this tab has what it left unsaved before a reload. */
export const opened = () => (opening ??= open());

async function open(): Promise<void> {
  // The browser frees this lock when the tab closes or crashes, which is how the others know.
  await new Promise((held) => navigator.locks.request(TAB, () => new Promise(held)));
  const before = sessionStorage.getItem("tab");
  sessionStorage.setItem("tab", TAB);
  if (before) await navigator.locks.request(before, { signal: AbortSignal.timeout(1000) }, () => {}).catch(() => {});
  await adopt();
  polls.addEventListener("change", () => void adopt().then(flush));
  addEventListener("beforeunload", (event) => unstored.size && event.preventDefault());
}

async function adopt(): Promise<void> {
  for (const place of Object.keys(localStorage).filter((place) => place.startsWith(prefix()))) {
    await navigator.locks.request(place.split(" ").at(-2)!, { ifAvailable: true }, (isClosed) => {
      const stored = isClosed && localStorage.getItem(place);
      if (!stored) return;
      // There may be no room for two copies.
      localStorage.removeItem(place);
      const [draft, nuclei] = JSON.parse(stored);
      store({ ...draft, field: { ...draft.field, nuclei } });
      announce();
    });
  }
}

async function sendAll(): Promise<void> {
  for (let draft; (draft = pending()[0]);) {
    try {
      await send(draft);
      isOffline = false;
    } catch (error) {
      isOffline = !(error instanceof Refusal && error.isFinal);
      problem = error instanceof Refusal && error.status ? error.message : "";
      if (!isOffline) {
        draft.refusal = { why: problem, isConflict: (error as Refusal).status === 409 };
        store(draft);
        announce("refused");
      }
    }
    announce();
    if (isOffline) await sleep(RETRY_MS);
  }
  isOffline = false;
}

async function send(draft: Draft): Promise<void> {
  const { receipt, revision, seconds } = (draft.attempt ??= {
    receipt: crypto.randomUUID(),
    revision: draft.revision,
    seconds: Math.min(draft.unsentSeconds, LONGEST_SAVE_S),
  });
  store(draft);
  const { id, x, y, version, state, nuclei } = draft.field;
  const body = { receipt, seconds, id, x, y, version, state, nuclei };
  const standing: Standing = await (await request("cells/saves", body, AbortSignal.timeout(TIMEOUT_MS))).json();
  draft.field = { ...draft.field, ...standing };
  draft.unsentSeconds -= seconds;
  delete draft.attempt;
  // The server has what it was first sent under that receipt, so later edits need another.
  if (revision !== draft.revision) return store(draft);
  forget(draft);
  if (state !== "draft") announce("finished");
}

function store(draft: Draft): void {
  unsaved.add(draft);
  try {
    localStorage.setItem(placeOf(draft), textOf(draft));
    unstored.delete(draft);
  } catch {
    if (!unstored.has(draft)) toast("The browser has no room for this field. Keep the tab open until all is saved.");
    unstored.add(draft);
  }
}

/** Writing a dense field's numbers out again would hold up every edit. */
function textOf(draft: Draft): string {
  const nuclei = draft.field.nuclei.map((each) => texts.get(each) ?? texts.set(each, JSON.stringify(each)).get(each));
  return `[${JSON.stringify({ ...draft, field: { ...draft.field, nuclei: [] } })},[${nuclei.join()}]]`;
}

const prefix = () => `draft ${session.key} `;
const placeOf = (draft: Draft) => `${prefix()}${TAB} ${draft.key}`;
const announce = (what = "change") => changes.dispatchEvent(new Event(what));
