// Weighs the threats, and ranks the defences. `explorer.py` makes the data.

function explorer({ threats, defences, close }) {
  const names = Object.keys(threats), share = { kind: "slider", min: 0, max: 1, step: 0.05, shown: fixed };

  function ranking(state) {
    const total = d3.sum(names, (name) => state[`weight ${name}`]);
    return defences.map((it) => {
      const parts = it[state.holds_weights ? "with_weights" : "served"].map((gain, i) => (gain * state[`weight ${names[i]}`]) / total);
      const why = !state.can_retrain && !it.repair ? "needs the records" : !state.knows_who && it.targeted ? "needs a list"
        : it.kept < state.least_kept ? "too few facts" : it.accuracy < state.least_accuracy ? "too inaccurate" : "";
      return { ...it, parts, risk: d3.sum(parts), why };
    }).sort((a, b) => a.risk - b.risk);
  }

  // As `Chooser.advice` words it.
  function advice(state) {
    const every = ranking(state), left = every.filter((it) => !it.why), { risk } = every.find((it) => it.name === "undefended");
    if (!left.length) return "No defence meets these needs.";
    if (left[0].risk + close >= risk) return `Nothing that meets these needs beats undefended (${fixed(risk)}).`;
    const [first, ...near] = left.filter((it) => it.risk <= left[0].risk + close).map((it) => `${it.name} (${fixed(it.risk)})`);
    return `Least risk: ${first}.${near.length ? ` Close to it: ${near.join(", ")}.` : ""}`;
  }

  return {
    title: "The defences' explorer",
    start: { ...Object.fromEntries(names.map((name) => [`weight ${name}`, 1])), holds_weights: false, can_retrain: true, knows_who: true, least_kept: 0, least_accuracy: 0 },
    controls: () => [
      ...names.map((name) => ({ ...share, name: `weight ${name}`, label: threats[name].label, group: "importance of" })),
      { name: "holds_weights", kind: "checkbox", label: "the attacker has the weights", group: "needs" },
      { name: "can_retrain", kind: "checkbox", label: "we can retrain on the records", group: "needs" },
      { name: "knows_who", kind: "checkbox", label: "we have a list of who objects", group: "needs" },
      { ...share, name: "least_kept", label: "least facts kept", group: "needs", wide: true },
      { ...share, name: "least_accuracy", label: "least population accuracy", group: "needs", wide: true },
    ],
    advice,
    view(state, width) {
      if (!names.some((name) => state[`weight ${name}`])) return html`<p>Give some importance to at least one threat.</p>`;
      const rows = ranking(state).map(({ name, parts, risk, kept, accuracy, why }) => ({ name, faint: Boolean(why),
        parts: parts.map((it, i) => [it, threats[names[i]].colour]), note: `${fixed(risk)}; facts ${percent(kept)}, pattern ${percent(accuracy)}${why && `; ${why}`}` }));
      const keys = Object.values(threats).map(({ label, colour }) => ["square", colour, label]);
      return html`<p class="summary"><b>${advice(state)}</b></p>${bars({ width, title: "Risk, by threat ↓", rows, limit: 1, keys })}
        <p class="note">A faint bar is a defence that your needs rule out.</p>`;
    },
  };
}
