// The spectra. Each file is named by its content, so a remade report cannot pass off another's.

const MOST_FILES = 40;
const LOADING = "loading", MISSING = "missing";
const files = new Map();
const fileOf = (index) => DATA.files[Math.floor(index / layout.perFile)];
const isMissing = (index) => files.get(fileOf(index)) === MISSING;

function request(index) {
  const name = fileOf(index);
  if (name === undefined || files.has(name)) return;
  files.set(name, LOADING);
  const onerror = () => {
    files.set(name, MISSING);
    showSpectrum();
  };
  document.head.append(element("script", "", { src: `data/spectra-${name}.js`, onerror, onload: (event) => event.target.remove() }));
}

function spectraLoaded(name, packed) {
  const text = atob(packed), bytes = new Uint8Array(text.length);
  for (let n = 0; n < text.length; n++) bytes[n] = text.charCodeAt(n);
  files.set(name, new DataView(bytes.buffer));
  if (files.size > MOST_FILES) files.delete(files.keys().next().value);
  showSpectrum();
}

function float16(bits) {
  const exponent = (bits >> 10) & 31, fraction = (bits & 1023) / 1024;
  if (exponent === 31) return NaN;
  return (bits >> 15 ? -1 : 1) * (exponent ? 2 ** (exponent - 15) * (1 + fraction) : 2 ** -14 * fraction);
}

// The overview and the zooms of a row, in the order in which report/views.py packs them.
function panelsOf(index, file) {
  let cursor = (index % layout.perFile) * layout.values;
  const take = (count) => Array.from({ length: count }, () => float16(file.getUint16(2 * cursor++, true)));
  const layers = (count) => ({ flux: take(count), error: take(count), model: take(count) });
  const { waveMin, step, binning, bins, zoomPix } = layout;
  const wave = columns.LINE_WAVE[index];
  const zooms = wave === null ? [] : columns.ZOOMS[index].map((n) => layout.zooms[n]);
  const whole = {
    title: "", layers: layers(bins), start: waveMin + (step * (binning - 1)) / 2, step: step * binning,
    marks: zooms.map(({ title, ratio }, n) => [wave * ratio, n ? title : "Lyα?"]),
  };
  const close = zooms.map(({ title, ratio, marks }) => ({
    title, layers: layers(zoomPix), step,
    start: waveMin + step * (Math.floor((wave * ratio - waveMin) / step + 0.5) - zoomPix / 2),
    marks: marks.map(([factor, label]) => [wave * factor, label]),
  }));
  if (close.length) Object.assign(close[0].layers, { fit: take(zoomPix) });
  return [whole, ...close];
}

function showSpectrum() {
  const index = current();
  const canvases = [byId("overview"), ...byId("zooms").children];
  canvases.forEach((canvas) => (canvas.width = 0)); // Never leave the last candidate's plots up.
  [index, view.shown[view.position + 1]].forEach(request);
  if (isMissing(index)) notify("This spectrum's file is gone. If the report has been remade, reload the page; your grades are kept.");
  const file = files.get(fileOf(index));
  const panels = file instanceof DataView ? panelsOf(index, file) : [];
  panels.forEach((panel, n) => plot(canvases[n], panel));
  for (const key of byId("key").querySelectorAll("[data-layer]")) {
    key.hidden = !panels.some(({ layers }) => layers[key.dataset.layer]?.some(Number.isFinite));
  }
}
