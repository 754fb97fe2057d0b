// A group of rewrites, ranked by a reward that the reader sets. `explorer.py` makes the data.

const TRAINING = "training";

// As `Reward` and `advantages` in privlab.grasp compute them.
function ranked(group, { privacy_weight: weight, floor, shortest, longest }) {
  const rows = group.map((row) => {
    const guards = { "too short": row.length < shortest, "too long": row.length > longest, "low utility": row.utility < floor };
    const failed = Object.keys(guards).filter((name) => guards[name]);
    return { ...row, failed, reward: failed.length ? 0 : weight * row.privacy + (1 - weight) * row.utility };
  });
  const [mean, spread] = [d3.mean, d3.deviation].map((of) => of(rows, (row) => row.reward));
  return rows.map((row) => ({ ...row, advantage: (row.reward - mean) / (spread + 1e-4) })).sort((a, b) => b.reward - a.reward);
}

function advantageBar(advantage) {
  const length = Math.min(Math.abs(advantage), 2.5) * 20;
  return html`${advantage > 0.005 && "+"}${fixed(advantage)}<div style="width:${px(length)}%;height:8px;
    margin-left:${px(advantage > 0 ? 50 : 50 - length)}%;background:${advantage > 0 ? BLUE : RED}"></div>`;
}

function curves({ curves: series, steps }, stop, width) {
  const colours = { reward: INK, privacy: BLUE, utility: ORANGE }, count = series.reward.length;
  const smooth = (values) => values.map((_, i) => d3.mean(values.slice(Math.max(i - 4, 0), i + 5)));
  const draw = (x, y) => [
    Object.entries(colours).map(([name, colour]) => path(smooth(series[name]).map((it, i) => [x(i + 1), y(it)]), colour)),
    upright(x(steps[stop].step), y)];
  return chart({ width: Math.min(width, 620), height: 190, title: "As it was trained: means over nine steps", xLabel: "GRPO's step",
    xDomain: [1, count], yDomain: [d3.min(Object.keys(colours), (name) => d3.min(smooth(series[name]))), 1], draw,
    keys: [...Object.entries(colours).map(([name, colour]) => ["line", colour, name]), ["dashes", INK, "the step shown"]] });
}

function explorer({ groups, reward, training }) {
  const names = Object.keys(groups), share = { kind: "slider", min: 0, max: 1, step: 0.01, shown: fixed };
  const rowsAt = (state) => ranked(state.group === TRAINING ? training.steps[state.stop].group : groups[state.group], state);
  return {
    title: "The reward explorer",
    start: { group: names[0], stop: 0, ...reward },
    settle: (_, moved) => ("stop" in moved ? { group: TRAINING } : {}),
    controls: () => [
      { name: "group", kind: "select", label: "group", options: [...names, ...(training ? [TRAINING] : [])].map((it) => [it, it]) },
      ...(training ? [{ name: "stop", kind: "slider", label: "step of training", min: 0, max: training.steps.length - 1, step: 1,
        shown: (stop) => training.steps[stop].step }] : []),
      { ...share, name: "privacy_weight", label: "privacy weight" },
      { ...share, name: "floor", label: "utility floor", group: "guards" },
      { ...share, name: "shortest", label: "least length", group: "guards" },
      { ...share, name: "longest", label: "most length", min: 1, max: 4, group: "guards" },
    ],
    ranked: rowsAt,
    view(state, width) {
      const rows = rowsAt(state), numbers = ["privacy", "utility", "length"], roomy = width >= 640, best = rows[0];
      const alike = d3.nest().key((row) => JSON.stringify([row.name, row.changes])).entries(rows);
      const lines = alike.map(({ values: [row], values: { length: count } }) => [
        html`${row.name && html`<b>${row.name}:</b> `}${count > 1 && html`<b>${count} times:</b> `}${marked(row.changes)}${row.failed.length > 0 && html`<br><em>Fails a guard: ${row.failed.join(", ")}.</em>`}
          ${!roomy && html`<div class="note">${numbers.map((name) => `${name} ${fixed(row[name])}`).join(", ")}</div>`}`,
        ...(roomy ? numbers : []).map((name) => fixed(row[name])), fixed(row.reward), advantageBar(row.advantage)]);
      const tied = rows.filter((row) => best.advantage - row.advantage < 0.02).map((row) => row.name);
      const lesson = best.advantage < 0.005 ? "The rewards tie, so this group teaches nothing."
        : best.name ? `The model would move towards ${tied.join(", and as much towards ")}.` : "The model would move towards the first rewrite.";
      return html`<p class="summary">${state.group === TRAINING && `A group that GRPO sampled at step ${training.steps[state.stop].step}. `}${lesson}</p>
        ${state.group === TRAINING && curves(training, state.stop, width)}
        ${table(["rewrite, the best first", ...(roomy ? numbers : []), "reward", "advantage"], lines, [1, 2, 3, 4, 5])}
        <p class="note">${CHANGES_KEY} A blue bar makes a rewrite likelier, and an orange one rarer. Length is a share of the text's.</p>`;
    },
  };
}
