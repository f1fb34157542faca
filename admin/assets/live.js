// Keeps a page up to date, and adds a shortcut and a pointer for charts. Every page also works without it.
import { Idiomorph } from "./idiomorph-0.8.0.esm.js";

const interval = 2000;
const toggle = document.getElementById("live");
const stale = document.getElementById("stale");
let paused = false;
let pointer = null;

// A notice is about the action that led here, so a reload or a copied link should not repeat it.
const address = new URL(location.pathname + location.search, location.origin);
if (address.searchParams.has("done")) {
  for (const name of ["done", "n", "see"]) address.searchParams.delete(name);
  history.replaceState(null, "", address.search || address.pathname);
}

// update makes the live regions like those of a fresh copy of the page. Whatever may move, such as a row, has an id by
// which it is recognised. Moving an element ends a selection in it, so that is made again, and the text at its two ends
// stays as it is until the selection ends.
function update(fresh) {
  const selection = getSelection();
  const { anchorNode, anchorOffset, focusNode, focusOffset } = selection;
  const ends = selection.isCollapsed ? [] : [anchorNode, focusNode];
  const beforeNodeMorphed = (node) => !(node.nodeType === Node.TEXT_NODE && ends.includes(node));
  for (const region of document.querySelectorAll("[data-live]")) {
    Idiomorph.morph(region, fresh.getElementById(region.id), { callbacks: { beforeNodeMorphed } });
  }
  const untouched = selection.anchorNode === anchorNode && selection.focusNode === focusNode;
  if (ends.length === 0 || untouched) return;
  const holds = (node, offset) => node.isConnected && offset <= (node.length ?? node.childNodes.length);
  if (holds(anchorNode, anchorOffset) && holds(focusNode, focusOffset)) {
    selection.setBaseAndExtent(anchorNode, anchorOffset, focusNode, focusOffset);
  } else {
    selection.removeAllRanges();
  }
}

async function refresh() {
  const response = await fetch(address, { signal: AbortSignal.timeout(35000) });
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok) throw new Error(fresh.getElementById("error")?.textContent ?? `status ${response.status}`);
  update(fresh);
  if (pointer) point(pointer);
}

function showState() {
  [toggle.textContent, toggle.className] = paused ? ["Paused", "plain"] : stale.hidden ? ["Live", "good"] : ["Stale", "bad"];
}

async function keepFresh() {
  if (!paused && !document.hidden) {
    try {
      await refresh();
      stale.hidden = true;
    } catch (error) {
      stale.textContent = `This page is out of date: ${error.message}`;
      stale.hidden = false;
    }
    showState();
  }
  setTimeout(keepFresh, interval);
}

// point makes a chart's legend show the sample nearest to x, or without x the latest.
function point({ plot, x }) {
  const box = plot.getBoundingClientRect();
  const at = x === undefined ? Infinity : ((x - box.left) / box.width) * plot.viewBox.baseVal.width;
  const legend = plot.closest("figure")?.querySelectorAll(".legend b");
  if (!legend) return;
  plot.querySelectorAll("polyline").forEach((line, n) => {
    const xs = Array.from(line.points, (p) => p.x);
    const i = xs.reduce((best, next, j) => (Math.abs(next - at) <= Math.abs(xs[best] - at) ? j : best), 0);
    legend[n].textContent = line.dataset.values.split(" ")[i];
    plot.querySelector(".cursor").setAttribute("d", x === undefined ? "" : `M${xs[i]} 0V1000`);
  });
}

addEventListener("pointermove", (event) => {
  const plot = event.target.closest?.(".plot svg");
  if (pointer && pointer.plot !== plot) point({ plot: pointer.plot });
  pointer = plot ? { plot, x: event.clientX } : null;
  if (pointer) point(pointer);
});

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.closest("input, textarea, select")) return;
  event.preventDefault();
  const search = document.getElementById("search");
  search.focus();
  search.select();
});

if (toggle) {
  toggle.hidden = false;
  toggle.addEventListener("click", () => {
    paused = !paused;
    showState();
  });
  showState();
  setTimeout(keepFresh, interval);
}
