// The inspection page. DATA comes from data/candidates.js; spectra load on demand.
"use strict";

const PAGE_ROWS = 100;
const GRADES = { l: "LAE", a: "AGN", q: "QSO", o: "INTERLOPER", n: "NONE", u: "UNSURE", x: "" };
const HEADINGS = {
  TARGETID: "TARGETID", ORIGIN: "Coadd", LAE_CLASS: "Class", Z_LYA: "z", LYA_SNR: "S/N", LAE_PROB: "Prob.",
  LYA_FLUX: "Flux", LYA_SIGMA: "σ (km/s)", CIV_LYA_RATIO: "CIV/Lyα", Z_RR: "Redrock z",
  SPECTYPE_RR: "Redrock type", LAE_WARN: "Warnings", grade: "Grade", comment: "Comment",
};
const { columns, layout } = DATA;
const everyone = columns.TARGETID.map((_, index) => index);
const byId = (id) => document.getElementById(id);
const view = { shown: everyone, position: 0, sortBy: null, descending: false };
const current = () => view.shown[view.position];

// Grades: one stored item for each target, so that two open tabs cannot undo each other's work.

const PREFIX = `desi-lae-${DATA.store}-`;
const grades = new Map();

function withStorage(action) {
  try {
    action(localStorage);
  } catch {
    notify("This browser will not store grades: export them before you leave the page.");
  }
}

function loadGrades() {
  withStorage((storage) => {
    grades.clear();
    for (const [key, text] of Object.entries(storage)) {
      if (key.startsWith(PREFIX)) grades.set(key.slice(PREFIX.length), JSON.parse(text));
    }
  });
}

function record(change) {
  const id = columns.TARGETID[current()];
  const entry = { grade: "", comment: "", ...grades.get(id), z: columns.Z_LYA[current()], ...change };
  const empty = !entry.grade && !entry.comment;
  if (empty) grades.delete(id);
  else grades.set(id, entry);
  withStorage((storage) => (empty ? storage.removeItem(PREFIX + id) : storage.setItem(PREFIX + id, JSON.stringify(entry))));
}

function grade(name) {
  record({ grade: name });
  go(view.position + (name ? 1 : 0));
}

function exportGrades() {
  // The apostrophe stops a spreadsheet from running a comment as a formula.
  const text = (cell) => `"${cell.replace(/^(?=\s*[=+\-@]|[\t\r])/, "'").replaceAll('"', '""')}"`;
  const lines = [...grades].map(([id, { grade, z, comment }]) =>
    [id, grade, ["LAE", "AGN", "QSO"].includes(grade) ? z : "", text(comment)].join(","));
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([["TARGETID,CLASS,Z,COMMENT", ...lines, ""].join("\r\n")], { type: "text/csv" }));
  link.download = "lae-grades.csv";
  link.click();
}

// The list.

function value(name, index) {
  return name in columns ? columns[name][index] : grades.get(columns.TARGETID[index])?.[name] ?? "";
}

function cellText(name, index) {
  const cell = value(name, index);
  if (name !== "LAE_WARN") return (DATA.decimals[name] == null ? cell : cell?.toFixed(DATA.decimals[name])) ?? "";
  return Object.keys(DATA.warnings).filter((bit) => cell & DATA.warnings[bit]).join(" ");
}

function refilter() {
  const [find, wanted, snr, show] = ["find", "class", "snr", "show"].map((id) => byId(id).value.trim());
  const passes = { "": () => true, graded: (i) => value("grade", i), ungraded: (i) => !value("grade", i), warned: (i) => columns.LAE_WARN[i] };
  view.shown = everyone.filter((i) =>
    (columns.TARGETID[i].includes(find) || columns.ORIGIN[i].includes(find)) &&
    (!wanted || columns.LAE_CLASS[i] === wanted) && columns.LYA_SNR[i] >= Number(snr) && passes[show](i));
  if (view.sortBy) {
    const keys = everyone.map((i) => (view.sortBy === "TARGETID" ? BigInt(columns.TARGETID[i]) : value(view.sortBy, i) ?? -Infinity));
    view.shown.sort((a, b) => ((keys[a] > keys[b]) - (keys[a] < keys[b])) * (view.descending ? -1 : 1));
  }
  go(0);
}

function element(tag, text, onclick) {
  return Object.assign(document.createElement(tag), { textContent: text, onclick });
}

function drawList() {
  byId("headings").replaceChildren(...Object.entries(HEADINGS).map(([name, title]) =>
    element("th", title + (view.sortBy === name ? (view.descending ? " ▼" : " ▲") : ""), () => {
      view.descending = view.sortBy === name && !view.descending;
      view.sortBy = name;
      refilter();
    })));
  const first = view.position - (view.position % PAGE_ROWS);
  byId("rows").replaceChildren(...view.shown.slice(first, first + PAGE_ROWS).map((index, n) => {
    const row = element("tr", "", () => go(first + n));
    row.append(...Object.keys(HEADINGS).map((name) => element("td", cellText(name, index))));
    row.className = index === current() ? "current" : "";
    return row;
  }));
  document.querySelector(".current")?.scrollIntoView({ block: "nearest" });
  const graded = [...grades.values()].filter((entry) => entry.grade).length;
  byId("count").textContent = everyone.length ? `${view.shown.length} of ${everyone.length} shown, ${graded} graded` : "There are no candidates.";
  byId("page").textContent = `${first / PAGE_ROWS + 1} of ${Math.max(Math.ceil(view.shown.length / PAGE_ROWS), 1)}`;
}

function notify(message) {
  Object.assign(byId("notice"), { textContent: message, hidden: false });
}

function go(position) {
  view.position = Math.max(Math.min(position, view.shown.length - 1), 0);
  const index = current();
  byId("viewer").hidden = index === undefined;
  drawList();
  if (index === undefined) return;
  const [id, kind, z] = ["TARGETID", "LAE_CLASS", "Z_LYA"].map((name) => columns[name][index]);
  byId("heading").textContent = `${id}: ${kind} at z = ${z} ${cellText("LAE_WARN", index)}`;
  byId("comment").value = value("comment", index);
  for (const button of byId("grades").children) {
    button.setAttribute("aria-pressed", button.value !== "" && button.value === value("grade", index));
  }
  showSpectrum(index);
}

// Spectra.

const files = new Map();
const MOST_FILES = 40;

function spectraLoaded(number, packed) {
  files.set(number, new DataView(Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0)).buffer));
  if (files.size > MOST_FILES) files.delete(files.keys().next().value);
  if (current() !== undefined) showSpectrum(current());
}

function float16(bits) {
  const exponent = (bits >> 10) & 31, fraction = (bits & 1023) / 1024;
  if (exponent === 31) return NaN;
  return (bits >> 15 ? -1 : 1) * (exponent ? 2 ** (exponent - 15) * (1 + fraction) : 2 ** -14 * fraction);
}

function showSpectrum(index) {
  const number = Math.floor(index / layout.perFile);
  const file = files.get(number);
  const canvases = [byId("overview"), ...byId("zooms").children];
  if (!file) {
    canvases.forEach((canvas) => (canvas.width = 0)); // Never leave the last candidate's plots up.
    if (files.has(number)) return;
    files.set(number, null);
    const src = `data/spectra-${number}.js`;
    document.head.append(Object.assign(document.createElement("script"), { src, onerror: () => notify(`${src} is missing.`) }));
    return;
  }
  let cursor = (index % layout.perFile) * layout.values;
  const take = (count) => Array.from({ length: count }, () => float16(file.getUint16(2 * cursor++, true)));
  const layers = (count) => ({ flux: take(count), error: take(count), model: take(count) });
  const wave = columns.LINE_WAVE[index];
  const { waveMin, step, binning, bins, zoomPix, zooms } = layout;
  const whole = layers(bins);
  const close = zooms.map(() => layers(zoomPix));
  close[0].fit = take(zoomPix);
  plot(canvases[0], whole, waveMin + (step * (binning - 1)) / 2, step * binning, zooms.map(([, ratio]) => wave * ratio), "");
  zooms.forEach(([title, ratio], n) => {
    const start = Math.floor((wave * ratio - waveMin) / step + 0.5) - zoomPix / 2;
    plot(canvases[n + 1], close[n], waveMin + step * start, step, [wave * ratio], title);
  });
}

function ticks(low, high, most) {
  const decade = 10 ** Math.floor(Math.log10((high - low) / most));
  const step = decade * [1, 2, 5, 10].find((factor) => (high - low) / (decade * factor) <= most);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, n) => +((first + n) * step).toPrecision(8));
}

function plot(canvas, layers, start, step, marks, title) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "12px sans-serif";
  const [left, top, right, bottom] = [36, title ? 18 : 4, width - 4, height - 18];
  pen.fillText(title, left, 12);
  pen.strokeStyle = "#bbb";
  pen.strokeRect(left, top, right - left, bottom - top);
  const errors = layers.error.filter(Number.isFinite).sort((a, b) => a - b);
  if (!errors.length) return pen.fillText("No data", left + 8, top + 20);

  // Scale to the signal, not to the noise spikes at the ends of the arms.
  const noise = errors[errors.length >> 1];
  const signal = layers.flux.filter((flux, n) => flux > 3 * layers.error[n]);
  const [low, high] = [-2.5 * noise, 1.1 * Math.max(4 * noise, ...signal, 1e-6)];
  const end = start + step * (layers.flux.length - 1);
  const x = (wave) => left + ((wave - start) / (end - start)) * (right - left);
  const y = (flux) => bottom - ((flux - low) / (high - low)) * (bottom - top);
  pen.fillStyle = "#555";
  pen.textAlign = "center";
  for (const wave of ticks(start, end, (right - left) / 60)) if (x(wave) < width - 16) pen.fillText(wave, x(wave), bottom + 14);
  pen.textAlign = "right";
  for (const flux of ticks(low, high, 5)) pen.fillText(flux, left - 4, Math.max(y(flux) + 4, 10));

  pen.beginPath();
  pen.rect(left, top, right - left, bottom - top);
  pen.clip();
  pen.fillStyle = "#cfe0f5";
  for (const wave of marks) pen.fillRect(x(wave) - 1, top, 2, bottom - top);
  pen.fillRect(left, y(0), right - left, 1);
  for (const [name, values] of Object.entries(layers)) {
    pen.strokeStyle = getComputedStyle(document.body).getPropertyValue(`--${name}`);
    pen.lineWidth = name === "fit" ? 1.8 : 1;
    pen.beginPath();
    values.forEach((flux, n) => pen[Number.isNaN(values[n - 1] ?? NaN) ? "moveTo" : "lineTo"](x(start + step * n), y(flux)));
    pen.stroke();
  }
}

// Controls.

byId("zooms").append(...layout.zooms.map(() => document.createElement("canvas")));
byId("grades").append(...Object.entries(GRADES).map(([key, name]) =>
  Object.assign(element("button", `${name || "Clear"} (${key})`, () => grade(name)), { value: name })));
for (const id of ["find", "class", "snr", "show"]) byId(id).oninput = refilter;
for (const id of ["class", "show"]) byId(id).onchange = (event) => event.target.blur();
byId("comment").oninput = (event) => {
  record({ comment: event.target.value });
  drawList();
};
byId("export").onclick = exportGrades;
byId("previous").onclick = () => go(view.position - (view.position % PAGE_ROWS) - PAGE_ROWS);
byId("next").onclick = () => go(view.position - (view.position % PAGE_ROWS) + PAGE_ROWS);
addEventListener("resize", () => go(view.position));
addEventListener("storage", () => {
  loadGrades();
  drawList();
});
addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (event.target.matches("input, select")) {
    if (key === "enter" || key === "escape") event.target.blur();
    return;
  }
  if (event.ctrlKey || event.metaKey || event.altKey || current() === undefined) return;
  if (key === "j" || key === "arrowdown") go(view.position + 1);
  else if (key === "k" || key === "arrowup") go(view.position - 1);
  else if (key === "c") byId("comment").focus();
  else if (Object.hasOwn(GRADES, key) && !event.repeat) grade(GRADES[key]);
  else return;
  event.preventDefault();
});
loadGrades();
refilter();
