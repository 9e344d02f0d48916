// Who is reading which project, and where that stands.

import { get } from "./api";

/** A class is its position. */
export type Answer = number | "ARTIFACT" | "UNSURE";

type Tally = Record<string, number>;

interface Session {
  project: string;
  reader: string;
  isOwner: boolean;
  isViewer: boolean;
  projects: string[];
  key: string;
  classes: { name: string; colour: string }[];
  status: {
    images: number;
    patches: number;
    answered: number;
    disputed: number;
    counts: Tally;
    own_counts: Tally;
    held_out: Record<string, { cases: number; patches: number; answered: number }>;
  };
  running: string[];
  /** Null in a project of patches. `stamp` changes with the draft detector. */
  cells: { stamp: string; training: { state: string; progress: number; error: string } | null } | null;
}

const OTHERS = { ARTIFACT: { name: "Artifact", colour: "#555555" }, UNSURE: { name: "Unsure", colour: "#aaaaaa" } };

export let session: Session;
export const changes = new EventTarget();
let [asked, answered] = [0, 0];

export async function refresh(): Promise<void> {
  const turn = ++asked;
  const fresh = await get<Session>("session");
  // A slow reply must not put an older state back.
  if (turn < answered) return;
  [session, answered] = [fresh, turn];
  // So that a new role in another project cannot turn this tab into that one's.
  sessionStorage.setItem("project", session.project);
  changes.dispatchEvent(new Event("change"));
}

export const allAnswers = (): Answer[] => [...session.classes.keys(), "ARTIFACT", "UNSURE"];
export const looksOf = (answer: Answer) =>
  typeof answer === "number" ? (session.classes[answer] ?? { name: "A new class", colour: "#ffffff" }) : OTHERS[answer];
export const tallyOf = (answer: Answer, of: Tally = session.status.counts) =>
  of[typeof answer === "number" ? looksOf(answer).name : answer] ?? 0;

export function answerNamed(name: string | null): Answer | undefined {
  const position = session.classes.findIndex((each) => each.name === name);
  return position >= 0 ? position : name === "ARTIFACT" || name === "UNSURE" ? name : undefined;
}
