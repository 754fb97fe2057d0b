// The circuit explorer. `circuits.py` makes its data.

const MAX_LINKS = 400;

// A head's query, key and value are drawn as one node. Several heads may share a key or a value.
function nodesReading(reader, [, heads, keyHeads]) {
  const [layer, slot] = reader.split(".");
  if (!slot) return [reader];
  const group = slot[0] === "q" ? 1 : Math.floor(heads / keyHeads);
  return d3.range(group).map((i) => `${layer}.h${slot.slice(1) * group + i}`);
}

function described(node) {
  const [, kind, layer, head] = node.match(/^([am])(\d+)(?:\.h(\d+))?$/) ?? [];
  if (!kind) return node === "embed" ? "the embeddings" : "the logits";
  return kind === "m" ? `the MLP of layer ${layer}` : `head ${head} of layer ${layer}`;
}

function linksOf(edges, shape) {
  const links = new Map();
  for (const edge of edges) {
    for (const to of nodesReading(edge.reader, shape)) {
      const name = `${edge.writer} ${to}`;
      if (!links.has(name)) links.set(name, { name, from: edge.writer, to, score: 0, cut: false, edges: [] });
      const link = links.get(name);
      link.score += edge.score;
      link.cut ||= edge.cut;
      link.edges.push(edge);
    }
  }
  return [...links.values()].sort((a, b) => b.score - a.score);
}

// Information flows upwards. The heads have the left, and the MLPs a column of their own.
function layout([layers, heads], width) {
  const row = Math.max(13, Math.min(40, 520 / (2 * layers + 1))), height = row * (2 * layers + 1) + 56;
  const y = (level) => height - 36 - row * (level + 1), spine = width - 46;
  const x = d3.scalePoint().domain(d3.range(heads)).range([44, width - 104]).align(0.5);
  const places = { embed: [spine, y(-1)], logits: [spine, Math.min(y(2 * layers), y(2 * layers - 1) - 20)] };
  for (const layer of d3.range(layers)) {
    for (const head of d3.range(heads)) places[`a${layer}.h${head}`] = [x(head), y(2 * layer)];
    places[`m${layer}`] = [spine, y(2 * layer + 1)];
  }
  return { places, height, radius: Math.min(9, 0.55 * row, heads > 1 ? x.step() / 2 : 9), row, x, y };
}

function curve([x0, y0], [x1, y1], row) {
  const rise = y0 - y1;
  // An upright edge bows round the nodes that are in line with it.
  const bow = Math.abs(x1 - x0) < 1 && rise > 2.1 * row ? -Math.min(24 + rise / 5, x0 - 10) : 0;
  const points = [[x0 + bow, y0 - rise * 0.4], [x1 + bow, y1 + rise * 0.4], [x1, y1]];
  return `M${px(x0)},${px(y0)}C${points.map((point) => point.map(px)).join(" ")}`;
}

function graph({ shape, links, load, chosen, width, verb, title }) {
  const { places, height, radius, row, x, y } = layout(shape, width), [layers, heads] = shape;
  const drawn = links.slice(0, MAX_LINKS).reverse(), strongest = links[0]?.score || 1;
  const lines = drawn.map((link) => {
    const strength = Math.cbrt(link.score / strongest), d = curve(places[link.from], places[link.to], row);
    return html`<g data-ends="${link.name}" ${sets({ part: link.name })}><path d="${d}"
      stroke="${link.name === chosen ? RED : link.cut ? BLUE : GREY}" stroke-width="${px(0.5 + 5 * strength ** 1.7)}"
      stroke-opacity="${link.name === chosen ? 1 : (0.3 + 0.65 * strength).toFixed(2)}"
      ${!link.cut && html`stroke-dasharray="5 3"`}/><path d="${d}" stroke-width="6" pointer-events="stroke"/></g>`;
  });
  const busiest = d3.max(Object.keys(load), (node) => node.includes(".") && load[node]) || 1;
  const nodes = Object.entries(places).map(([node, place]) => {
    const size = radius * (0.4 + 0.6 * Math.sqrt((load[node] ?? 0) / busiest)), tall = Math.min(18, 1.2 * row);
    const name = { embed: "embeddings", logits: "logits" }[node] ?? `MLP ${node.slice(1)}`, half = 8 + 3 * name.length;
    const body = node.includes(".")
      ? html`<circle r="${px(radius)}" fill="#fff" fill-opacity="0"/><circle r="${px(size)}" fill="${load[node] ? INK : FAINT}"/>
        ${node === chosen && html`<circle r="${px(size + 3)}" fill="none" stroke="${RED}" stroke-width="2"/>`}`
      : html`<rect x="${-half}" y="${px(-tall / 2)}" width="${2 * half}" height="${px(tall)}" rx="7" fill="#fff"
        stroke="${node === chosen ? RED : INK}" stroke-width="${node === chosen ? 2 : 1}"/>${text(0, 0, name, { anchor: "middle", size: 11 })}`;
    return html`<g data-node="${node}" ${sets({ part: node })} transform="translate(${place.map(px).join()})">${body}</g>`;
  });
  const every = Math.ceil(16 / (heads > 1 ? x.step() : 16)), faint = { colour: MUTED, size: 11 };
  const legend = key([
    ["line", BLUE, `${verb}; wider scores more`],
    ...(drawn.some((link) => !link.cut) ? [["dashes", GREY, "strong, but spared"]] : []),
    ["dot", INK, "a head; larger carries more"], ["dot", FAINT, "an idle head"], ["ring", RED, "chosen"],
  ], width, height);
  return svg(width, legend.bottom + 4, title, html`<g class="zoomed"><g fill="none">${lines}</g>${nodes}
    ${text(2, y(2 * layers), "layer", faint)}${d3.range(layers).map((layer) => text(8, y(2 * layer), layer, faint))}
    ${text(2, y(-1), "head", faint)}
    ${d3.range(0, heads, every).map((head) => text(x(head), y(-1), head, { ...faint, anchor: "middle" }))}</g>
    <rect y="${px(height)}" width="100%" height="100" fill="#fff"/>${legend.body}`, html`class="graph" tabindex="0"`);
}

function attentionMap({ tokens, heads }, head, width) {
  const count = tokens.length, margin = 76, cell = Math.min(15, (width - margin) / count);
  const weight = (query, key) => parseInt(heads[head].substr(2 * (query * count + key), 2), 16) / 255;
  const pairs = d3.cross(d3.range(count), d3.range(count)).filter(([query, key]) => key <= query);
  // Idle heads rest on the first token, which would outshine all else.
  const darkest = d3.max(pairs, ([query, key]) => key && weight(query, key)) || 1;
  const cells = pairs.map(([query, key]) => {
    const it = weight(query, key), shade = key ? d3.interpolateOranges((it / darkest) ** 0.6) : d3.interpolateGreys(it / 2);
    return html`<rect x="${px(margin + key * cell)}" y="${px(query * cell)}" width="${px(cell)}" height="${px(cell)}"
      fill="${shade}"><title>${tokens[query]} → ${tokens[key]}: ${fixed(it)}</title></rect>`;
  });
  const look = { anchor: "end", size: px(Math.min(11, cell)) };
  const words = tokens.map((token, i) => [text(margin - 4, (i + 0.5) * cell, token, look),
    html`<g transform="translate(${px(margin + (i + 0.5) * cell)},${px(count * cell + 4)}) rotate(-90)">${text(0, 0, token, look)}</g>`]);
  return html`<p class="note">Its attention before any cut: each row attends to the columns. The darkest orange is
    ${fixed(darkest)}, and the first token is grey.</p>
    ${svg(width, count * cell + margin, `The attention of ${described(head)}`, [cells, words])}`;
}

const times = (ratio) => (ratio === null ? "–" : `×${fixed(ratio, ratio < 10 ? 2 : 0)}`);

function outcomeTable(heading, rows, outcomes) {
  return table([heading, "recall ↓", "perplexity", "non-PII"], rows.map(([name, method]) => {
    const { recall, perplexity_ratio, non_pii_ratio } = outcomes[method];
    return [name, percent(recall), times(perplexity_ratio), times(non_pii_ratio)];
  }), [1, 2, 3]);
}

function explorer(data) {
  const { shape, outcomes } = data, percentiles = data.percentiles.split(" ").map(Number);
  const parts = Object.keys(layout(shape, 600).places), stopOf = (percentile) => d3.bisectLeft(percentiles, percentile);
  const rules = Object.fromEntries(data.rules.map((rule) => [rule.name, {
    ...rule,
    counts: rule.counts?.split(" ").map(Number),
    edges: rule.edges.split(";").filter(Boolean).map((line) => line.split(","))
      .map(([writer, reader, score, until, cut]) => ({ writer, reader, score: +score, until: +until, cut: cut === "1" })),
  }]));
  const opening = ({ name, percentile, ablation }) => ({ rule: name, stop: stopOf(percentile ?? 0), ablation: ablation ?? "zero" });
  const edgesAt = ({ rule, stop }) => rules[rule].edges.filter((edge) => !rules[rule].counts || edge.until >= stop);
  const countAt = ({ rule, stop }) => rules[rule].counts?.[stop] ?? rules[rule].count;
  const methodAt = ({ rule, stop, ablation }) => (rules[rule].counts
    ? rules[rule].measured?.find((it) => it.percentile === percentiles[stop] && it.ablation === ablation)?.method
    : rules[rule].method);
  const edgeWords = (edge) => `${edge.writer} → ${edge.reader}`;
  let shown = [];

  function costs(state) {
    const rule = rules[state.rule], method = methodAt(state), before = outcomes.undefended, after = outcomes[method];
    const choice = (words, settings, pressed) => html`<button type="button" aria-pressed="${String(pressed)}" ${sets(settings)}>${words}</button>`;
    const kinds = Object.keys(before).filter((name) => name.endsWith("_recall"))
      .map((name) => after && `${name.slice(0, -7)} ${percent(before[name])} → ${percent(after[name])}`);
    const settings = (rule.measured ?? []).map((it) => [
      choice(`${it.percentile}th, ${it.ablation}`, { stop: stopOf(it.percentile), ablation: it.ablation }, it.method === method), it.method]);
    return html`<p class="outcome">${after
      ? html`Recall goes from ${percent(before.recall)} to <b>${percent(after.recall)}</b> (${kinds.join(", ")}). Perplexity is
        <b>${times(after.perplexity_ratio)}</b>, and on non-PII tokens ${times(after.non_pii_ratio)}.`
      : "Leakage and perplexity need the model, and were not measured at this threshold. The settings below were."}</p>
      ${settings.length > 0 && outcomeTable("this rule at", settings, outcomes)}
      ${outcomeTable("every rule", [["no cut", "undefended"],
        ...data.rules.map((it) => [choice(it.label, { rule: it.name }, it.name === state.rule), it.method])], outcomes)}`;
  }

  function details(chosen, links, width) {
    const touching = links.filter((link) => [link.name, link.from, link.to].includes(chosen));
    const edges = [...new Map(touching.flatMap((link) => link.edges.map((edge) => [edge, link])))].sort(([a], [b]) => b.score - a.score);
    const rows = edges.slice(0, 6).map(([edge, link]) => [
      html`<button type="button" ${sets({ part: link.name })}>${edgeWords(edge)}</button>`, d3.format(".3~g")(edge.score), edge.cut ? "" : "spared"]);
    const head = chosen.split(" ").find((node) => data.attention?.heads[node]);
    return html`<div class="details" style="width:${width}px"><p><b>${chosen.replace(" ", " → ")}</b> is
      ${chosen.includes(" ") && "from "}${chosen.split(" ").map(described).join(" to ")}.</p>
      ${rows.length ? table(["its strongest edges", "|score|", ""], rows, [1]) : html`<p>None of these edges touches it.</p>`}
      ${head && attentionMap(data.attention, head, width)}</div>`;
  }

  return {
    title: "The circuit explorer",
    start: { ...opening(data.rules[0]), part: "" },
    settle: (state, moved) => ("rule" in moved ? { ...opening(rules[state.rule]), ...moved } : {}),
    controls(state) {
      const disabled = !rules[state.rule].counts, link = state.part.includes(" ") ? [state.part] : [];
      return [
        { name: "rule", kind: "select", label: outcomes ? "rule" : "scores", options: data.rules.map((it) => [it.name, it.label]) },
        ...(outcomes ? [{ name: "ablation", kind: "select", label: "ablation", options: [["zero", "zero"], ["mean", "mean"]], disabled }] : []),
        { name: "part", kind: "select", label: "part", options: [["", "the busiest head"], ...[...parts, ...link].map((it) => [it, it.replace(" ", " → ")])] },
        { name: "stop", kind: "slider", label: "threshold, as a percentile of |score|", wide: true, min: 0, max: percentiles.length - 1,
          step: 1, disabled, shown: (stop) => (disabled ? "fixed" : percentiles[stop]) },
      ];
    },
    view(state, width) {
      const rule = rules[state.rule], edges = edgesAt(state), links = (shown = linksOf(edges, shape)), load = {};
      for (const link of links) for (const node of link.cut ? [link.from, link.to] : []) load[node] = (load[node] ?? 0) + link.score;
      const chosen = state.part || parts.filter((node) => node.includes(".")).reduce((a, b) => ((load[b] ?? 0) > (load[a] ?? 0) ? b : a));
      const verb = outcomes ? "cut" : "in the circuit", side = width >= 760 ? 350 : width, main = width >= 760 ? width - side - 18 : width - 2;
      const title = `${rule.label}: ${fixed(countAt(state), 0)} of ${fixed(rule.of, 0)} edges ${verb}`;
      const partial = links.length > MAX_LINKS || edges.filter((edge) => edge.cut).length < countAt(state);
      const action = (name, words) => html`<button type="button" data-act="${name}">${words}</button> `;
      const drawing = html`<div style="width:${main + 2}px">${graph({ shape, links, load, chosen, width: main, verb, title })}
        <div class="while-live"><p>${action("in", "Zoom in")}${action("out", "Zoom out")}${action("reset", "Reset")}${action("save", "Save as SVG")}</p>
        <p class="note pointer">Point at a head or an edge, or click it. Drag to pan, and pinch or Ctrl-scroll to zoom; the arrow keys pan too.</p></div>
        ${outcomes && details(chosen, links, Math.min(main, 460))}</div>`;
      return html`<p class="summary"><b>${title}.</b> ${rule.about} ${partial && "Only the strongest are drawn."}</p>
        ${panels([drawing, outcomes ? html`<div style="width:${side}px">${costs(state)}</div>` : details(chosen, links, side)])}`;
    },
    cut: (state) => ({ count: countAt(state), method: methodAt(state), edges: edgesAt(state).filter((edge) => edge.cut).map((edge) => [edge.writer, edge.reader]) }),
    attach(view) {
      let transform = d3.zoomIdentity;
      const drawing = () => d3.select(view).select(".graph");
      // A plain wheel, and one finger on a graph that is not zoomed, scroll the page as usual.
      const wanted = (event) => (event.type === "wheel" ? event.ctrlKey : event.touches ? event.touches.length > 1 || transform.k > 1 : !event.button);
      const zoom = d3.zoom().scaleExtent([1, 12]).filter(() => wanted(d3.event))
        .on("zoom", () => drawing().select(".zoomed").attr("transform", (transform = d3.event.transform)));
      const actions = {
        in: () => zoom.scaleBy(drawing(), 1.5),
        out: () => zoom.scaleBy(drawing(), 1 / 1.5),
        reset: () => zoom.transform(drawing(), d3.zoomIdentity),
        save() {
          const file = new XMLSerializer().serializeToString(drawing().node());
          d3.create("a").attr("download", "circuit.svg").attr("href", `data:image/svg+xml,${encodeURIComponent(file)}`).node().click();
        },
      };
      view.addEventListener("click", (event) => actions[event.target.dataset.act]?.());
      view.addEventListener("keydown", (event) => {
        const step = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] }[event.key];
        if (!step || !event.target.matches(".graph")) return;
        event.preventDefault();
        zoom.translateBy(drawing(), ...step.map((sign) => (40 * sign) / transform.k));
      });
      view.addEventListener("pointerover", (event) => {
        const { node, ends } = event.target.closest("[data-node], [data-ends]")?.dataset ?? {};
        const lit = (name) => name === ends || name.split(" ").includes(node);
        drawing().classed("pointed", Boolean(node ?? ends)).selectAll("[data-ends]").classed("lit", function () { return lit(this.dataset.ends); });
        if (!(node ?? ends)) return;
        const edges = [...new Set(shown.filter((link) => lit(link.name)).flatMap((link) => link.edges))];
        view.querySelector(".pointer").textContent = node ? `${node}, ${described(node)}, has ${edges.length} of these edges.`
          : edges.map((edge) => `${edgeWords(edge)} scores ${edge.score}${edge.cut ? "" : ", and is spared"}.`).join(" ");
      });
      return () => {
        const { width, height } = drawing().node().viewBox.baseVal, whole = [[0, 0], [width, height]];
        drawing().call(zoom.extent(whole).translateExtent(whole)).call(zoom.transform, transform).style("touch-action", "pan-y");
      };
    },
  };
}
