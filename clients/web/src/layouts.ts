// What the page is made of, for a project of patches and for one of cells.

import * as drafts from "./cells/drafts";
import { explainRefusedFields } from "./cells/refusals";
import * as outbox from "./outbox";
import { type Post, explainRefusedAnswers } from "./saving";
import { session } from "./session";
import type { Screen } from "./view";
import { cellProgress, cellReaders } from "./views/cell-progress";
import { cellResults } from "./views/cell-results";
import { correct } from "./views/correct";
import { fields } from "./views/fields";
import { patients } from "./views/patients";
import { label } from "./views/label";
import { map } from "./views/map";
import { progress } from "./views/progress";
import { readers } from "./views/readers";
import { results } from "./views/results";
import { disputes, grid, review, similar } from "./views/sheets";
import { slides } from "./views/slides";

interface Layout {
  screens: Record<string, Screen>;
  tabs: Record<string, string>;
  keys: Record<string, string>;
  post: Post;
  /** What the post carries. */
  noun: string;
  explainRefusals: () => void;
}

const PATCHES: Layout = {
  screens: {
    label,
    grid,
    slides,
    map,
    review,
    progress,
    results,
    readers,
    similar,
    disputes,
  },
  tabs: {
    label: "Label",
    grid: "Grid",
    slides: "Slides",
    map: "Map",
    review: "Review",
    progress: "Progress",
    results: "Results",
    readers: "Readers",
  },
  keys: {
    "1–9, 0, A…": "Give a class",
    "X, U": "Artifact; unsure",
    Z: "Undo",
    N: "Add a class",
    "/": "Find a class, when there are many",
    "+, −, H": "Zoom in; zoom out; reset the view",
    Arrows: "Move about the picture, or from patch to patch",
    Enter: "Accept the grid's suggestions",
    S: "Find similar patches",
    L: "Change the colouring of a slide or the map",
    "Page Up, Down": "Change the slide",
    "[, ]": "Go to the previous or the next screen",
  },
  post: outbox,
  noun: "answer",
  explainRefusals: explainRefusedAnswers,
};

const CELLS: Layout = {
  screens: { label: correct, fields, progress: cellProgress, results: cellResults, patients, readers: cellReaders },
  tabs: {
    label: "Correct",
    fields: "My fields",
    progress: "Progress",
    results: "Results",
    patients: "Patients",
    readers: "Readers",
  },
  keys: {
    Click: "Add a nucleus, or select one. With Shift, select one more",
    Drag: "Outline a new nucleus, redraw an old one, or select several. Round the selected ones, merge them",
    "Shift, Alt + drag": "Always select; always add",
    "1–9, 0": "Give a class to what is selected or pointed at; or else choose the class of new nuclei",
    "D, Delete": "Delete what is selected or pointed at. So does a right click",
    "F, Escape": "Select the next doubtful nucleus; select none",
    "Z, Y": "Undo; redo",
    V: "Hide the outlines while it is held",
    "P, N": "Change between outlines and points; add a class",
    "Enter, S, B": "Complete the field; skip it; go back to the last",
    "+, −, H": "Zoom in; zoom out; reset the view. The wheel zooms too",
    Arrows: "Move about. So does a drag with Space or the right button",
    "[, ]": "Go to the previous or the next screen",
  },
  post: drafts,
  noun: "field",
  explainRefusals: explainRefusedFields,
};

export const layout = () => (session.cells ? CELLS : PATCHES);
