// A graph's nodes and edges, and the tree of blocks in which it is folded.
// A block is a run of consecutive nodes. Producers come first, so blocks never form a cycle.

const MAX_SCOPE_DEPTH = 12,
  MAX_LOOSE_PORTS = 8;
// Layout takes more than linear time, so a larger block is cut into parts.
const MAX_CHILDREN = 80;

function readGraph({ title, tensors, nodes }) {
  const graph = { title, nodes, blocks: [] };
  graph.tensors = tensors.map(([name, type, isConstant, elements]) => ({
    name,
    type,
    isConstant,
    elements,
    readers: [],
  }));
  nodes.forEach((node, index) => {
    Object.assign(node, { graph, first: index, last: index, count: 1, values: new Map(node.values) });
    node.inputs = node.inputs.map((i) => graph.tensors[i]);
    node.outputs = node.outputs.map((i) => graph.tensors[i]);
    node.path = (node.scope ?? "").split("/").filter(Boolean).slice(0, MAX_SCOPE_DEPTH);
    node.type = (node.isPort ? [...node.inputs, ...node.outputs] : node.outputs)[0]?.type ?? "";
    for (const tensor of node.outputs) tensor.producer = node;
    for (const tensor of new Set(node.inputs)) tensor.readers.push(node);
  });
  for (const op of ["input", "output"]) {
    const ports = nodes.filter((node) => node.isPort && node.op === op && !node.scope);
    if (ports.length > MAX_LOOSE_PORTS) for (const port of ports) port.path = [`${op}s`];
  }
  graph.edges = nodes.flatMap((from) => readersOf(from).map((to) => ({ from, to })));
  graph.crossings = countCrossings(nodes);
  graph.root = makeBlock(graph, "", "", groupByScope(graph, nodes, 0, ""));
  return graph;
}

function readersOf(node) {
  return [...new Set(node.outputs.flatMap((tensor) => tensor.readers))];
}

// For each node: how many of the nodes up to it are read after it.
function countCrossings(nodes) {
  const steps = new Int32Array(nodes.length);
  for (const node of nodes) {
    ++steps[node.first];
    --steps[readersOf(node).reduce((last, reader) => Math.max(last, reader.first), node.first)];
  }
  let open = 0;
  return steps.map((step) => (open += step));
}

function groupByScope(graph, nodes, depth, outer) {
  const children = [];
  for (let start = 0, end; start < nodes.length; start = end) {
    const name = nodes[start].path[depth];
    end = start + 1;
    // Nodes without a scope, as rewrites and exporters make them, do not end the one around them.
    for (let i = end; name !== undefined && i < nodes.length && (nodes[i].path[depth] ?? name) === name; ++i) {
      if (nodes[i].path[depth] === name) end = i + 1;
    }
    if (end === start + 1) {
      children.push(nodes[start]);
      continue;
    }
    const key = `${outer}${name}/`,
      inner = groupByScope(graph, nodes.slice(start, end), depth + 1, key);
    if (inner.length === 1) inner[0].label = `${name}/${inner[0].label}`;
    children.push(inner.length === 1 ? inner[0] : makeBlock(graph, key, name, inner));
  }
  return children;
}

// Cuts where the fewest tensors cross.
function cutIntoParts(graph, key, children) {
  const parts = [],
    crossings = (end) => graph.crossings[children[end - 1].last];
  for (let start = 0, end; start < children.length; start = end) {
    end = children.length;
    if (end - start > MAX_CHILDREN) {
      const latest = Math.min(start + MAX_CHILDREN, children.length - MAX_CHILDREN / 4);
      end = start + MAX_CHILDREN / 2;
      for (let other = end; other <= latest; ++other) if (crossings(other) < crossings(end)) end = other;
    }
    const run = children.slice(start, end);
    const part = makeBlock(
      graph,
      `${key}\n${run[0].first}`,
      `nodes ${run[0].first + 1} to ${run.at(-1).last + 1}`,
      run,
    );
    parts.push(Object.assign(part, { isPart: true }));
  }
  return parts;
}

// Blocks of one key fold together, in both graphs.
function makeBlock(graph, key, label, children) {
  for (let level = 0; children.length > MAX_CHILDREN; ++level)
    children = cutIntoParts(graph, `${key}\n${level}`, children);
  const first = children[0]?.first ?? 0,
    last = children.at(-1)?.last ?? -1;
  const block = { graph, key, label, children, first, last, count: last - first + 1 };
  children.forEach((child, index) => Object.assign(child, { parent: block, index }));
  graph.blocks.push(block);
  return block;
}

function nodesIn(item) {
  return item.graph.nodes.slice(item.first, item.last + 1);
}

function blocksAround(item) {
  return item.parent ? [...blocksAround(item.parent), item.parent] : [];
}

// A small graph starts unfolded, and in a larger one the blocks that hold much of it. Folded parts tell little, so
// they are open while that is quick. The first graph decides for the blocks that both have.
function keysOpenAtFirst(graphs) {
  const SMALL = 200,
    QUICK = 1200,
    LARGE_SHARE = 0.25;
  const size = Math.max(...graphs.map((graph) => graph.nodes.length));
  const opens = (block) =>
    size <= (block.isPart ? QUICK : SMALL) || block.count > LARGE_SHARE * block.graph.nodes.length;
  const byKey = new Map(
    graphs
      .flatMap((graph) => graph.blocks)
      .reverse()
      .map((block) => [block.key, block]),
  );
  return new Set([...byKey.values()].filter(opens).map((block) => block.key));
}
