"use strict";
const report = JSON.parse(document.getElementById("data").textContent);
const COLOURS = { scan: "#9aa1ad", truth: "#18a06e", answer: "#ff7a1a" };
const shown = new Set(Object.keys(COLOURS));
const redraws = [];
const own = (table, key) => (table && Object.hasOwn(table, key) ? table[key] : undefined);
const number = (value) => String(Number(value.toPrecision(value >= 100 ? 4 : 3)));

// Text goes in through textContent alone, so that no name is ever read as markup.
function add(parent, tag, text = "", attributes = {}) {
  const svg = tag === "svg" || parent instanceof SVGElement;
  const element = svg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  element.textContent = text;
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return parent.appendChild(element);
}

function change(parent, name, value, earlier) {
  if (earlier === undefined || earlier === value) return;
  const better = value < earlier === report.lower_is_better.includes(name);
  const text = ` ${value > earlier ? "+" : ""}${number(value - earlier)}`;
  add(parent, "span", text, { class: name === "cases" ? "note" : better ? "good" : "bad" });
}

function plot(title) {
  const card = add(document.getElementById("plots"), "div", "", { class: "card" });
  add(card, "h3", title);
  return add(card, "svg", "", { viewBox: "0 0 340 190", role: "img", "aria-label": title });
}

// The share of `values` that is at most x, on a logarithmic or a linear axis.
function distribution(title, values, ticks, logarithmic) {
  if (!values.length) return;
  const svg = plot(title), scale = logarithmic ? Math.log : Number, low = ticks[0], high = ticks.at(-1);
  const x = (v) => 38 + (285 * (scale(Math.min(Math.max(v, low), high)) - scale(low))) / (scale(high) - scale(low));
  const y = (share) => 165 - 155 * share;
  for (const share of [0, 0.25, 0.5, 0.75, 1]) {
    add(svg, "path", "", { d: `M38 ${y(share)}H323`, stroke: "#e4e6eb" });
    add(svg, "text", `${100 * share}%`, { x: 33, y: y(share) + 4, "text-anchor": "end" });
  }
  for (const tick of ticks) add(svg, "text", tick, { x: x(tick), y: 182, "text-anchor": "middle" });
  const finite = values.filter(Number.isFinite).sort((a, b) => a - b);
  const steps = finite.map((value, i) => `H${x(value)}V${y((i + 1) / values.length)}`).join("");
  add(svg, "path", "", { d: `M38 165${steps}H323`, fill: "none", stroke: "#2860e8", "stroke-width": 2 });
}

function stageTimes() {
  const stages = Object.entries(report.stages), longest = Math.max(...stages.map(([, stage]) => stage.p95_ms));
  const svg = plot("A stage's ms: median, 95th percentile");
  stages.forEach(([name, stage], i) => {
    const y = 10 + 29 * i;
    add(svg, "text", name, { x: 0, y: y + 14 });
    add(svg, "rect", "", { x: 66, y, height: 20, width: (190 * stage.p95_ms) / longest, fill: "#c3d3f8" });
    add(svg, "rect", "", { x: 66, y, height: 20, width: (190 * stage.median_ms) / longest, fill: "#2860e8" });
    add(svg, "text", `${number(stage.median_ms)}, ${number(stage.p95_ms)}`, { x: 340, y: y + 14, "text-anchor": "end" });
  });
}

function viewer(card, view) {
  const canvas = add(card, "canvas", "", { width: 640, height: 480 }), pen = canvas.getContext("2d");
  // The first few are drawn at once: a print or a screenshot may not wait for the observer below.
  let yaw = 0.6, pitch = 0.45, zoom = 1, visible = redraws.length < 6;
  const layers = Object.entries(view).map(([name, text]) => {
    return [name, new Int16Array(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer)];
  });
  function draw() {
    if (!visible) return;
    const scale = (260 * zoom) / 32767, dots = [];
    const [cy, sy, cp, sp] = [Math.cos(yaw), Math.sin(yaw), Math.cos(pitch), Math.sin(pitch)];
    for (const [name, p] of layers.filter(([name]) => shown.has(name))) {
      for (let i = 0; i < p.length; i += 3) {
        const toward = cy * p[i] + sy * p[i + 1], right = cy * p[i + 1] - sy * p[i];
        dots.push([cp * toward + sp * p[i + 2], 320 + scale * right, 240 - scale * (cp * p[i + 2] - sp * toward), name]);
      }
    }
    pen.clearRect(0, 0, 640, 480);
    for (const [, u, v, name] of dots.sort((a, b) => a[0] - b[0])) {
      pen.fillStyle = COLOURS[name];
      pen.fillRect(u - 1, v - 1, 2.2, 2.2);
    }
  }
  canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
  canvas.onpointermove = (event) => {
    if (!event.buttons) return;
    yaw -= event.movementX / 120;
    pitch = Math.max(-1.57, Math.min(1.57, pitch + event.movementY / 120));
    draw();
  };
  canvas.onwheel = (event) => {
    if (!event.shiftKey) return;
    event.preventDefault();
    zoom *= Math.exp(-(event.deltaY || event.deltaX) / 600);
    draw();
  };
  new IntersectionObserver((entries) => ((visible = entries.at(-1).isIntersecting), draw())).observe(canvas);
  redraws.push(draw);
  draw();
}

function caseCard(each) {
  const card = add(document.getElementById("cases"), "section", "", { class: "card" });
  add(card, "h3", each.name);
  add(card, "p", each.error || each.state, { class: each.error ? "bad" : "note" });
  if (own(report.views, each.name)) viewer(card, report.views[each.name]);
  const line = add(card, "p", "", { class: "note" }), earlier = own(report.baseline?.cases, each.name);
  for (const name of ["false_frames", "PA", "placed", "found", "IoU", "mAP25", "jitter_mm", "median_seconds"]) {
    if (!(name in each.figures)) continue;
    add(line, "span", `${line.children.length ? " · " : ""}${name.replace("median_", "")} ${number(each.figures[name])}`);
    if (name !== "median_seconds") change(line, name, each.figures[name], earlier?.[name]);
  }
  const drops = Object.entries(each.drops).map(([cause, count]) => `${count} ${cause}`);
  if (drops.length) add(card, "p", `Frames dropped: ${drops.join(", ")}`, { class: "note" });
  if (!each.parts.length) return;
  const table = add(card, "table"), head = add(table, "tr");
  for (const title of ["Missing", "Answer", "Sure", "mm"]) add(head, "th", title);
  for (const part of each.parts) {
    const row = add(table, "tr", "", { class: part.placed ? "good" : "bad" });
    const cells = [part.truth ?? "none", part.answer ?? "none", part.sure ? "yes" : "no", part.mm === null ? "" : number(part.mm)];
    for (const cell of cells) add(row, "td", cell);
  }
}

for (const breach of report.breaches) add(document.getElementById("verdict"), "p", breach, { class: "bad" });
if (report.baseline) add(document.getElementById("verdict"), "p", "Signed numbers are changes from the earlier run.", { class: "note" });
for (const [name, value] of Object.entries(report.figures)) {
  const card = add(document.getElementById("figures"), "div", "", { class: "card" });
  add(card, "div", name, { class: "note" });
  add(card, "span", number(value), { class: "value" });
  change(card, name, value, report.baseline?.figures[name]);
}
const each = (name) => report.cases.map((one) => one.figures[name]).filter((value) => value !== undefined);
const errors = report.cases.flatMap((one) => one.parts.filter((part) => part.truth !== null).map((part) => part.mm ?? Infinity));
distribution("Missing parts within so many mm", errors, [0.1, 1, 10, 100, 1000], true);
distribution("Cases with at most this IoU", each("IoU"), [0, 25, 50, 75, 100], false);
distribution("Cases answered within so many seconds", each("median_seconds"), [0.01, 0.1, 1, 10, 100], true);
stageTimes();
for (const [name, colour] of Object.entries(COLOURS)) {
  const label = add(document.getElementById("layers"), "label", "", { style: `color: ${colour}` });
  add(label, "input", "", { type: "checkbox", checked: "" }).onchange = () => {
    if (!shown.delete(name)) shown.add(name);
    redraws.forEach((draw) => draw());
  };
  add(label, "span", name);
}
report.cases.forEach(caseCard);
