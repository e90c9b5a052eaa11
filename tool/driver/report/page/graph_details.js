// The panel beside the graphs: one node in full, or a list of nodes.

const MAX_LISTED = 100,
  MAX_READERS = 6;

class Details {
  // `onPick` gets the node whose link was clicked.
  constructor(panel, measures, onPick) {
    Object.assign(this, { panel, measures, onPick });
  }

  #replace(...children) {
    this.panel.replaceChildren(...children.flat(2).filter(Boolean));
    this.panel.scrollTop = 0;
  }

  #link(node, ...children) {
    return element("button", { className: "link", onclick: () => this.onPick(node) }, ...children);
  }

  static #faint(text) {
    return element("span", { className: "faint" }, text);
  }

  static #part(title, rows) {
    return rows.length > 0 && [element("h4", {}, title), rows];
  }

  showHelp() {
    this.#replace(
      [
        "Click a node for its inputs, attributes and history.",
        "Click a block to unfold it, and its name to fold it.",
        "Drag to pan. Pinch, or turn the wheel with Ctrl, to zoom.",
      ].map((line) => element("p", { className: "faint" }, line)),
    );
  }

  showList(title, nodes, noteOf) {
    this.#replace(
      element("h3", {}, title),
      element(
        "ul",
        {},
        ...nodes
          .slice(0, MAX_LISTED)
          .map((node) =>
            element(
              "li",
              {},
              this.#link(node, element("b", {}, node.op), " ", node.label),
              " ",
              Details.#faint(noteOf(node)),
            ),
          ),
      ),
      nodes.length > MAX_LISTED && Details.#faint(`and ${nodes.length - MAX_LISTED} more`),
    );
  }

  // `back` is a button that leads to the list which the node is from.
  showNode(node, back) {
    const row = (...children) => element("p", {}, ...children),
      mark = MARKS.get(node.mark);
    const tensorRow = (tensor, ...more) =>
      row(
        tensor.producer && tensor.producer !== node ? this.#link(tensor.producer, tensor.name) : tensor.name,
        " ",
        Details.#faint(
          `${tensor.isConstant ? "constant " : ""}${tensor.type}${tensor.elements ? ` = ${tensor.elements}` : ""}`,
        ),
        ...more,
      );
    const readers = (tensor) =>
      tensor.readers
        .slice(0, MAX_READERS)
        .flatMap((reader, i) => [i ? ", " : " → ", this.#link(reader, reader.op)])
        .concat(tensor.readers.length > MAX_READERS ? ", …" : []);
    this.#replace(
      back,
      element(
        "h3",
        {},
        node.op,
        " ",
        mark ? element("span", { className: "mark", style: `--mark: var(--${mark.colour})` }, mark.word) : "",
      ),
      row(node.label, " ", Details.#faint(`(${node.graph.title})`)),
      (node.notes ?? []).map(([text, tone]) => element("p", { className: `note ${tone}` }, text)),
      [...node.values].map(([index, value]) =>
        row(Details.#faint(`${this.measures[index].name}: `), this.measures[index].format(value)),
      ),
      Details.#part("Rewrites", (node.rewrites ?? []).map(Details.#card).filter(Boolean)),
      Details.#part(
        "Differences",
        (node.differences ?? []).map((phrase) => row(phrase)),
      ),
      Details.#part(
        "Inputs",
        node.inputs.map((tensor) => tensorRow(tensor)),
      ),
      Details.#part(
        "Outputs",
        node.outputs.map((tensor) => tensorRow(tensor, ...readers(tensor))),
      ),
      Details.#part(
        "Attributes",
        (node.attributes ?? []).map(([name, text]) => row(Details.#faint(`${name} `), text)),
      ),
    );
  }

  // A copy of its card in the list of rewrites, which leaves out those of a very long pass.
  static #card(index) {
    const card = document.getElementById(`rewrite${index}`);
    if (!card) return undefined;
    const copy = element("figure", {}, ...card.cloneNode(true).children);
    const pass = card.closest("details").querySelector("summary").firstChild.textContent.trim(),
      caption = copy.firstChild;
    if (caption.textContent !== pass) caption.prepend(`${pass}: `);
    return copy;
  }
}
