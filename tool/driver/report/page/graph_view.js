// Ties the graphs, the tools and the panel together.

class GraphView {
  #work = Promise.resolve();
  #jobs = 0;
  // The nodes that the panel lists, if any.
  #list;

  constructor(root) {
    const data = JSON.parse(root.querySelector("script").textContent);
    this.root = root;
    this.graphs = data.sides.map(readGraph);
    this.nodes = this.graphs.flatMap((graph) => graph.nodes);
    const measures = data.measures.map((measure, i) => new MeasureColouring(measure, i, this.graphs));
    this.colourings = [new MarkColouring(), ...measures];
    this.state = { openKeys: keysOpenAtFirst(this.graphs), colouring: this.colourings[0], related: new Set() };
    this.details = new Details(root.querySelector("aside"), measures, (node) => this.#select(node));
    this.panes = this.graphs.map((graph) => new Pane(graph, this.state, (item) => this.#click(item)));
    root.querySelector(".panes").append(...this.panes.map((pane) => pane.element));
    root.hidden = false;
    this.#addSearch();
    this.#addLegend();
    this.#addSelectors();
    this.#addButtons();
    this.#addLinks();
    this.#rearrange(
      () => {},
      () => this.panes.forEach((pane) => pane.showStart()),
    );
    const fault = this.nodes.findLast((node) => node.mark === "fault");
    if (fault) this.#select(fault);
    else if (this.graphs.length === 1 && measures.length > 0) this.#colourBy(1);
    else this.#showList();
  }

  #tool(name) {
    return this.root.querySelector(`[name=${name}]`);
  }

  #paneOf(item) {
    return this.panes[this.graphs.indexOf(item.graph)];
  }

  #repaint() {
    for (const pane of this.panes) pane.repaint();
  }

  // Layouts pause for the page, so they wait for each other. `look` gets what `change` gave.
  #rearrange(change, look) {
    this.root.ariaBusy = ++this.#jobs > 0;
    this.#work = this.#work
      .then(async () => {
        const given = change();
        for (const pane of this.panes) await pane.arrange();
        look(given);
      })
      .catch((error) => {
        this.details.showList(`The graph could not be laid out: ${error.message}`, []);
        reportError(error);
      })
      .finally(() => {
        this.root.ariaBusy = --this.#jobs > 0;
      });
  }

  #click(item) {
    if (item?.children) this.#toggle(item);
    else if (item) this.#select(item, this.#paneOf(item).spotOf(item));
    else this.#showList(this.#list);
  }

  // The block stays under the pointer, and its namesake in the other graph comes level with it.
  #toggle(block) {
    const { openKeys } = this.state,
      spot = this.#paneOf(block).spotOf(block);
    this.#rearrange(
      () => openKeys.delete(block.key) || openKeys.add(block.key),
      () => {
        for (const pane of this.panes) {
          const same = pane.graph === block.graph ? block : pane.graph.blocks.find((each) => each.key === block.key);
          if (pane.scene.places.has(same)) pane.show(same, same === block ? spot : { ...spot, x: undefined });
        }
      },
    );
  }

  // The node's partner, or else what its rewrites left, or else the first partner downstream.
  #counterpartOf(node, related) {
    const other = this.graphs.find((graph) => graph !== node.graph);
    const heir = other?.nodes[node.partner] ?? related.find((each) => each.graph === other);
    if (!other || heir) return heir;
    const seen = new Set([node]);
    for (const each of seen) {
      if (each.partner !== undefined) return other.nodes[each.partner];
      for (const reader of readersOf(each)) seen.add(reader);
    }
    return undefined;
  }

  // Without a spot to stay at, the node comes to the middle.
  #select(node, spot) {
    const rewrites = new Set(node.rewrites);
    const related = this.nodes.filter(
      (each) =>
        each === node ||
        (each.graph !== node.graph && each.first === node.partner) ||
        each.rewrites?.some((rewrite) => rewrites.has(rewrite)),
    );
    const counterpart = this.#counterpartOf(node, related),
      shown = counterpart ? [node, counterpart] : [node];
    Object.assign(this.state, { selected: node, related: new Set(related) });
    this.details.showNode(
      node,
      this.#list &&
        element("button", { className: "link", onclick: () => this.#showList(this.#list) }, `← ${this.#list.title}`),
    );
    if (this.#paneOf(node).element.hidden) this.#showSides(`${this.graphs.indexOf(node.graph)}`);
    this.#rearrange(
      () => shown.flatMap(blocksAround).forEach((block) => this.state.openKeys.add(block.key)),
      () => {
        this.#paneOf(node).show(node, spot);
        if (counterpart)
          this.#paneOf(counterpart).show(counterpart, { ...this.#paneOf(node).spotOf(node), x: undefined });
      },
    );
  }

  // Other nodes fade, unless the list is a ranking.
  #showList(list) {
    this.#list = list;
    const found =
      list && !list.noteOf ? new Set(list.nodes.flatMap((node) => [node, ...blocksAround(node)])) : undefined;
    Object.assign(this.state, { selected: undefined, related: new Set(), found });
    const sideOf = (node) => (this.graphs.length > 1 ? `(${node.graph.title})` : "");
    if (list) this.details.showList(list.title, list.nodes, (node) => `${list.noteOf?.(node) ?? ""} ${sideOf(node)}`);
    else this.details.showHelp();
    for (const button of this.root.querySelectorAll(".legend button"))
      button.ariaPressed = button.textContent === list?.title;
    this.#repaint();
  }

  #addSearch() {
    const search = this.root.querySelector("input");
    const textOf = (node) =>
      (node.text ??= [
        node.op,
        node.label,
        ...[...node.outputs, ...node.inputs.filter((tensor) => !tensor.producer)].map((tensor) => tensor.name),
      ]
        .join("\n")
        .toLowerCase());
    const find = () => {
      const wanted = search.value.trim().toLowerCase(),
        isExact = (node) => node.label.toLowerCase() === wanted;
      const nodes = this.nodes.filter((node) => textOf(node).includes(wanted)).sort((a, b) => isExact(b) - isExact(a));
      this.#showList(wanted ? { title: `${nodes.length} found`, nodes } : undefined);
    };
    search.addEventListener("input", find);
    search.addEventListener("keydown", (event) => {
      if (event.key !== "Enter") return;
      if (!this.#list) find();
      const nodes = this.#list?.nodes ?? [],
        at = nodes.indexOf(this.state.selected);
      if (nodes.length > 0) this.#select(nodes.at((event.shiftKey ? Math.max(at, 0) - 1 : at + 1) % nodes.length));
    });
  }

  #addLegend() {
    for (const [mark, { word, colour }] of MARKS) {
      // A pair counts once.
      const nodes = this.nodes.filter(
        (node) =>
          node.mark === mark &&
          (node.graph === this.graphs.at(-1) || this.graphs.at(-1).nodes[node.partner]?.mark !== mark),
      );
      const list = { title: `${word}: ${nodes.length}`, nodes };
      const onclick = () => this.#showList(this.#list === list ? undefined : list);
      if (nodes.length === 0) continue;
      this.root
        .querySelector(".legend")
        .append(element("button", { className: "mark", style: `--mark: var(--${colour})`, onclick }, list.title));
    }
  }

  #colourBy(index) {
    const colouring = (this.state.colouring = this.colourings[index]);
    this.#tool("colouring").selectedIndex = index;
    const noteOf = (node) => colouring.lookOf(node).text;
    this.#showList(colouring.ranking && { title: `By ${colouring.name}`, nodes: colouring.ranking, noteOf });
  }

  #showSides(choice) {
    this.#tool("sides").value = choice;
    this.panes.forEach((pane, i) => {
      pane.element.hidden = choice !== "both" && choice !== `${i}`;
    });
  }

  #addSelectors() {
    const colouring = this.#tool("colouring"),
      sides = this.#tool("sides");
    colouring.append(...this.colourings.map(({ name }) => new Option(`Colour by ${name}`)));
    colouring.hidden = this.colourings.length === 1;
    colouring.addEventListener("change", () => this.#colourBy(colouring.selectedIndex));
    sides.append(
      new Option("Side by side", "both"),
      ...this.graphs.map(({ title }, i) => new Option(`Only ${title}`, i)),
    );
    sides.hidden = this.graphs.length === 1;
    sides.addEventListener("change", () => this.#showSides(sides.value));
    if (matchMedia("(max-width: 40rem)").matches) this.#showSides(`${this.graphs.length - 1}`);
  }

  #addButtons() {
    const { openKeys } = this.state,
      eachPane = (act) => () => this.panes.filter((pane) => pane.scene).forEach(act);
    const keepPlace = () => {
      const { selected } = this.state,
        pane = selected && this.#paneOf(selected);
      if (pane?.scene.places.has(selected)) this.#select(selected);
      else eachPane((each) => each.showStart())();
    };
    const unfold = () => this.graphs.forEach((graph) => graph.blocks.forEach((block) => openKeys.add(block.key)));
    this.#tool("fold").onclick = () => this.#rearrange(() => openKeys.clear(), keepPlace);
    this.#tool("unfold").onclick = () => this.#rearrange(unfold, keepPlace);
    this.#tool("fold").parentElement.hidden = this.graphs.every((graph) => graph.blocks.length === 1);
    this.#tool("in").onclick = eachPane((pane) => pane.zoom(1.4));
    this.#tool("out").onclick = eachPane((pane) => pane.zoom(1 / 1.4));
    this.#tool("fit").onclick = eachPane((pane) => pane.fit());
  }

  // Cells, bars and cards that name a node lead to it.
  #addLinks() {
    const byLabel = this.graphs.map(
      (graph) => new Map(graph.nodes.filter((node) => !node.isPort).map((node) => [node.label, node])),
    );
    for (const cell of document.querySelectorAll("td[data-node]")) {
      if (!byLabel.some((map) => map.has(cell.dataset.node))) delete cell.dataset.node;
    }
    document.body.classList.add("has-graph");
    document.addEventListener("click", ({ target }) => {
      const link = target.closest("[data-node]");
      const maps = link?.closest("svg.before") ? byLabel : byLabel.toReversed();
      const node = link && maps.map((map) => map.get(link.dataset.node)).find(Boolean);
      if (!node) return;
      this.#select(node);
      this.root.scrollIntoView({ block: "nearest" });
    });
  }
}

new GraphView(document.getElementById("graph"));
