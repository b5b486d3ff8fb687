// One panel of a spectrum, on a canvas.

const LABEL_HEIGHT = 12;

// The roundest values between low and high that are at least (high - low) / most apart.
function ticks(low, high, most) {
  const decade = 10 ** Math.floor(Math.log10((high - low) / most));
  const step = decade * [1, 2, 2.5, 5, 10].find((factor) => (high - low) / (decade * factor) <= most);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, n) => +((first + n) * step).toPrecision(8));
}

// Scale to the signal, not to the noise spikes at the ends of the arms.
function fluxRange({ flux, error }) {
  const errors = error.filter(Number.isFinite).sort((a, b) => a - b);
  if (!errors.length) return null;
  const noise = errors[errors.length >> 1];
  const signal = flux.filter((level, n) => Math.abs(level) > 3 * error[n]);
  return [1.1 * Math.min(-2.5 * noise, ...signal), 1.25 * Math.max(4 * noise, ...signal, 1e-6)];
}

// A panel has a title, layers whose values lie at start + n * step, and marks: [wavelength, label].
function plot(canvas, { title, layers, start, step, marks }) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11px sans-serif";
  const [left, top, right, bottom] = [34, title ? 16 : 3, width - 4, height - 16];
  pen.fillText(title, left, 11);
  pen.strokeStyle = "#bbb";
  pen.strokeRect(left, top, right - left, bottom - top);
  const [low, high] = fluxRange(layers) ?? [];
  if (low === undefined) return pen.fillText("No data", left + 8, top + 20);

  const end = start + step * (layers.flux.length - 1);
  const x = (wave) => left + ((wave - start) / (end - start)) * (right - left);
  const y = (flux) => bottom - ((flux - low) / (high - low)) * (bottom - top);
  Object.assign(pen, { fillStyle: "#555", textAlign: "center" });
  for (const wave of ticks(start, end, Math.max((right - left) / (title ? 36 : 60), 3.1))) {
    pen.fillRect(x(wave), bottom, 1, 3);
    pen.fillText(wave, Math.min(x(wave), width - 15), bottom + 14);
  }
  pen.textAlign = "right";
  for (const flux of ticks(low, high, Math.max((bottom - top) / 22, 3))) pen.fillText(flux, left - 3, Math.max(y(flux) + 4, 9));

  pen.beginPath();
  pen.rect(left, top, right - left, bottom - top);
  pen.clip();
  pen.fillStyle = "#cfe0f5";
  for (const [wave] of marks) pen.fillRect(x(wave) - 1, top, 2, bottom - top);
  pen.fillRect(left, y(0), right - left, 1);
  for (const [name, values] of Object.entries(layers)) {
    pen.strokeStyle = getComputedStyle(document.body).getPropertyValue(`--${name}`);
    pen.lineWidth = name === "fit" ? 1.6 : 1;
    pen.beginPath();
    values.forEach((flux, n) => pen[Number.isNaN(values[n - 1] ?? NaN) ? "moveTo" : "lineTo"](x(start + step * n), y(flux)));
    pen.stroke();
  }
  drawLabels(pen, marks.map(([wave, label]) => [x(wave), label]), top, right);
}

// Each label goes on the highest level where it covers no other.
function drawLabels(pen, marks, top, right) {
  const ends = [];
  Object.assign(pen, { fillStyle: "#1f4e86", textAlign: "left" });
  for (const [at, label] of marks.filter((mark) => mark[1]).sort((a, b) => a[0] - b[0])) {
    const width = pen.measureText(label).width;
    const from = at + 3 + width > right ? at - 3 - width : at + 3;
    const free = ends.findIndex((end) => end < from);
    const level = free < 0 ? ends.length : free;
    ends[level] = from + width + 3;
    pen.fillText(label, from, top + LABEL_HEIGHT * (level + 1) - 1);
  }
}
