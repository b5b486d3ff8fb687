// The list of candidates: its filters, its order and the place in it, all kept in the address.

const PAGE_ROWS = 100;
// Each column's heading, and its decimals if it is a number. Sorts and filters use all its digits.
const HEADINGS = {
  TARGETID: ["TARGETID"], grade: ["Grade"], comment: ["Comment"], others: ["Colleagues"], CLASS: ["Class"],
  Z: ["z", 4], LINE_WAVE: ["λ (Å)", 1], SNR: ["S/N", 1], LAE_PROB: ["Prob.", 3], LAE_WARN: ["Warnings"],
  LYA_FLUX: ["Flux", 1], LYA_SIGMA: ["σ (km/s)", 0], CIV_LYA_RATIO: ["CIV/Lyα", 2], LYA_FWHM: ["FWHM", 0],
  LYA_ASYM: ["Skew", 2], LYA_PEAKSEP: ["Peak sep.", 0], LYA_BLUERATIO: ["Blue/red", 2],
  LYA_COMPLETENESS: ["Compl.", 2], Z_RR: ["Redrock z", 4], SPECTYPE_RR: ["Redrock type"], COADD: ["Coadd"],
  FIBER: ["Fiber", 0],
};
const SHOWS = {
  graded: (i) => mine(i).grade,
  ungraded: (i) => !mine(i).grade,
  colleagues: (i) => othersOf(i).length,
  disputed,
};
const atLeast = (name) => (text) => (i) => columns[name][i] !== null && columns[name][i] >= Number(text);
const atMost = (name) => (text) => (i) => columns[name][i] !== null && columns[name][i] <= Number(text);
// For each control, the test that its text makes.
const FILTERS = {
  find: (text) => (i) => columns.TARGETID[i].includes(text) || columns.COADD[i].includes(text.replace(/\s+/g, "-")),
  class: (text) => (i) => columns.CLASS[i] === text,
  snr: atLeast("SNR"),
  prob: atLeast("LAE_PROB"),
  "prob-max": atMost("LAE_PROB"),
  wave: atLeast("LINE_WAVE"),
  "wave-max": atMost("LINE_WAVE"),
  fiber: (text) => (i) => columns.FIBER[i] === Number(text),
  warning: (text) => (i) =>
    text === "none" ? !columns.LAE_WARN[i] : warningsOf(i).some(({ name }) => text === "some" || name === text),
  alarm: (text) => Set.prototype.has.bind(new Set(DATA.alarms[text - 1].rows)),
  show: (text) => SHOWS[text],
};
const DERIVED = {
  grade: (i) => gradeText(i, mine(i)),
  comment: (i) => mine(i).comment,
  others: (i) => othersOf(i).map((entry) => `${entry.inspector || "unnamed"}: ${gradeText(i, entry) || "a comment"}`).join(", "),
};
const LISTED = Object.keys(HEADINGS).filter((name) => name in DERIVED || columns[name]?.some((cell) => cell !== null));

// A position of shown.length is the end of the list, where there is nothing to grade.
const view = { shown: everyone, position: 0, sortBy: "", descending: false };
const current = () => view.shown[view.position];
const value = (name, index) => DERIVED[name]?.(index) ?? columns[name]?.[index] ?? null;

// A grade keeps the redshift at which it was given, though a later search may pick another line.
function gradeText(index, { grade, z }) {
  return LYA_GRADES.includes(grade) && !sameLine(index, z) ? `${grade} at z = ${z.toFixed(4)}` : grade;
}

function cellText(name, index) {
  if (name === "LAE_WARN") return warningsOf(index).map((warning) => warning.name).join(" ");
  const [cell, decimals] = [value(name, index), HEADINGS[name][1]];
  return (decimals === undefined ? cell : cell?.toFixed(decimals)) ?? "";
}

function select() {
  const tests = Object.entries(FILTERS).flatMap(([id, test]) => (byId(id).value.trim() ? [test(byId(id).value.trim())] : []));
  view.shown = everyone.filter((index) => tests.every((test) => test(index)));
  if (!view.sortBy) return;
  const keys = everyone.map((i) => (view.sortBy === "TARGETID" ? BigInt(columns.TARGETID[i]) : value(view.sortBy, i)));
  const sign = view.descending ? -1 : 1;
  const unmeasured = (i) => keys[i] === null || keys[i] === "";
  view.shown.sort((a, b) => unmeasured(a) - unmeasured(b) || sign * ((keys[a] > keys[b]) - (keys[a] < keys[b])));
}

function remember() {
  const state = {
    ...Object.fromEntries(Object.keys(FILTERS).map((id) => [id, byId(id).value])),
    sort: view.sortBy && (view.descending ? "-" : "") + view.sortBy,
    at: columns.SPECTRUM[current()] ?? (view.shown.length ? "end" : ""),
  };
  try {
    history.replaceState(null, "", `#${new URLSearchParams(Object.entries(state).filter(([, text]) => text))}`);
  } catch {
    // Safari limits how often, and a held key exceeds that. The key's release tries again.
  }
}

// Sets the controls and the list from the address, and returns the position that it names.
function recall() {
  const state = new URLSearchParams(location.hash.slice(1));
  for (const id of Object.keys(FILTERS)) byId(id).value = state.get(id) ?? "";
  const [, minus, name] = /^(-?)(.*)/.exec(state.get("sort") ?? "");
  Object.assign(view, { sortBy: LISTED.includes(name) ? name : "", descending: Boolean(minus) });
  select();
  return state.get("at") === "end" ? view.shown.length : view.shown.findIndex((i) => columns.SPECTRUM[i] === state.get("at"));
}

function sortBy(name) {
  Object.assign(view, { descending: view.sortBy === name && !view.descending, sortBy: name });
  select();
  go(0);
}

function firstOnPage() {
  return Math.floor(Math.max(Math.min(view.position, view.shown.length - 1), 0) / PAGE_ROWS) * PAGE_ROWS;
}

// Only what has changed is touched: laying the table out anew would slow every key.
function fill(row, tag, texts) {
  texts.forEach((text, n) => {
    const cell = row.children[n] ?? row.appendChild(element(tag, ""));
    if (cell.textContent !== text) cell.textContent = text;
  });
}

function drawList() {
  const arrow = (name) => (view.sortBy === name ? (view.descending ? " ▼" : " ▲") : "");
  fill(byId("headings"), "th", LISTED.map((name) => HEADINGS[name][0] + arrow(name)));
  const [first, body] = [firstOnPage(), byId("rows")];
  const indices = view.shown.slice(first, first + PAGE_ROWS);
  while (body.rows.length > indices.length) body.deleteRow(-1);
  indices.forEach((index, n) => {
    const row = body.rows[n] ?? body.insertRow();
    fill(row, "td", LISTED.map((name) => cellText(name, index)));
    row.classList.toggle("current", index === current());
    row.classList.toggle("disputed", disputed(index));
  });
  const touched = [...grades.keys()].flatMap((spectrum) => rowOfSpectrum.get(spectrum) ?? []);
  const [graded, quarrels] = [SHOWS.graded, disputed].map((test) => touched.filter(test).length);
  const tally = `${view.shown.length} of ${everyone.length} shown, ${graded} graded${quarrels ? `, ${quarrels} disputed` : ""}`;
  byId("count").textContent = everyone.length ? tally : "There are no candidates.";
  byId("page").textContent = `${first / PAGE_ROWS + 1} of ${Math.max(Math.ceil(view.shown.length / PAGE_ROWS), 1)}`;
}

// Scrolls the list alone: scrollIntoView would move the whole page too.
function revealCurrent() {
  const [list, row] = [byId("list"), document.querySelector(".current")];
  if (!row) return;
  const [lowest, highest] = [row.offsetTop + row.offsetHeight - list.clientHeight, row.offsetTop - byId("headings").offsetHeight];
  list.scrollTop = Math.min(Math.max(list.scrollTop, lowest), highest);
}
