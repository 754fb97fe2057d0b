// Advice for an applicant. With a kernel the search runs again; without, it shows stored searches.

function explorer({ applicants, features, frozen, k, examples }, hasKernel) {
  const start = { applicant: 0, k, also: "", answer: examples[0][""] };
  for (const [i, { name, range }] of features.entries()) {
    Object.assign(start, { [`frozen ${i}`]: frozen.includes(name) }, range && { [`low ${i}`]: range[0], [`high ${i}`]: range[1] });
  }
  const applicant = (count) => ({ name: "applicant", kind: "select", label: "applicant", options: applicants.slice(0, count).map((it, i) => [i, it]) });
  const stored = (state) => [applicant(examples.length),
    { name: "also", kind: "select", label: "freeze as well", options: Object.keys(examples[state.applicant]).map((it) => [it, it || "nothing"]) }];
  const live = () => [
    applicant(applicants.length),
    { name: "k", kind: "slider", label: "k", min: 1, max: Math.max(8, k), step: 1 },
    ...features.map(({ name }, i) => ({ name: `frozen ${i}`, kind: "checkbox", label: name, group: "frozen" })),
    ...features.flatMap(({ name, range, step }, i) => (range ? [["low", "at least"], ["high", "at most"]] : [])
      .map(([end, label]) => ({ name: `${end} ${i}`, kind: "number", label, group: name, min: range[0], max: range[1], step }))),
  ];

  return {
    title: "The counterfactual explorer",
    start,
    controls: hasKernel ? live : stored,
    settle: (state) => (hasKernel ? {} : { answer: examples[state.applicant][state.also] }),
    request: (state) => ({
      applicant: state.applicant,
      k: state.k,
      frozen: d3.range(features.length).filter((i) => state[`frozen ${i}`]),
      ranges: features.flatMap(({ range }, i) => {
        const ends = [state[`low ${i}`], state[`high ${i}`]];
        return range && String(ends) !== String(range) ? [[i, ...ends]] : [];
      }),
    }),
    view({ answer }, width) {
      if (!answer) return html``;
      const { now, score, options, wanted, shortfall } = answer, named = options.map((_, i) => `option ${i + 1}`);
      const rows = features.map(({ name }, i) => [html`<b>${name}</b>`, now[i], ...options.map(({ changes }) => (i in changes ? html`<mark>${changes[i]}</mark>` : "·"))]);
      const scores = [["now", score, GREY], ...options.map((it, i) => [named[i], it.score, BLUE])];
      return html`${shortfall && html`<p class="summary">${shortfall}</p>`}${table(["", "now", ...named], rows)}
        <ol>${options.map((it) => html`<li>${it.sentence}</li>`)}</ol>
        ${bars({ width: Math.min(width, 620), title: `Probability of ${wanted}`, limit: 1,
          rows: scores.map(([name, value, colour]) => ({ name, parts: [[value, colour]], note: fixed(value) })) })}
        <p class="note"><mark>Marked</mark> values change, and a dot stays as it is.
        ${!hasKernel && `These are stored searches${frozen.length ? `, with ${frozen.join(", ")} frozen` : ""}. To set any constraint, run the notebook.`}</p>`;
    },
  };
}
