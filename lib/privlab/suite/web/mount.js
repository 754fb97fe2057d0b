// Puts an explorer in a page, a widget or a still picture. Its script defines
// `explorer(data, hasKernel)`, which returns:
//   title                  what it shows
//   start                  the state in which it opens: a value for each control
//   controls(state)        see controls.js
//   view(state, width)     the HTML under the controls
//   settle(state, moved)   optional: settings that follow from those that have just moved
//   request(state)         optional: what to ask the kernel; the reply becomes `state.answer`
//   attach(view, current)  optional: adds pointer handlers, and returns what to call after a redraw

const explorers = {};

const create = (stored, hasKernel) => explorers[stored.script](JSON.parse(stored.data), hasKernel);

function moved(explorer, state, settings) {
  const next = { ...state, ...settings };
  return { ...next, ...explorer.settle?.(next, settings) };
}

function mount(root, stored, ask) {
  const explorer = create(stored, Boolean(ask));
  let state = explorer.start, width = 0, asked = "null", waiting = false;
  root.innerHTML = html`<div class="privlab privlab-live tex2jax_ignore mathjax_ignore" role="group"
    aria-label="${explorer.title}" data-lm-suppress-shortcuts="true">
    <div class="controls"></div><p class="status" role="status"></p>
    <div class="headline" aria-live="polite"></div><div class="view"></div></div>`.text;
  const [form, status, headline, view] = root.firstChild.children;
  const redrawn = explorer.attach?.(view, () => state);

  function draw() {
    const focused = view.contains(document.activeElement) && document.activeElement.dataset.set;
    view.innerHTML = explorer.view(state, width || 600).text;
    // An opening summary stays on the screen, however far the controls push the rest down.
    headline.replaceChildren(...view.querySelectorAll(":scope > .summary:first-child"));
    if (focused) [...view.querySelectorAll("button")].find((it) => it.dataset.set === focused)?.focus();
    redrawn?.();
  }

  // One request at a time, and then only the latest, so that a dragged slider builds no queue.
  async function consult() {
    const request = explorer.request?.(state) ?? null, wanted = JSON.stringify(request);
    if (!ask || waiting || wanted === asked) return;
    asked = wanted;
    if (!request) return;
    [waiting, status.textContent] = [true, "Asking the kernel…"];
    const { answer, error } = await ask(request);
    [waiting, status.textContent] = [false, error ?? ""];
    if (JSON.stringify(explorer.request(state)) === wanted) state = { ...state, answer: answer ?? null };
    draw();
    consult();
  }

  function set(settings, typing) {
    state = moved(explorer, state, settings);
    showControls(form, explorer.controls(state), state, typing);
    draw();
    consult();
  }

  listen(form, () => state, set);
  view.addEventListener("click", (event) => {
    const chosen = event.target.closest("[data-set]");
    if (chosen) set(JSON.parse(chosen.dataset.set));
  });
  // Or JupyterLab would take the arrow keys, and move to another cell.
  root.addEventListener("keydown", (event) => event.key.startsWith("Arrow") && event.stopPropagation());
  new ResizeObserver(() => {
    const now = Math.floor(view.clientWidth);
    if (now && now !== width) requestAnimationFrame(() => { width = now; draw(); });
  }).observe(view);
  asked = JSON.stringify(explorer.request?.(state) ?? null); // the data holds the first answer
  width = Math.floor(view.clientWidth);
  set({});
}

function mountPage() {
  const start = () => document.querySelectorAll("[data-explorer]").forEach((root) =>
    mount(root, { script: root.dataset.explorer, data: root.dataset.values }));
  if (document.readyState === "loading") document.addEventListener("DOMContentLoaded", start);
  else start();
}

function mountWidget({ model, el }) {
  const ask = (request) => new Promise((resolve) => {
    const id = Math.random(); // a widget may have several views
    const hear = (reply) => {
      if (reply.id !== id) return;
      model.off("msg:custom", hear);
      resolve(reply);
    };
    model.on("msg:custom", hear);
    model.send({ id, request });
  });
  mount(el, model.get("stored"), model.get("has_kernel") && ask);
}

function still(explorer, state, width) {
  const settings = explorer.controls(state).flatMap(({ name, label, kind, group, options, shown, disabled }) => {
    const value = state[name], words = options?.find(([it]) => it === value)?.[1] ?? shown?.(value) ?? value;
    if (kind === "button" || disabled || value === false) return [];
    return [group, label, value !== true && words].filter((part) => part || part === 0).join(" ");
  });
  const view = explorer.view(state, width).text
    .replace(/<div class="while-live">.*?<\/div>| data-set="[^"]*"/g, "")
    .replace(/<button[^>]*>(.*?)<\/button>/g, "$1");
  return html`<div class="privlab tex2jax_ignore mathjax_ignore"><p class="note">${explorer.title}, as a
    still picture: ${settings.join("; ")}.</p>${new Markup(view)}</div>`;
}

// Python's way in.
function evaluate(stored, member, settings, width) {
  const explorer = create(stored, false), unknown = Object.keys(settings).find((name) => !(name in explorer.start));
  if (unknown) throw new Error(`no setting ${unknown}; there are ${Object.keys(explorer.start).join(", ")}`);
  const state = moved(explorer, explorer.start, settings);
  return JSON.stringify(member === "still" ? still(explorer, state, width) : explorer[member](state, width));
}
