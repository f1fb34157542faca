// Keeps a page up to date, and adds a shortcut and a pointer for charts. Every page also works without it.
const interval = 2000;
const toggle = document.getElementById("live");
const stale = document.getElementById("stale");
let paused = false;
let pointer = null;

// A notice is about the action that led here, so a reload or a copied link should not repeat it.
const address = new URL(location.pathname + location.search, location.origin);
if (address.searchParams.has("done")) {
  address.searchParams.delete("done");
  address.searchParams.delete("n");
  history.replaceState(null, "", address.search || address.pathname);
}

// morph makes a node like its fresh copy in place, which keeps focus, selection and scrolling.
function morph(node, fresh) {
  if (node.nodeName !== fresh.nodeName) return node.replaceWith(fresh);
  if (node.isEqualNode(fresh)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    node.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames()) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  const children = [...node.childNodes];
  const freshChildren = [...fresh.childNodes];
  freshChildren.forEach((child, i) => (children[i] ? morph(children[i], child) : node.append(child)));
  children.slice(freshChildren.length).forEach((child) => child.remove());
}

async function refresh() {
  const response = await fetch(address, { signal: AbortSignal.timeout(35000) });
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok) throw new Error(fresh.getElementById("error")?.textContent ?? `status ${response.status}`);
  for (const region of document.querySelectorAll("[data-live]")) morph(region, fresh.getElementById(region.id));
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
