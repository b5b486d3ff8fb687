// Grades in the browser's storage. A grade belongs to one spectrum and one inspector, and is one
// stored item, so that two open tabs cannot undo each other's work.

const LYA_GRADES = ["LAE", "AGN", "QSO"];
const GRADE_ITEM = "desi-lae:grade:";
const NAME_ITEM = "desi-lae:inspector";
const FIRST_NAME_ITEM = "desi-lae:first-inspector";
// Version 0.1 stored {grade, comment, z} under a hash of the production's path and the TARGETID.
const FORMAT_1_ITEM = /^desi-lae-([0-9a-f]{12})-(-?\d+)$/;
const SAME_LINE = 1000 / 299792; // In dz / (1 + z).
const NO_GRADE = { grade: "", comment: "", z: null, time: "" };

const grades = new Map(); // For each spectrum, each inspector's entry.
const unstored = new Map(); // What the browser refused to keep.
const people = { me: "", first: "" };
const undoable = [];

function storedItems() {
  try {
    return new Map([...Object.entries(localStorage), ...unstored]);
  } catch {
    return unstored;
  }
}

function store(key, text) {
  try {
    localStorage.setItem(key, text);
    unstored.delete(key);
  } catch {
    unstored.set(key, text);
    notify("This browser will not store grades: export them before you leave the page.");
  }
}

function loadGrades() {
  const items = storedItems();
  Object.assign(people, { me: items.get(NAME_ITEM) ?? "", first: items.get(FIRST_NAME_ITEM) ?? "" });
  grades.clear();
  format1Entries(items).forEach(hold);
  for (const [key, text] of items) if (key.startsWith(GRADE_ITEM)) hold(JSON.parse(text));
}

// Grades made before any name was given are those of the first person to give one.
const ownerOf = (inspector) => inspector || people.first;
const personOf = (inspector) => ownerOf(inspector).normalize().toLowerCase();

function setInspector(name) {
  if (!people.first) store(FIRST_NAME_ITEM, name);
  store(NAME_ITEM, name);
  undoable.length = 0;
  loadGrades();
}

function hold(entry) {
  const [inspector, person] = [ownerOf(entry.inspector), personOf(entry.inspector)];
  if (!grades.has(entry.spectrum)) grades.set(entry.spectrum, new Map());
  const entries = grades.get(entry.spectrum);
  if (entry.time >= (entries.get(person)?.time ?? "")) entries.set(person, { ...entry, inspector });
}

function placeOf(index) {
  const coadd = columns.COADD[index];
  return { spectrum: columns.SPECTRUM[index], targetid: columns.TARGETID[index], coadd, source: DATA.coadds[coadd] };
}

// A format-1 set is of this production if most of its redshifts are those of the same targets here.
function format1Entries(items) {
  const sets = new Map();
  for (const [key, text] of items) {
    const [, set, targetid] = FORMAT_1_ITEM.exec(key) ?? [];
    if (!set) continue;
    const entry = { ...NO_GRADE, ...JSON.parse(text), inspector: "" };
    const index = nearestRow(rowsOf.get(targetid) ?? [], entry.z);
    const place = index === undefined ? { spectrum: key, targetid, coadd: "", source: null } : placeOf(index);
    if (!sets.has(set)) sets.set(set, { entries: [], support: 0 });
    sets.get(set).entries.push({ ...entry, ...place });
    if (index !== undefined) sets.get(set).support += sameLine(index, entry.z) ? 1 : -1;
  }
  return [...sets.values()].flatMap(({ entries, support }) => (support > 0 ? entries : []));
}

const sameLine = (index, z) => Math.abs(columns.Z[index] - z) < SAME_LINE * (1 + z);
const nearestRow = (rows, z) => [...rows].sort((a, b) => Math.abs(columns.Z[a] - z) - Math.abs(columns.Z[b] - z))[0];
const entriesOf = (index) => [...(grades.get(columns.SPECTRUM[index])?.values() ?? [])];
const entryOf = (index, inspector) => grades.get(columns.SPECTRUM[index])?.get(personOf(inspector));
const mine = (index) => entryOf(index, people.me) ?? NO_GRADE;
const othersOf = (index) => entriesOf(index).filter((entry) => entry !== mine(index) && (entry.grade || entry.comment));

// INTERLOPER and NONE agree that there is no Lyα, and UNSURE disputes nothing.
function disputed(index) {
  const verdicts = entriesOf(index).map(({ grade }) => (grade === "INTERLOPER" ? "NONE" : grade));
  return new Set(verdicts.filter((grade) => grade && grade !== "UNSURE")).size > 1;
}

function save(index, entry) {
  const placed = { ...entry, ...placeOf(index), inspector: ownerOf(entry.inspector) };
  store(`${GRADE_ITEM}${placed.spectrum}:${personOf(placed.inspector)}`, JSON.stringify(placed));
  hold(placed);
}

// A correction must be later than what it corrects, even if that came from a fast clock.
function write(index, fields) {
  const time = new Date(Math.max(Date.now(), Date.parse(mine(index).time) + 1 || 0)).toISOString();
  save(index, { ...mine(index), ...fields, time, inspector: people.me });
}

// Another tab's event may not have come yet.
function reread(index) {
  try {
    const text = localStorage.getItem(`${GRADE_ITEM}${columns.SPECTRUM[index]}:${personOf(people.me)}`);
    if (text) hold(JSON.parse(text));
  } catch {
    // Without storage there is no other tab to hear from.
  }
}

function change(index, fields) {
  reread(index);
  const last = undoable.at(-1);
  const before = Object.fromEntries(Object.keys(fields).map((name) => [name, mine(index)[name]]));
  const stillTyping = last?.index === index && "comment" in fields && "comment" in last.before;
  if (!stillTyping) undoable.push({ index, before });
  write(index, fields);
}

// Returns the row whose last change was taken back.
function undo() {
  const { index, before } = undoable.pop() ?? {};
  if (before) {
    reread(index);
    write(index, before);
  }
  return index;
}

// The entries of the listed spectra, and of targets in the same coadds that are no longer listed.
function exportable() {
  const unlisted = ({ targetid, coadd, source }) =>
    source === null || (DATA.coadds[coadd] === source && !rowsOf.get(targetid)?.some((i) => columns.COADD[i] === coadd));
  return [...grades.values()].flatMap((entries) => [...entries.values()])
    .filter((entry) => rowOfSpectrum.has(entry.spectrum) || unlisted(entry))
    .sort((a, b) => Number(BigInt(a.targetid) - BigInt(b.targetid)));
}
