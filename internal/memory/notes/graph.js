"use strict";
// Text from notes reaches the page only through textContent and fillText.
const notes = JSON.parse(document.getElementById("notes").textContent);
const canvas = document.querySelector("canvas"), pen = canvas.getContext("2d");
const search = document.querySelector("input"), panel = document.getElementById("panel");

const folderOf = note => note.path.includes("/") ? note.path.split("/")[0] : "top level";
const folders = [...new Set(notes.map(folderOf))];
const colourOf = folder => `hsl(${(215 + 137.5 * folders.indexOf(folder)) % 360} 58% 54%)`;
const edges = notes.flatMap(note => (note.links ?? []).map(i => [note, notes[i]]));
notes.forEach((note, i) => {
  const distance = 22 * Math.sqrt(i + 0.5), angle = i * 2.39996; // a golden-angle spiral: evenly spread, and deterministic
  Object.assign(note, { x: distance * Math.cos(angle), y: distance * Math.sin(angle), dx: 0, dy: 0, out: [], in: [] });
  note.colour = colourOf(folderOf(note));
});
for (const [from, to] of edges) from.out.push(to), to.in.push(from);
const degree = note => note.in.length + note.out.length;
const radius = note => 3 + Math.sqrt(degree(note));
const byDegree = [...notes].sort((a, b) => degree(b) - degree(a));

let heat = 1, selected = null, lit = null, frame = 0;
const view = { x: 0, y: 0, zoom: 1, byHand: false };

// Linked notes attract and close ones repel. Only nearby cells are compared, so a step is linear.
function settle() {
  const reach = 90, cells = new Map(), cellOf = (n, i, j) => (Math.floor(n.x / reach) + i) * 65536 + Math.floor(n.y / reach) + j;
  const nudge = (a, b, force) => {
    const x = (b.x - a.x) * force * heat, y = (b.y - a.y) * force * heat;
    a.dx += x, a.dy += y;
  };
  for (const note of notes) {
    const cell = cellOf(note, 0, 0);
    cells.has(cell) ? cells.get(cell).push(note) : cells.set(cell, [note]);
  }
  for (const a of notes) {
    for (let i = -1; i < 2; i++) for (let j = -1; j < 2; j++) for (const b of cells.get(cellOf(a, i, j)) ?? []) {
      const square = (a.x - b.x) ** 2 + (a.y - b.y) ** 2;
      if (square < reach * reach) nudge(a, b, -160 / Math.max(square, 30));
    }
    nudge(a, { x: 0, y: 0 }, 0.1 / Math.sqrt(notes.length + 20));
  }
  for (const [a, b] of edges) {
    const length = Math.hypot(a.x - b.x, a.y - b.y) + 1, pull = 0.25 * Math.min(length - 50, 200) / length;
    nudge(a, b, pull / degree(a)), nudge(b, a, pull / degree(b));
  }
  for (const note of notes) note.x += note.dx *= 0.6, note.y += note.dy *= 0.6;
  heat *= 0.98;
}

function fit(width, height) {
  const span = axis => notes.reduce(([low, high], n) => [Math.min(low, n[axis]), Math.max(high, n[axis])], [0, 0]);
  const [left, right] = span("x"), [top, bottom] = span("y");
  view.zoom = Math.min(1.6, width / (right - left + 160), height / (bottom - top + 120));
  view.x = width / 2 - view.zoom * (left + right) / 2, view.y = height / 2 - view.zoom * (top + bottom) / 2;
}

const onScreen = note => [view.x + note.x * view.zoom, view.y + note.y * view.zoom];

function draw() {
  frame = 0;
  for (let steps = 0, until = performance.now() + 40; heat > 0.01 && steps < 300 && performance.now() < until; steps++) settle();
  const { clientWidth: width, clientHeight: height } = canvas, style = getComputedStyle(document.body);
  if (!view.byHand) fit(width, height);
  canvas.width = width * devicePixelRatio, canvas.height = height * devicePixelRatio;
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.strokeStyle = style.color;
  for (const strong of [false, true]) {
    pen.globalAlpha = strong ? 0.55 : lit ? 0.05 : 0.14;
    pen.beginPath();
    for (const [a, b] of edges) {
      if ((a === selected || b === selected) === strong) pen.moveTo(...onScreen(a)), pen.lineTo(...onScreen(b));
    }
    pen.stroke();
  }
  for (const note of notes) {
    pen.globalAlpha = !lit || lit.has(note) ? 1 : 0.2, pen.fillStyle = note.colour;
    pen.beginPath();
    pen.arc(...onScreen(note), Math.max(1.2, radius(note) * Math.min(view.zoom, 1.5)), 0, 2 * Math.PI);
    pen.fill();
    if (note === selected) pen.stroke();
  }
  label(width, height, style);
  if (heat > 0.01) redraw();
}

// Label the most linked notes first, wherever there is room.
function label(width, height, style) {
  Object.assign(pen, { globalAlpha: 1, font: "12px system-ui, sans-serif", textAlign: "center", lineWidth: 3, lineJoin: "round" });
  pen.fillStyle = style.color, pen.strokeStyle = style.backgroundColor;
  const taken = [];
  for (const note of selected ? [selected, ...byDegree] : byDegree) {
    let [x, y] = onScreen(note);
    if (taken.length > 120 || lit && !lit.has(note) || x < 0 || y < 0 || x > width || y > height) continue;
    const name = note.id.slice(0, 40), half = pen.measureText(name).width / 2 + 3;
    y += radius(note) * Math.min(view.zoom, 1.5) + 12;
    if (taken.some(t => Math.abs(t.x - x) < t.half + half && Math.abs(t.y - y) < 15)) continue;
    taken.push({ x, y, half });
    pen.strokeText(name, x, y), pen.fillText(name, x, y);
  }
}

function redraw() { frame ||= requestAnimationFrame(draw); }

const element = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
const anchor = note => Object.assign(element("a", note.id), { href: "#" + encodeURIComponent(note.path), title: note.path });
const list = (title, some) => some.length ? [element("h2", title), ...some.slice(0, 200).map(anchor)] : [];

function show() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  selected = words.length ? null : notes.find(note => "#" + encodeURIComponent(note.path) === location.hash);
  if (selected) {
    lit = new Set([selected, ...selected.in, ...selected.out]);
    panel.replaceChildren(element("h1", selected.id), element("p", [selected.path, ...selected.aliases ?? []].join(" · ")),
      ...list("Links to", selected.out), ...list("Linked from", selected.in), element("pre", selected.text));
  } else if (words.length) {
    const found = byDegree.filter(note => {
      note.haystack ??= [note.id, note.path, ...note.aliases ?? [], note.text].join("\n").toLowerCase();
      return words.every(word => note.haystack.includes(word));
    });
    lit = new Set(found);
    panel.replaceChildren(element("h1", `${found.length} of ${notes.length} notes`), ...list("Found", found));
  } else {
    lit = null;
    panel.replaceChildren(element("h1", `${notes.length} notes, ${edges.length} links`),
      element("p", "Click a note to read it. Drag to move, scroll to zoom."), ...list("Most linked", byDegree.slice(0, 30)));
  }
  redraw();
}

let dragged = 0;
canvas.onpointerdown = event => (dragged = 0, canvas.setPointerCapture(event.pointerId));
canvas.onpointermove = ({ buttons, movementX, movementY }) => {
  if (!buttons) return;
  dragged += Math.hypot(movementX, movementY);
  view.x += movementX, view.y += movementY, view.byHand = true;
  redraw();
};
canvas.onclick = ({ offsetX, offsetY }) => {
  if (dragged > 4) return;
  const distance = note => { const [x, y] = onScreen(note); return Math.hypot(x - offsetX, y - offsetY); };
  const nearest = notes.reduce((a, b) => distance(b) < distance(a) ? b : a, notes[0]);
  location.hash = nearest && distance(nearest) < radius(nearest) + 10 ? encodeURIComponent(nearest.path) : "";
};
canvas.onwheel = event => {
  event.preventDefault();
  const factor = Math.exp(-event.deltaY / 500);
  view.x += (event.offsetX - view.x) * (1 - factor), view.y += (event.offsetY - view.y) * (1 - factor);
  view.zoom *= factor, view.byHand = true;
  redraw();
};
search.oninput = () => (history.replaceState(null, "", "#"), show());
onhashchange = () => (search.value = "", show());
onresize = redraw;

for (const folder of folders.slice(0, 16)) {
  const item = element("span", folder), dot = element("i", "");
  dot.style.background = colourOf(folder);
  item.prepend(dot);
  document.getElementById("legend").append(item);
}
show();
