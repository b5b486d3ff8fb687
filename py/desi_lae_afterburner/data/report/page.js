// What the page's scripts share. DATA comes from data/candidates.js.
"use strict";

const GRADES = { l: "LAE", a: "AGN", q: "QSO", o: "INTERLOPER", n: "NONE", u: "UNSURE", x: "" };
const { columns, layout } = DATA;
const everyone = columns.TARGETID.map((_, index) => index);
const rowOfSpectrum = new Map(columns.SPECTRUM.map((spectrum, index) => [spectrum, index]));
const rowsOf = new Map();
for (const [index, targetid] of columns.TARGETID.entries()) rowsOf.set(targetid, [...(rowsOf.get(targetid) ?? []), index]);

const byId = (id) => document.getElementById(id);
const element = (tag, textContent, more = {}) => Object.assign(document.createElement(tag), { textContent, ...more });
const warningsOf = (index) => DATA.warnings.filter(({ bit }) => columns.LAE_WARN[index] & bit);

function notify(message) {
  byId("message").textContent = message;
  byId("notice").hidden = !message;
}
