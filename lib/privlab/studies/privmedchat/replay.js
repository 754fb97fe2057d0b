// Two runs of PPO, checkpoint by checkpoint. `explorer.py` makes the data.

const MEASURES = { reward: "Its own reward", kl: "KL from the start, nats", entity_f1: "Entity F1 ↑" };

function explorer({ patients, checkpoints, runs, opening }) {
  function curves(measure, stop, width) {
    const draw = (x, y) => [Object.values(runs).map(({ colour, curves: { [measure]: points } }) => {
      const line = (column) => points.map((point, i) => [x(checkpoints[i]), y(point[column] ?? point[0] ?? 0)]);
      return html`<polygon points="${[...line(1), ...line(2).reverse()].map((it) => it.map(px)).join(" ")}" fill="${colour}" opacity=".18"/>${path(line(0), colour)}`;
    }), upright(x(checkpoints[stop]), y)];
    const yDomain = d3.extent(Object.values(runs).flatMap((run) => run.curves[measure].flat()).filter((it) => it !== null));
    const keys = [...Object.entries(runs).map(([name, { colour }]) => ["line", colour, name]), ["dashes", INK, "shown"]];
    return chart({ width, height: 190, title: MEASURES[measure], xLabel: "% of PPO's steps", xDomain: [0, 100], xTicks: checkpoints, yDomain, keys, draw });
  }

  return {
    title: "The DP-PPO explorer",
    start: { patient: opening, stop: checkpoints.length - 1 },
    controls: () => [
      { name: "patient", kind: "select", label: "patient", wide: true, options: patients.map(([asked], i) => [i, asked]) },
      { name: "stop", kind: "slider", label: "% of PPO", min: 0, max: checkpoints.length - 1, step: 1, shown: (stop) => checkpoints[stop] },
    ],
    view({ patient, stop }, width) {
      const rows = Object.entries(runs).flatMap(([name, { answers }]) => [["before", 0], [`at ${checkpoints[stop]}%`, stop]].map(([when, at]) => {
        const [answer, ...numbers] = answers[at][patient];
        return [html`<b>${name}, ${when}:</b> ${answer}`, ...numbers.map((it) => fixed(it))];
      }));
      return html`<p><b>Patient:</b> ${patients[patient][0]}</p><p><b>Doctor:</b> ${patients[patient][1]}</p>
        ${table(["answer", "reward", "KL", "entity F1"], rows, [1, 2, 3])}
        ${panels(Object.keys(MEASURES).map((measure) => curves(measure, stop, panelWidth(width, 3))))}
        <p class="note">Lines are means over the ${patients.length} patients, and bands are 95% intervals.</p>`;
    },
  };
}
