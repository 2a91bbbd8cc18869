"use strict";

function createButton(text, onClick) {
  const element = document.createElement("button");
  element.textContent = text;
  element.addEventListener("click", onClick);
  return element;
}

// Tooltips. The native <title> fallback is delayed and does not work on touch screens.
const tooltip = document.getElementById("tip");
const MAX_TOOLTIPS = 5;
for (const title of document.querySelectorAll(".tips title")) {
  title.parentNode.dataset.tip = title.textContent;
  title.remove();
}

function showTooltip({ clientX, clientY }) {
  const hotspots = document.elementsFromPoint(clientX, clientY).filter((hotspot) => hotspot.dataset.tip);
  const texts = hotspots.reverse().map((hotspot) => hotspot.dataset.tip);
  tooltip.hidden = texts.length === 0;
  if (tooltip.hidden) return;
  const overflowNote = texts.length > MAX_TOOLTIPS ? [`and ${texts.length - MAX_TOOLTIPS} more`] : [];
  tooltip.textContent = texts.slice(0, MAX_TOOLTIPS).concat(overflowNote).join("\n\n");
  // Measure at the left edge, where the text wraps least.
  tooltip.style.left = "0";
  const left = Math.min(clientX + 14, document.documentElement.clientWidth - tooltip.offsetWidth - 8);
  const fitsBelow = clientY + 18 + tooltip.offsetHeight < innerHeight;
  const top = fitsBelow ? clientY + 18 : clientY - 12 - tooltip.offsetHeight;
  tooltip.style.left = `${Math.max(left, 4)}px`;
  tooltip.style.top = `${Math.max(top, 4)}px`;
}
addEventListener("pointermove", showTooltip);
addEventListener("pointerdown", showTooltip);
addEventListener("scroll", () => (tooltip.hidden = true));

// SVG download. Themes are applied by CSS, so the inline SVG matches the chart file.
for (const figure of document.querySelectorAll("figure")) {
  const saveSvg = () => {
    const svg = new XMLSerializer().serializeToString(figure.querySelector(".wide > svg"));
    const link = document.createElement("a");
    link.href = `data:image/svg+xml;charset=utf-8,${encodeURIComponent(svg)}`;
    link.download = `${figure.dataset.name}.svg`;
    link.click();
  };
  figure.append(createButton("Save as SVG", saveSvg));
}

// Table sorting. A numeric cell's sort key is its first number, scaled by its unit.
const UNIT_SCALES = { kB: 1e3, MB: 1e6, GB: 1e9, "µs": 1e3, ms: 1e6, s: 1e9 };
const collator = new Intl.Collator("en", { numeric: true });

function parseNumber(text) {
  const match = text.replaceAll(",", "").match(/(-?[\d.]+(?:e-?\d+)?) ?([a-zµ]*)/i);
  return match ? Number(match[1]) * (UNIT_SCALES[match[2]] ?? 1) : NaN;
}

function sortByColumn(heading) {
  const body = heading.closest("table").tBodies[0];
  const isNumeric = heading.classList.contains("number");
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const entries = Array.from(body.rows, (row) => {
    const text = row.cells[heading.cellIndex].textContent.trim();
    const key = isNumeric ? parseNumber(text) : text;
    return { row, key, isEmpty: text === "" || Number.isNaN(key) };
  });
  entries.sort((a, b) => {
    if (a.isEmpty || b.isEmpty) return a.isEmpty - b.isEmpty;
    return sign * (isNumeric ? a.key - b.key : collator.compare(a.key, b.key));
  });
  body.replaceChildren();
  for (const { row } of entries) body.append(row);
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
}
for (const heading of document.querySelectorAll(".sortable th")) {
  heading.replaceChildren(createButton(heading.textContent, () => sortByColumn(heading)));
}
