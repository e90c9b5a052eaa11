// Lays out the children of one block with dagre. A link is "FROM>TO", with indices of children.

const HEADER_HEIGHT = 24,
  PADDING = 12;
// They stand for what lies before and after a block, so that edges to there get a lane inside it.
const ENTRY = "entry",
  EXIT = "exit";
// dagre takes seconds for a thousand long edges.
const MAX_LINKS = 160;

function boundsOf(rectangles) {
  let left = Infinity,
    top = Infinity,
    right = -Infinity,
    bottom = -Infinity;
  for (const { x, y, width = 0, height = 0 } of rectangles) {
    [left, top] = [Math.min(left, x), Math.min(top, y)];
    [right, bottom] = [Math.max(right, x + width), Math.max(bottom, y + height)];
  }
  return rectangles.length
    ? { x: left, y: top, width: right - left, height: bottom - top }
    : { x: 0, y: 0, width: 0, height: 0 };
}

// Those between whose ends there is a longer path, so that the order of the children holds without them.
function shortcutsAmong(edges) {
  const successors = new Map(),
    reached = new Map();
  for (const { v, w } of edges) successors.set(v, [...(successors.get(v) ?? []), w]);
  const beyondNext = (v) => {
    const further = (w) => [...(successors.get(w) ?? []), ...beyondNext(w)];
    if (!reached.has(v)) reached.set(v, new Set(successors.get(v)?.flatMap(further)));
    return reached.get(v);
  };
  return edges.filter(({ v, w }) => beyondNext(v).has(w));
}

function runDagre(nodes, edges) {
  const ends = [ENTRY, EXIT]
    .filter((end) => edges.some(({ v, w }) => v === end || w === end))
    .map((v) => ({ v, width: 1, height: 1 }));
  const run = (more) =>
    dagre.layout([...nodes, ...ends], [...edges, ...more], { nodesep: 16, edgesep: 10, ranksep: 22 }, {});
  if (nodes.length > 0) run([]);
  // Lanes begin at the entry, and would cross the nodes above it.
  const tooHigh = nodes.filter(({ v, y }) => ends[0]?.v === ENTRY && y <= ends[0].y && !edges.some(({ w }) => w === v));
  if (tooHigh.length > 0) run(tooHigh.map(({ v }) => ({ v: ENTRY, w: v })));
}

// Gives the block's size, its children's rectangles, and for each link the lane in which it passes other ranks.
function layOutBlock(sizes, links) {
  const nodes = sizes.map((size, i) => ({ v: `${i}`, ...size }));
  const edges = links.map((link) => link.split(">")).map(([v, w]) => ({ v, w }));
  const bundled = new Set(edges.length > MAX_LINKS ? shortcutsAmong(edges) : []);
  runDagre(
    nodes,
    edges.filter((edge) => !bundled.has(edge)),
  );

  const rankHeights = new Map();
  for (const { y, height } of nodes) rankHeights.set(y, Math.max(height, rankHeights.get(y) ?? 0));
  const children = nodes.map(({ x, y, width, height }) => ({
    x: x - width / 2,
    y: y - height / 2,
    width,
    height,
    clearance: (rankHeights.get(y) - height) / 2,
  }));
  // The bundle runs down the right side.
  const side = Math.max(...children.map(({ x, width }) => x + width)) + PADDING,
    ranks = [...rankHeights.keys()].sort((a, b) => a - b);
  const besideAll = ({ v, w }) =>
    ranks.filter((y) => y > (nodes[v]?.y ?? -Infinity) && y < (nodes[w]?.y ?? Infinity)).map((y) => ({ x: side, y }));
  const lanes = edges.map((edge) =>
    (bundled.has(edge) ? besideAll(edge) : edge.points.slice(1, -1))
      .filter(({ y }) => rankHeights.has(y))
      .flatMap(({ x, y }) => [
        { x, y: y - rankHeights.get(y) / 2 },
        { x, y: y + rankHeights.get(y) / 2 },
      ]),
  );

  const all = [...children, ...lanes.flat()],
    bounds = boundsOf(all);
  for (const each of all) {
    each.x += PADDING - bounds.x;
    each.y += HEADER_HEIGHT - bounds.y;
  }
  return {
    width: bounds.width + 2 * PADDING,
    height: bounds.height + HEADER_HEIGHT + PADDING,
    children,
    lanes: new Map(links.map((link, i) => [link, lanes[i]])),
  };
}
