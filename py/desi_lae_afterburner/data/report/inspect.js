// The viewer and the controls.

let commentShown = "";

function headingOf(index) {
  if (index === undefined) return view.shown.length ? "The end of the list. Press k to go back." : "No candidate passes the filters.";
  const z = columns.Z[index] === null ? "" : `${LYA_GRADES.includes(columns.CLASS[index]) ? " at" : ", if Lyα at"} z = ${cellText("Z", index)}`;
  return `${columns.TARGETID[index]}: ${columns.CLASS[index]}${z}`;
}

function factsOf(index) {
  const cell = (name) => cellText(name, index);
  const [wave, ra, dec] = ["LINE_WAVE", "TARGET_RA", "TARGET_DEC"].map((name) => columns[name][index]);
  const repeats = rowsOf.get(columns.TARGETID[index]).length;
  return [
    wave === null ? "No line" : `${cell("LINE_WAVE")} Å`,
    wave !== null && wave >= layout.oii && `if [OII], z = ${(wave / layout.oii - 1).toFixed(4)}`,
    columns.VERDICT[index],
    cell("Z_RR") && `Redrock: ${cell("SPECTYPE_RR")} at z = ${cell("Z_RR")}`,
    ra !== null && dec !== null && `RA ${ra.toFixed(5)}°, Dec ${dec.toFixed(5)}°`,
    cell("COADD") + (cell("FIBER") && `, fiber ${cell("FIBER")}`) + (repeats > 1 ? ` (one of ${repeats} coadds)` : ""),
  ].filter(Boolean).join(" · ");
}

function notesOf(index) {
  const said = (entry) => [gradeText(index, entry), entry.comment && `“${entry.comment}”`, entry.time.slice(0, 10)];
  return [
    ...warningsOf(index).map(({ name, meaning }) => element("span", `${name}: ${meaning}. `, { className: "warning" })),
    ...othersOf(index).map((entry) => element("span", `${entry.inspector || "Unnamed"}: ${said(entry).filter(Boolean).join(", ")}. `)),
  ];
}

// All that a change of grades, here or in another tab, can alter.
function drawGrades() {
  const index = current();
  const { grade, comment } = mine(index);
  if (byId("comment").value !== comment) byId("comment").value = comment;
  commentShown = comment;
  if (document.activeElement !== byId("inspector")) byId("inspector").value = people.me;
  for (const button of byId("grades").children) button.setAttribute("aria-pressed", grade !== "" && button.value === grade);
  for (const control of [...byId("grades").children, byId("comment")]) control.disabled = index === undefined;
  byId("undo").disabled = !undoable.length;
  byId("notes").replaceChildren(...(index === undefined ? [] : notesOf(index)));
  drawList();
}

function go(position) {
  view.position = Math.max(Math.min(position, view.shown.length), 0);
  const index = current();
  byId("heading").textContent = headingOf(index);
  byId("facts").textContent = index === undefined ? "" : factsOf(index);
  drawGrades();
  revealCurrent();
  showSpectrum();
  remember();
}

const step = (by) => go(Math.min(view.position + by, view.shown.length - 1));

function grade(name) {
  const index = current();
  if (index === undefined || isMissing(index)) return;
  if (LYA_GRADES.includes(name) && columns.Z[index] === null) return notify(`There is no line here to grade as ${name}.`);
  change(index, { grade: name, z: columns.Z[index] });
  go(view.position + (name ? 1 : 0));
}

function takeBack() {
  const index = undo();
  if (index === undefined) return;
  if (!view.shown.includes(index)) view.shown.splice(view.position, 0, index);
  go(view.shown.indexOf(index));
}

// If another tab has changed the comment since it was shown here, both texts are kept.
function comment(text) {
  reread(current());
  const theirs = mine(current()).comment;
  change(current(), { comment: theirs === commentShown || !theirs ? text : `${theirs} | ${text}` });
  drawGrades();
}

function onKey(event) {
  const key = event.key.toLowerCase();
  if (event.target.matches("input, select")) {
    if (key === "enter" || key === "escape") event.target.blur();
    return;
  }
  if (event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z")) return;
  if (key === "j" || key === "arrowdown") step(1);
  else if (key === "k" || key === "arrowup") step(-1);
  else if (key === "c") byId("comment").focus();
  else if (event.repeat) return;
  else if (key === "z") takeBack();
  else if (Object.hasOwn(GRADES, key)) grade(GRADES[key]);
  else return;
  event.preventDefault();
}

// A button gives up the focus, or Space would press it again; a double click counts once.
function onPress(button, action) {
  button.onclick = (event) => {
    button.blur();
    if (event.detail < 2 || !button.closest("#grades")) action();
  };
  return button;
}

// A menu keeps the focus while it is typed in, or the next letter would be a grade.
function wireFilter(control) {
  let typed = false;
  control.onkeydown = () => (typed = true);
  control.onpointerdown = () => (typed = false);
  control.oninput = () => {
    select();
    go(0);
    if (control.matches("select") && !typed) control.blur();
  };
}

function buildControls() {
  const present = (list) => list.filter(({ bit }) => columns.LAE_WARN.some((bits) => bits & bit));
  byId("class").append(...[...new Set(["LAE", "AGN", ...columns.CLASS])].map((name) => new Option(name)));
  byId("warning").append(...present(DATA.warnings).map(({ name }) => new Option(name)));
  byId("alarm").append(...DATA.alarms.map(({ name }, n) => new Option(name, n + 1)));
  byId("alarm").parentElement.hidden = !DATA.alarms.length;
  byId("zooms").append(...Array.from({ length: layout.zoomsShown }, () => element("canvas", "")));
  byId("grades").append(...Object.entries(GRADES).map(([key, name]) =>
    onPress(element("button", `${name || "Clear"} (${key})`, { value: name }), () => grade(name))));
  Object.keys(FILTERS).map(byId).forEach(wireFilter);
}

function wireControls() {
  const actions = {
    undo: takeBack,
    export: exportGrades,
    import: () => byId("files").click(),
    dismiss: () => notify(""),
    previous: () => go(firstOnPage() - PAGE_ROWS),
    next: () => step(firstOnPage() + PAGE_ROWS - view.position),
  };
  for (const [id, action] of Object.entries(actions)) onPress(byId(id), action);
  byId("headings").onclick = ({ target }) => sortBy(LISTED[target.cellIndex]);
  byId("rows").onclick = ({ target }) => target.matches("td") && go(firstOnPage() + target.parentElement.sectionRowIndex);
  byId("comment").oninput = (event) => comment(event.target.value);
  byId("inspector").onchange = (event) => {
    setInspector(event.target.value.trim());
    drawGrades();
  };
  byId("files").onchange = async (event) => {
    await importFiles([...event.target.files]);
    event.target.value = "";
    const index = current();
    select();
    go(view.shown.indexOf(index));
  };
}

function start() {
  loadGrades();
  go(recall());
}

buildControls();
wireControls();
start();
addEventListener("pageshow", start); // By now the browser has put its own memories in the controls.
addEventListener("hashchange", start);
addEventListener("resize", showSpectrum);
addEventListener("keydown", onKey);
addEventListener("keyup", remember);
addEventListener("storage", () => {
  loadGrades();
  drawGrades();
});
