// Grades as CSV files, out and in.

const EXPORTED = ["TARGETID", "CLASS", "Z", "COMMENT", "INSPECTOR", "TIME", "COADD"];
const SPREADSHEET_DIGITS = 15;
const MOST_NAMED = 20;
// An apostrophe stops a spreadsheet from running a cell as a formula.
const FORMULA = /^(?='*(\s*[=+\-@]|[\t\r]))/;
const quoted = (text) => `"${text.replace(FORMULA, "'").replaceAll('"', '""')}"`;
const unescaped = (text) => (text.startsWith("'") && FORMULA.test(text) ? text.slice(1) : text);

function exportGrades() {
  loadGrades();
  const lines = exportable().map(({ targetid, grade, z, comment, inspector, time, coadd }) =>
    [targetid, grade, LYA_GRADES.includes(grade) ? z : "", quoted(comment), quoted(inspector), time, quoted(coadd)]);
  const text = [EXPORTED, ...lines, []].join("\r\n");
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: "lae-grades.csv" }).click();
  if (!people.me) notify("These grades bear no name. Give yours as Inspector, so that they can be told from a colleague's.");
}

// Each row of the file that is not blank, by heading. Spreadsheets may have changed the delimiter.
function parseCsv(text) {
  const header = /^(?=.*\bTARGETID\b)(?=.*\bCLASS\b).*?([,;\t])/im.exec(text);
  if (!header) throw new Error("it has no header line with TARGETID and CLASS");
  const cell = new RegExp(` *(?:"((?:[^"]|"")*)" *|(?!")([^${header[1]}\\r\\n]*))(${header[1]}|\\r\\n|\\n|\\r|$)`, "y");
  const rows = [[]];
  for (cell.lastIndex = header.index; cell.lastIndex < text.length; ) {
    const match = cell.exec(text);
    if (!match) throw new Error(`row ${rows.length - 1} has a quote that is not closed`);
    rows.at(-1).push(match[1]?.replaceAll('""', '"') ?? match[2].trim());
    if (match[3] !== header[1]) rows.push([]);
  }
  const headings = rows.shift().map((heading) => heading.toUpperCase());
  return rows.flatMap((cells, n) => {
    if (cells.slice(headings.length).some(Boolean)) throw new Error(`row ${n + 1} has more cells than headings`);
    const named = EXPORTED.map((name) => [name, unescaped(cells[headings.indexOf(name)] ?? "")]);
    return cells.some(Boolean) && !cells.includes("TARGETID") ? [{ ...Object.fromEntries(named), number: n + 1 }] : [];
  });
}

function parseEntry(row) {
  const refuse = (cause) => {
    throw new Error(`row ${row.number}: ${cause}`);
  };
  const grade = row.CLASS.trim().toUpperCase();
  const z = row.Z.trim() ? Number(row.Z.replace(",", ".")) : null;
  const inUtc = /^\d{4}-\d\d-\d\d[T ][\d:.]+(Z|[+-]\d\d:?\d\d)$/.test(row.TIME) && Date.parse(row.TIME);
  if (!/^-?\d+$/.test(row.TARGETID)) refuse(`TARGETID ${row.TARGETID} is not a whole number; a spreadsheet may have rounded it`);
  if (!Object.values(GRADES).includes(grade)) refuse(`unknown class ${grade}`);
  if (LYA_GRADES.includes(grade) && !(z > 0 && z < 10)) refuse(`class ${grade} needs a redshift, not "${row.Z}"`);
  if (row.TIME && !inUtc) refuse(`TIME ${row.TIME} is not of the form 2027-01-31T12:00:00Z`);
  const time = row.TIME && new Date(row.TIME).toISOString();
  return { targetid: row.TARGETID, coadd: row.COADD, grade, z, comment: row.COMMENT, inspector: row.INSPECTOR.trim(), time };
}

// A rounded TARGETID can be another target's, so its shape must give it away.
function refuseRounded(entries) {
  const long = entries.filter(({ targetid }) => targetid.length > SPREADSHEET_DIGITS);
  const grading = new Set(long.map(({ targetid, coadd, inspector }) => [targetid, coadd, inspector].join()));
  const several = new Set(long.map(({ targetid }) => targetid)).size > 1 || grading.size < long.length;
  if (several && long.every(({ targetid }) => !Number(targetid.slice(SPREADSHEET_DIGITS)))) {
    throw new Error(`TARGETID ${long[0].targetid} has been rounded by a spreadsheet`);
  }
}

function rowOf({ targetid, coadd, z }) {
  const rows = (rowsOf.get(targetid) ?? []).filter((index) => !coadd || columns.COADD[index] === coadd);
  return z === null ? rows.find((index) => columns.LAE_PRIMARY[index]) ?? rows[0] : nearestRow(rows, z);
}

function named(targetids) {
  const all = [...new Set(targetids)];
  return all.slice(0, MOST_NAMED).join(", ") + (all.length > MOST_NAMED ? ` and ${all.length - MOST_NAMED} more` : "");
}

// Of one inspector's grades of one spectrum, the latest stays. Returns what to tell the user.
function importGrades(name, text) {
  const entries = parseCsv(text).map(parseEntry);
  refuseRounded(entries);
  const unnamed = entries.every(({ inspector }) => inspector) ? "" : prompt(`Whose grades are in ${name}?`, people.me);
  if (unnamed === null) return `${name} was not imported.`;
  loadGrades();
  const [absent, ties] = [[], []];
  let taken = 0;
  for (const entry of entries) {
    const index = rowOf(entry);
    entry.inspector ||= unnamed.trim();
    const held = entryOf(index, entry.inspector);
    if (index === undefined) absent.push(entry.targetid);
    else if (!held || entry.time > held.time) {
      save(index, entry);
      taken += 1;
    } else if (entry.time === held.time && (entry.grade !== held.grade || entry.comment !== held.comment)) ties.push([index, entry]);
  }
  const tied = named(ties.map(([, entry]) => entry.targetid));
  if (tied && confirm(`${name} differs from the same inspector's grades here, and no time tells which is later: ${tied}. Take the file's?`)) {
    for (const [index, entry] of ties) save(index, entry);
    taken += ties.length;
  }
  const kept = entries.length - taken - absent.length;
  return [
    `${name}: ${taken} of ${entries.length} imported.`,
    kept ? `${kept} not newer than the same inspector's here.` : "",
    absent.length ? `Not in this report: ${named(absent)}.` : "",
  ].filter(Boolean).join(" ");
}

async function importFiles(files) {
  const messages = [];
  for (const file of files) {
    try {
      messages.push(importGrades(file.name, await file.text()));
    } catch (error) {
      messages.push(`${file.name} was not imported: ${error.message}.`);
    }
  }
  const quarrels = everyone.filter(disputed).map((index) => columns.TARGETID[index]);
  notify([...messages, quarrels.length ? `Disputed: ${named(quarrels)}.` : ""].join(" ").trim());
}
