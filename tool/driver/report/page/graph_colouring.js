// What colour a node or a block has. Colours are names of the style sheet's variables.

// The most urgent first.
const MARKS = new Map([
  ["fault", { word: "first difference", colour: "bad" }],
  ["miss", { word: "near miss", colour: "miss" }],
  ["added", { word: "added", colour: "good" }],
  ["removed", { word: "removed", colour: "before" }],
  ["changed", { word: "changed", colour: "after" }],
]);

// `lookOf` gives a colour with its strength, and a short text or the shares of the marks.
class Colouring {
  #looks = new Map();

  lookOf(item) {
    if (!this.#looks.has(item)) this.#looks.set(item, this.compute(item));
    return this.#looks.get(item);
  }
}

class MarkColouring extends Colouring {
  name = "changes";

  compute(item) {
    const nodes = nodesIn(item);
    const shares = [...MARKS]
      .map(([mark, { colour }]) => ({
        mark,
        colour,
        share: nodes.filter((node) => node.mark === mark).length / nodes.length,
      }))
      .filter(({ share }) => share > 0);
    if (!item.children) return { colour: shares[0]?.colour, strength: 0.16 };
    return { colour: shares[0]?.mark === "fault" ? shares[0].colour : undefined, strength: 0.16, shares };
  }
}

class MeasureColouring extends Colouring {
  #low = Infinity;
  #high = 0;

  constructor({ name, kind }, index, graphs) {
    super();
    Object.assign(this, { name, kind, index });
    const measured = graphs.flatMap((graph) => graph.nodes).filter((node) => node.values.has(index));
    this.ranking = measured
      .filter((node) => node.graph === graphs.at(-1))
      .sort((a, b) => b.values.get(index) - a.values.get(index));
    for (const value of measured
      .map((node) => node.values.get(index))
      .filter((each) => each > 0 && each < Number.MAX_VALUE)) {
      [this.#low, this.#high] = [Math.min(this.#low, value), Math.max(this.#high, value)];
    }
  }

  valueOf(item) {
    const values = nodesIn(item)
      .map((node) => node.values.get(this.index))
      .filter((value) => value !== undefined);
    return values.length > 0 ? values.reduce((a, b) => (this.kind === "error" ? Math.max(a, b) : a + b)) : undefined;
  }

  format(value) {
    if (this.kind === "share") return `${(100 * value).toFixed(1)}%`;
    if (this.kind === "error") return value === 0 ? "0" : value === Number.MAX_VALUE ? "inf" : value.toExponential(1);
    const [amount, unit] = value < 1 ? [1000 * value, "us"] : value < 1000 ? [value, "ms"] : [value / 1000, "s"];
    return `${Number(amount.toPrecision(3))} ${unit}`;
  }

  compute(item) {
    const value = this.valueOf(item);
    if (value === undefined) return {};
    // A block is held to its siblings, since its sum is beyond any node's.
    const high = item.children
      ? Math.max(this.#high, ...item.parent.children.map((each) => this.valueOf(each) ?? 0))
      : this.#high;
    const heat =
      this.kind === "error" ? Math.log((2 * value) / this.#low) / Math.log((2 * this.#high) / this.#low) : value / high;
    return {
      colour: value > 0 ? "heat" : undefined,
      strength: 0.05 + 0.55 * (heat < 1 ? heat : 1),
      text: this.format(value),
    };
  }
}
