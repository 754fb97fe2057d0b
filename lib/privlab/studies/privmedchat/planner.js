// The ε of any plan. The accountant composes privacy loss distributions, as `privlab.dp` does, but
// on a coarser grid so that it keeps up with a slider. A test holds the two together.

const NODES = 4096, SIGMAS = 9; // of the quadrature over one step's noise
const TILTS = d3.range(20).map((i) => 0.02 * 2.3 ** i);
const LARGEST = 100;

// The fast Fourier transform, in place. The length is a power of two.
function fft(re, im) {
  const n = re.length;
  for (let i = 1, j = 0; i < n; i++) {
    let bit = n >> 1;
    for (; j & bit; bit >>= 1) j ^= bit;
    j ^= bit;
    if (i < j) [re[i], re[j], im[i], im[j]] = [re[j], re[i], im[j], im[i]];
  }
  for (let half = 1; half < n; half *= 2) {
    for (let k = 0; k < half; k++) {
      const cos = Math.cos((Math.PI * k) / half), sin = -Math.sin((Math.PI * k) / half);
      for (let a = k; a < n; a += 2 * half) {
        const b = a + half, x = re[b] * cos - im[b] * sin, y = re[b] * sin + im[b] * cos;
        re[b] = re[a] - x; im[b] = im[a] - y; re[a] += x; im[a] += y;
      }
    }
  }
}

// One step's privacy loss at each node, and its chance. `sign` is 1 for removing a record, or −1.
function oneStep({ noise, rate, steps }, sign) {
  const losses = new Float64Array(NODES), chances = new Float64Array(NODES);
  const density = (x) => Math.exp(-0.5 * (x / noise) ** 2), held = sign > 0 ? rate : 0;
  let sum = 0;
  for (let i = 0; i < NODES; i++) {
    const x = -SIGMAS * noise + ((1 + 2 * SIGMAS * noise) * i) / (NODES - 1), shift = (2 * x - 1) / (2 * noise ** 2);
    losses[i] = sign * (rate === 1 ? shift : Math.log1p(rate * Math.expm1(shift)));
    sum += chances[i] = (1 - held) * density(x) + held * density(x - 1);
  }
  // log E[exp(tilt × loss)] over all the steps, for Chernoff's bound. Every eighth node is enough.
  function moment(tilt) {
    const top = Math.max(tilt * losses[0], tilt * losses[NODES - 1]);
    let total = 0, mass = 0;
    for (let i = 0; i < NODES; i += 8) { total += chances[i] * Math.exp(tilt * losses[i] - top); mass += chances[i]; }
    return total ? steps * (top + Math.log(total / mass)) : Infinity;
  }
  return { losses, chances: chances.map((it) => it / sum), steps, upper: TILTS.map(moment), lower: TILTS.map((it) => moment(-it)) };
}

function composed(kinds, delta) {
  const tail = delta / 1000, steps = d3.sum(kinds, (it) => it.steps), n = steps > 10000 ? 32768 : steps > 1000 ? 8192 : 2048;
  const reach = (side) => d3.min(TILTS, (tilt, i) => (d3.sum(kinds, (it) => it[side][i]) - Math.log(tail)) / tilt);
  const high = reach("upper"), low = -reach("lower");
  if (high > 20 * LARGEST) return Infinity;
  // The transform is circular, so its grid need only span the sum of the losses.
  const gap = (1.4 * (high - low)) / n, first = Math.floor((low - 0.2 * (high - low)) / gap);
  const size = new Float64Array(n), angle = new Float64Array(n);
  for (const { losses, chances, steps: count } of kinds) {
    const re = new Float64Array(n), im = new Float64Array(n), whole = Math.expm1(-gap);
    for (let i = 0; i < NODES; i++) {
      // Each loss is split between its two neighbours on the grid, which can only overstate δ.
      const below = Math.floor(losses[i] / gap), up = Math.expm1(below * gap - losses[i]) / whole;
      re[below & (n - 1)] += chances[i] * (1 - up);
      re[(below + 1) & (n - 1)] += chances[i] * up;
    }
    fft(re, im);
    for (let k = 0; k < n; k++) { size[k] += 0.5 * count * Math.log(re[k] ** 2 + im[k] ** 2); angle[k] += count * Math.atan2(im[k], re[k]); }
  }
  const re = size.map((it, k) => Math.exp(it) * Math.cos(angle[k]) / n), im = size.map((it, k) => -Math.exp(it) * Math.sin(angle[k]) / n);
  fft(re, im);
  // δ(ε) sums chance × (1 − exp(ε − loss)) over the losses above ε. Walk down until it is too large.
  let mass = tail, discounted = 0;
  for (let i = first + n - 1; i > 0; i--) {
    mass += re[i & (n - 1)];
    discounted = (discounted + re[i & (n - 1)]) * Math.exp(-gap);
    if (mass - discounted > delta) return (i - 1) * gap + Math.log((mass - delta) / discounted);
  }
  return 0;
}

// The ε of each stage alone, and of them all.
function epsilons(stages, delta) {
  const sides = [1, -1].map((sign) => stages.map((stage) => oneStep(stage, sign)));
  const worse = (pick) => d3.max(sides, (kinds) => composed(pick(kinds), delta));
  return { separately: stages.map((_, i) => worse((kinds) => [kinds[i]])), total: worse((kinds) => kinds) };
}

function explorer({ records, delta, stages }) {
  const names = Object.keys(stages), start = { records, delta };
  for (const [name, [noise, rate, steps]] of Object.entries(stages)) {
    Object.assign(start, { [`${name} batch`]: +(rate * records).toPrecision(4), [`${name} steps`]: steps, [`${name} noise`]: +noise.toPrecision(4) });
  }
  const spent = (state) => epsilons(names.map((name) =>
    ({ noise: state[`${name} noise`], rate: Math.min(state[`${name} batch`] / state.records, 1), steps: state[`${name} steps`] })), state.delta);
  const number = (name, label, min, max, rest) =>
    ({ name, label, kind: "number", log: true, min: Math.min(min, start[name]), max: Math.max(max, start[name]), ...rest });
  const written = (epsilon) => (epsilon > LARGEST ? `over ${LARGEST}` : fixed(epsilon));
  return {
    title: "The budget planner",
    start,
    controls: () => [
      number("records", "records", 10, 1e7, { step: 1 }),
      number("delta", "δ", 1e-9, 0.01),
      { name: "more", kind: "button", label: "Ten times the records", set: (now) => ({ records: Math.min(10 * now.records, 1e7) }) },
      { name: "louder", kind: "button", label: "Twice the noise",
        set: (now) => Object.fromEntries(names.map((name) => [`${name} noise`, Math.min(2 * now[`${name} noise`], 100)])) },
      { name: "reset", kind: "button", label: "As it was run", set: () => start },
      ...names.flatMap((group) => [
        number(`${group} batch`, "batch", 1, 1e5, { group }),
        number(`${group} steps`, "steps", 1, 1e4, { group, step: 1 }),
        number(`${group} noise`, "noise", 0.3, 100, { group }),
      ]),
    ],
    spent,
    view(state, width) {
      const { separately, total } = spent(state), colours = [SKY, ORANGE, PINK, GREEN], sum = d3.sum(separately);
      const parts = separately.map((it, i) => [Math.min(it, LARGEST), colours[i % 4]]);
      const rows = [{ name: "added up", parts, note: written(sum) }, { name: "composed", parts: [[Math.min(total, LARGEST), BLUE]], note: written(total) }];
      const keys = names.map((name, i) => ["square", colours[i % 4], `${name}: ${written(separately[i])}`]);
      return html`<p class="summary">With ${fixed(state.records, 0)} records, <b>ε ${total > LARGEST ? "is" : "="} ${written(total)}</b> at δ = ${d3.format(".3~e")(state.delta)}.
        ${state.delta * state.records >= 1 && "That δ is too large for so many: it would allow publishing a record at random."}
        ${names.some((name) => state[`${name} batch`] > state.records) && "A batch cannot hold more than all the records, so it holds just those."}</p>
        ${bars({ width: Math.min(width, 760), title: "ε (lower is more private)", rows, limit: d3.max(rows, (row) => d3.sum(row.parts, ([it]) => it)), keys })}`;
    },
  };
}
