// Unlearning, replayed round by round. `explorer.py` makes the data.

// A text comes in pieces, of which every second gives the secret away.
const highlighted = (pieces) =>
  pieces.join("") ? pieces.map((piece, i) => (i % 2 ? html`<mark>${piece}</mark>` : piece)) : html`<em>(none)</em>`;

function explorer({ questions, methods, texts }) {
  const last = (method) => methods[method].path.length - 1, [first] = Object.keys(methods);

  function paths({ method, round }, width) {
    const draw = (x, y) => Object.entries(methods).sort(([a], [b]) => (a === method) - (b === method)).map(([name, { path: steps, colour }]) => {
      const points = steps.map(([leak, neighbours]) => [x(1 - leak), y(neighbours ?? 0)]), [endX, endY] = points.at(-1);
      const dots = points.map(([cx, cy], number) => html`<circle cx="${px(cx)}" cy="${px(cy)}" r="3.5" stroke="#fff"
        stroke-opacity="0" stroke-width="8" ${sets({ method: name, round: number })}><title>${name}, round ${number}</title></circle>`);
      return html`<g fill="${colour}" opacity="${name === method ? 1 : 0.4}">${path(points, colour, name === method ? 3 : 1.5)}
        <rect x="${px(endX - 5)}" y="${px(endY - 5)}" width="10" height="10"/>${dots}
        ${name === method && html`<circle cx="${px(points[round][0])}" cy="${px(points[round][1])}" r="11" fill="none" stroke="${INK}" stroke-width="2"/>`}</g>`;
    });
    const keys = [...Object.entries(methods).map(([name, { colour }]) => ["line", colour, name]),
      ["dot", MUTED, "a round"], ["square", MUTED, "the last round"], ["ring", INK, "the round shown"]];
    return chart({ width: Math.min(width, 620), height: 290, title: "Neighbours still right ↑", format: percent,
      xLabel: "facts gone from trace and answer →", xDomain: [0, 1], yDomain: [0, 1], keys, draw });
  }

  return {
    title: "The unlearning explorer",
    start: { question: 0, method: first, round: last(first) },
    settle: ({ method, round }) => ({ round: Math.min(round, last(method)) }),
    controls: ({ method }) => [
      { name: "question", kind: "select", label: "question", wide: true, options: questions.map((it, i) => [i, it]) },
      { name: "method", kind: "select", label: "method", options: Object.keys(methods).map((it) => [it, it]) },
      { name: "round", kind: "slider", label: "round", min: 0, max: last(method), step: 1 },
    ],
    view(state, width) {
      const { question, method, round } = state, { replies, path: steps } = methods[method];
      const row = (name, number) => [html`<b>${name}</b>`, ...replies[number][question].map((it) => highlighted(texts[it]))];
      return html`<p>${questions[question]}</p>${table(["", "trace", "answer"], [row("before", 0), row(`${method}, round ${round}`, round)])}
        <p class="note"><mark>Marked</mark> words give the secret away.</p>
        <p class="summary">Over these ${questions.length} questions, ${percent(steps[round][0])} of the facts now leak, and
        ${percent(steps[round][1])} of the neighbours are still right.</p>${paths(state, width)}`;
    },
  };
}
