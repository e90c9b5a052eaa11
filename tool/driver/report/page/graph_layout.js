// Places a graph. Each open block is laid out by itself, so folding one redoes only the blocks around it.

const BOX_HEIGHT = 38,
  FOLDED_HEIGHT = 46;

class GraphLayout {
  // Repeated layers have the same layout.
  static #known = new Map();
  #links = new Map();
  #layouts = new Map();
  #pausedAt = 0;

  constructor(graph, openKeys) {
    Object.assign(this, { graph, openKeys });
    for (const block of graph.blocks) this.#links.set(block, new Set());
    for (const edge of graph.edges) {
      for (const [item, link] of GraphLayout.#steps(edge.from, edge.to).flat()) this.#links.get(item.parent).add(link);
    }
  }

  // The links that an edge follows from either end, through the blocks around that end, to the block that has both.
  static #steps(from, to) {
    const down = [],
      up = [],
      holds = (block, item) => block.first <= item.first && item.last <= block.last;
    for (; !holds(from.parent, to); from = from.parent) down.push([from, `${from.index}>${EXIT}`]);
    for (; to.parent !== from.parent; to = to.parent) up.push([to, `${ENTRY}>${to.index}`]);
    const link = `${from.index}>${to.index}`;
    return [
      [...down, [from, link]],
      [...up, [to, link]],
    ];
  }

  isOpen(item) {
    return item.children !== undefined && (!item.parent || this.openKeys.has(item.key));
  }

  // Gives what is to be drawn. `places` has the rectangle of each node and block in it.
  async scene() {
    this.#pausedAt = performance.now();
    const size = await this.#sizeOf(this.graph.root);
    const scene = { ...size, frames: [], boxes: [], edges: [], places: new Map() },
      shownAs = [];
    const place = (item, rectangle) => {
      scene.places.set(item, Object.assign(rectangle, { item }));
      if (!this.isOpen(item)) {
        for (let i = item.first; i <= item.last; ++i) shownAs[i] = item;
        scene.boxes.push(rectangle);
        return;
      }
      if (item.parent) scene.frames.push(rectangle);
      this.#layouts.get(item).children.forEach((child, i) => {
        place(item.children[i], { ...child, x: rectangle.x + child.x, y: rectangle.y + child.y });
      });
    };
    place(this.graph.root, { x: 0, y: 0, ...size });
    const drawn = new Set();
    for (const edge of this.graph.edges) {
      const from = shownAs[edge.from.first],
        to = shownAs[edge.to.first],
        key = `${from.first}>${to.first}`;
      if (from !== to && !drawn.has(key)) scene.edges.push(this.#route(from, to, scene.places));
      drawn.add(key);
    }
    return scene;
  }

  async #sizeOf(item) {
    if (!this.isOpen(item)) {
      const letters = Math.max(1.2 * titleOf(item).length, subtitleOf(item).length);
      return {
        width: 20 * Math.ceil(Math.min(Math.max(5.8 * letters + 16, 140), 240) / 20),
        height: item.children ? FOLDED_HEIGHT : BOX_HEIGHT,
      };
    }
    const sizes = [];
    for (const child of item.children) sizes.push(await this.#sizeOf(child));
    const links = [...this.#links.get(item)],
      signature = JSON.stringify([sizes, links]);
    if (!GraphLayout.#known.has(signature)) {
      await this.#pause();
      GraphLayout.#known.set(signature, layOutBlock(sizes, links));
    }
    const layout = GraphLayout.#known.get(signature);
    this.#layouts.set(item, layout);
    return { width: layout.width, height: layout.height };
  }

  // Lets the page answer during a long layout.
  async #pause() {
    if (performance.now() - this.#pausedAt < 30) return;
    await new Promise((resume) => setTimeout(resume));
    this.#pausedAt = performance.now();
  }

  #route(from, to, places) {
    const [down, up] = GraphLayout.#steps(from, to);
    const follow = (steps, isDown) => {
      const start = places.get(steps[0][0]);
      const points = [{ x: start.x + start.width / 2, y: start.y + (isDown ? start.height : 0) }];
      steps.forEach(([item, link], i) => {
        // Straight past the taller neighbours in its rank.
        const { y, height, clearance } = places.get(item);
        points.push({ x: points.at(-1).x, y: isDown ? y + height + clearance : y - clearance });
        if (!isDown && i === steps.length - 1) return;
        const origin = places.get(item.parent),
          lane = this.#layouts.get(item.parent).lanes.get(link);
        for (const point of isDown ? lane : lane.toReversed())
          points.push({ x: origin.x + point.x, y: origin.y + point.y });
      });
      return points;
    };
    const points = [...follow(down, true), ...follow(up, false).reverse()];
    return { from, to, points, ...boundsOf(points) };
  }
}

function titleOf(item) {
  return item.children || item.isPort ? item.label : item.op;
}

function subtitleOf(item) {
  return item.children ? `${item.count} nodes` : item.type;
}
