// Controls are the browser's own inputs, so each works by keyboard and with a screen reader.
//
// A control is { name, label, kind } and, by its kind:
//   select    options: [[value, words], …]
//   checkbox
//   slider    min, max, step, and shown(value) for the words beside it
//   number    min, max, step; it can be typed, and has a slider too, which `log` makes logarithmic
//   text
//   button    set(state), which gives the settings that it changes
// Any may be `disabled` or `wide`. Those with the same `group` stand together under that name.

const LOG_STEPS = 1000;

function sliderScale({ log, min, max }) {
  return log ? d3.scaleLog().domain([min, max]).range([0, LOG_STEPS]) : d3.scaleLinear();
}

function controlMarkup(control) {
  const { kind, label, min, max, step, log } = control;
  const named = control.group ? `${control.group}: ${label}` : label;
  const range = (name) => html`<input type="range" aria-label="${name}" min="${log ? 0 : min}"
    max="${log ? LOG_STEPS : max}" step="${log ? 1 : step}">`;
  if (kind === "button") return html`<button type="button">${label}</button>`;
  if (kind === "checkbox") return html`<label class="tick"><input type="checkbox"> ${label}</label>`;
  const input = {
    select: () => html`<select aria-label="${named}">${control.options.map(([, words]) => html`<option>${words}</option>`)}</select>`,
    slider: () => html`${range(named)}<output></output>`,
    number: () => html`${range(`${named}, slider`)}<input type="number" aria-label="${named}"
      min="${min}" max="${max}" step="${step === 1 ? 1 : "any"}" required>`,
    text: () => html`<textarea aria-label="${named}" rows="3"></textarea>`,
  }[kind]();
  return html`<span class="name">${label}</span><span class="inputs">${input}</span><small role="alert"></small>`;
}

// What an input says, or undefined if that is not a value that the control can take.
function valueIn(input, control, now) {
  if (input.type === "checkbox") return input.checked;
  if (control.kind === "select") return control.options[input.selectedIndex][0];
  if (control.kind === "text") return input.value;
  if (input.type === "number") return input.checkValidity() ? input.valueAsNumber : undefined;
  if (!control.log) return input.valueAsNumber;
  const scale = sliderScale(control), value = +scale.invert(input.valueAsNumber).toPrecision(3);
  if (control.step !== 1) return value;
  // Among small whole numbers a notch is less than one, and an arrow key would never move it.
  const notches = input.valueAsNumber - Math.round(scale(now));
  return Math.round(value) === now && Math.abs(notches) === 1 ? now + notches : Math.round(value);
}

function showValue(element, control, value, typing) {
  for (const input of element.querySelectorAll("input, select, textarea, button")) {
    input.disabled = Boolean(control.disabled);
    if (input === typing || control.kind === "button") continue;
    if (input.type === "checkbox") input.checked = value;
    else if (control.kind === "select") input.selectedIndex = control.options.findIndex(([it]) => it === value);
    else input.value = input.type === "range" ? sliderScale(control)(value) : value;
    if (input.type === "range") input.setAttribute("aria-valuetext", control.shown?.(value) ?? value);
  }
  d3.select(element).select("output").text(() => control.shown?.(value) ?? value);
  d3.select(element).select("small").text("");
}

// Elements are kept from one call to the next, so that a slider stays under the reader's finger.
function showControls(form, controls, state, typing) {
  const groups = d3.nest().key((control) => control.group ?? "").entries(controls);
  let sets = d3.select(form).selectAll("fieldset").data(groups, (group) => group.key);
  sets.exit().remove();
  sets = sets.enter().append("fieldset").attr("class", (group) => (group.key ? "named" : null))
    .each(function (group) { if (group.key) d3.select(this).append("legend").text(group.key); })
    .merge(sets);
  const each = sets.selectAll(".control").data((group) => group.values, (control) => control.name);
  each.exit().remove();
  each.enter().append("div").merge(each).order().each(function (control) {
    const markup = controlMarkup(control).text;
    if (this.markup !== markup) this.innerHTML = this.markup = markup;
    this.className = `control ${control.kind}${control.wide ? " wide" : ""}`;
    showValue(this, control, state[control.name], typing);
  });
}

function listen(form, current, set) {
  const controlOf = (event) => d3.select(event.target.closest(".control")).datum();
  form.addEventListener("input", (event) => {
    const control = controlOf(event), input = event.target;
    const value = valueIn(input, control, current()[control.name]);
    if (value !== undefined) return set({ [control.name]: value }, input.type === "range" ? null : input);
    const [low, high] = [control.min, control.max].map(d3.format(",~g"));
    const wanted = `Type a ${control.step === 1 ? "whole " : ""}number from ${low} to ${high}.`;
    input.closest(".control").querySelector("small").textContent = `${wanted} Still using ${current()[control.name]}.`;
  });
  form.addEventListener("click", (event) => {
    if (event.target.matches("button")) set(controlOf(event).set(current()));
  });
}
