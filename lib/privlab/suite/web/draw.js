// Drawing, as text. Nothing here touches a document, so it runs outside a browser too.

// Okabe and Ito's palette, as in the figures.
const BLUE = "#0072b2", ORANGE = "#e69f00", GREEN = "#009e73", RED = "#d55e00", PINK = "#cc79a7";
const SKY = "#56b4e9", GREY = "#8a919a", INK = "#1d232b", MUTED = "#535c68", FAINT = "#d9dde2";

class Markup {
  constructor(text) { this.text = text; }
  toJSON() { return this.text; }
}

function escaped(value) {
  if (value instanceof Markup) return value.text;
  if (Array.isArray(value)) return value.map(escaped).join("");
  if (value === false || value === null || value === undefined) return "";
  return String(value).replace(/[&<>"']/g, (sign) => `&#${sign.charCodeAt(0)};`);
}

// In html`<p>${value}</p>` a value stays text, unless it too was made by `html`.
const html = (parts, ...values) =>
  new Markup(parts.map((part, i) => part.replace(/\s*\n\s*/g, " ") + escaped(values[i])).join(""));

const fixed = (value, digits = 2) => (value === null ? "–" : d3.format(`,.${digits}f`)(value).replace("-", "−"));
const percent = (value) => (value === null ? "–" : d3.format(".0%")(value));
const px = (value) => Math.round(value * 10) / 10;

// The attribute that makes a click on an element move these controls.
const sets = (settings) => html`data-set="${JSON.stringify(settings)}"`;

// Styles are attributes, so that a drawing looks the same in a file of its own.
const svg = (width, height, label, body, attributes = "") =>
  html`<svg xmlns="http://www.w3.org/2000/svg" width="${px(width)}" height="${px(height)}"
    viewBox="0 0 ${px(width)} ${px(height)}" role="img" aria-label="${label}" font-size="12"
    font-family="Helvetica, Arial, sans-serif" fill="${INK}" ${attributes}>
    <rect width="100%" height="100%" fill="#fff"/>${body}</svg>`;

const text = (x, y, words, { anchor = "start", colour = INK, bold = false, size = 12 } = {}) =>
  html`<text x="${px(x)}" y="${px(y)}" dy=".35em" text-anchor="${anchor}" fill="${colour}"
    font-size="${size}" ${bold && html`font-weight="bold"`}>${words}</text>`;

// Cells in the columns `numbers` are set right, on one line.
function table(header, rows, numbers = []) {
  const kind = (column) => numbers.includes(column) && html` class="number"`;
  const line = (row) => html`<tr>${row.map((cell, i) => html`<td${kind(i)}>${cell}</td>`)}</tr>`;
  return html`<div class="scrolls"><table>
    <thead><tr>${header.map((name, i) => html`<th${kind(i)}>${name}</th>`)}</tr></thead>
    <tbody>${rows.map(line)}</tbody></table></div>`;
}

const MARKS = {
  line: (colour) => html`<path d="M0,0h20" stroke="${colour}" stroke-width="3"/>`,
  dashes: (colour) => html`<path d="M0,0h20" stroke="${colour}" stroke-width="2" stroke-dasharray="4 3"/>`,
  dot: (colour) => html`<circle cx="13" r="4.5" fill="${colour}"/>`,
  ring: (colour) => html`<circle cx="13" r="6" fill="none" stroke="${colour}" stroke-width="2"/>`,
  square: (colour) => html`<rect x="8" y="-5" width="10" height="10" fill="${colour}"/>`,
};

// A key that wraps to `width`. Each entry is [mark, colour, words].
function key(entries, width, top) {
  let x = 0, y = top + 10;
  const body = entries.map(([mark, colour, words]) => {
    const length = 38 + 6.2 * words.length;
    if (x && x + length > width) [x, y] = [0, y + 18];
    x += length;
    return html`<g transform="translate(${px(x - length)},${px(y)})">${MARKS[mark](colour)}${text(25, 0, words)}</g>`;
  });
  return { body, bottom: entries.length ? y + 10 : top };
}

// Axes, with the marks that `draw(x, y)` makes from their scales.
function chart({ width, height = 220, title, xLabel, xDomain, yDomain, xTicks, format, keys = [], draw }) {
  const x = d3.scaleLinear().domain(xDomain).range([46, width - 18]);
  const y = d3.scaleLinear().domain(yDomain).nice(4).range([height - 40, 34]);
  const [left, right] = x.range(), [bottom] = y.range(), legend = key(keys, width, height);
  const label = (scale, value) => (format ?? scale.tickFormat(4))(value);
  return svg(width, legend.bottom, `${title}, against ${xLabel}`, html`
    ${text(0, 10, title, { bold: true })}
    ${y.ticks(4).map((tick) => html`<path d="M${left},${px(y(tick))}H${px(right)}" stroke="#eceef1"/>
      ${text(left - 8, y(tick), label(y, tick), { anchor: "end", colour: MUTED })}`)}
    ${(xTicks ?? x.ticks(4)).map((tick) => text(x(tick), bottom + 15, label(x, tick), { anchor: "middle", colour: MUTED }))}
    ${text((left + right) / 2, height - 8, xLabel, { anchor: "middle" })}${draw(x, y)}${legend.body}`);
}

const path = (points, colour, thickness = 2, opacity = 1) =>
  html`<polyline points="${points.map((point) => point.map(px)).join(" ")}" fill="none"
    stroke="${colour}" stroke-width="${thickness}" opacity="${opacity}"/>`;

const upright = (x, y) =>
  html`<path d="M${px(x)},${y.range()[0]}V${y.range()[1]}" stroke="${INK}" stroke-dasharray="4 3"/>`;

// Stacked bars. Each row is { name, parts: [[value, colour], …], note, faint }.
function bars({ width, title, rows, limit, keys = [] }) {
  const longest = (words) => 6.6 * d3.max(words, (each) => each.length) + 10;
  const [names, notes] = [longest(rows.map((row) => row.name)), longest(rows.map((row) => row.note))];
  // On a narrow screen the words go above their bar, which then has the whole width.
  const above = width - names - notes < 170, step = above ? 36 : 24;
  const x = d3.scaleLinear().domain([0, limit || 1]).range(above ? [0, width] : [names, width - notes]);
  const drawn = rows.map(({ name, parts, note, faint }, row) => {
    const y = 26 + step * row, top = y + (above ? 15 : 0), colour = faint ? MUTED : INK;
    let sum = 0;
    const boxes = parts.map(([value, shade]) => html`<rect x="${px(x(sum))}" y="${top}" height="16"
      width="${px(x((sum += value)) - x(sum - value))}" fill="${shade}" opacity="${faint ? 0.3 : 1}"/>`);
    const words = above ? text(0, y + 6, `${name}: ${note}`, { colour })
      : [text(names - 8, y + 8, name, { anchor: "end", colour }), text(x(sum) + 6, y + 8, note, { colour })];
    return html`<path d="M${px(x(0))},${top}v16" stroke="${GREY}"/>${boxes}${words}`;
  });
  const legend = key(keys, width, 26 + step * rows.length);
  const label = `${title}. ${rows.map((row) => `${row.name}: ${row.note}`).join("; ")}`;
  return svg(width, legend.bottom, label, html`${text(0, 10, title, { bold: true })}${drawn}${legend.body}`);
}

// The width of each of `count` panels, which stand side by side if there is room.
const panelWidth = (width, count) => (width >= 230 * count ? Math.floor((width - 16 * (count - 1)) / count) : width);
const panels = (drawings) => html`<div class="panels">${drawings}</div>`;

// A rewrite, from a list of [what went, what came]. The two are the same where nothing changed.
const marked = (changes) => changes.map(([old, now]) =>
  (old === now ? html`${old} ` : html`${old && html`<del>${old}</del> `}${now && html`<ins>${now}</ins> `}`));
const CHANGES_KEY = html`<del>Struck</del> words went, and <ins>underlined</ins> ones came.`;
