// A model's scores, wherever they are shown.

import { h } from "./dom.js";
import { hint, table, tiles } from "./parts.js";
import { count, score, titled } from "./words.js";

export const HEADLINE = ["roc_auc", "balanced_accuracy", "sensitivity", "specificity"];

const interval = (metrics, name) => metrics.intervals[name]?.map(score).join(" to ");

export const headline = (metrics) => tiles(HEADLINE.map((name) => [name, score(metrics[name]), interval(metrics, name)]));

export function allScores(metrics) {
  const rows = Object.keys(metrics.intervals).map((name) => [
    titled(name), score(metrics[name]), interval(metrics, name), name in metrics.baseline && score(metrics.baseline[name]),
  ]);
  return [
    table("All scores", ["Score", " Value", " 95% interval", " Baseline"], rows),
    hint("Intervals come from resampling patients. The baseline always answers “", metrics.baseline.label, "”."),
  ];
}

export function confusion(metrics) {
  const classes = Object.keys(metrics.confusion);
  const cell = (truth, answer) => h(truth === answer ? "b" : "span", count(metrics.confusion[truth][answer]));
  return table("Confusion matrix", ["Truth ↓ Answer →", ...classes.map((name) => ` ${name}`)], classes.map((truth) => [truth, ...classes.map((answer) => cell(truth, answer))]));
}

export function validated({ split, folds, groups }) {
  return {
    group: `${folds} folds of ${count(groups)} patients. No patient was both learnt from and scored.`,
    row: `${folds} folds of rows, each taken for a different patient.`,
    block: `${folds} blocks of neighbouring rows, as the table is one recording.`,
    holdout: "On patients who were held out of training.",
  }[split];
}
