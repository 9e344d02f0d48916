// How far a cell project's fields have come, and what they took.

import { get } from "../api";
import * as drafts from "./drafts";

export interface Total {
  name: string;
  fields: number;
  nuclei: number;
  corrections: number;
  seconds: number;
}

export interface Effort {
  splits: Total[];
  classes: number[];
  detectors: Total[];
  readers: Total[];
  own: { id: string; state: string; split: string; nuclei: number; corrections: number; seconds: number }[];
}

export const totalOf = (totals: Total[], name: string): Total =>
  totals.find((each) => each.name === name) ?? { name, fields: 0, nuclei: 0, corrections: 0, seconds: 0 };

export async function effort(): Promise<Effort> {
  await drafts.settled();
  return get("cells/effort");
}
