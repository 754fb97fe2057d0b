// The anonymizer at work: on stored examples, or with a kernel on the reader's own text.

function explorer({ examples }, hasKernel) {
  const opened = (example) => ({ example, typed: examples[example].text, sent: null, answer: examples[example] });
  return {
    title: "The anonymizer",
    start: opened(0),
    settle: (state, moved) => ("example" in moved ? opened(state.example) : {}),
    controls: () => [
      { name: "example", kind: "select", label: "example", wide: true, options: examples.map((it, i) => [i, it.text]) },
      ...(hasKernel ? [
        { name: "typed", kind: "text", label: "your own text", wide: true },
        { name: "send", kind: "button", label: "Rewrite", set: ({ typed }) => ({ sent: typed }) },
      ] : []),
    ],
    request: ({ sent }) => (sent === null ? null : { text: sent }),
    view({ answer }) {
      if (!answer?.rounds.length) return html`<p>Type a sentence or two.</p>`;
      const rows = answer.rounds.map(({ name, changes, guesses, flags }) =>
        [html`<b>${name}</b><br>${marked(changes)}`, guesses.map((it) => html`${it}<br>`), flags]);
      return html`${table(["", "the adversary guesses", "flags"], rows)}<p class="note">${CHANGES_KEY}
        ${!hasKernel && "To try a text of your own, run the notebook."}</p>`;
    },
  };
}
