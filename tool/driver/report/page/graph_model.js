// A graph's nodes and edges, and the tree of blocks in which it is folded.
// A block is a run of consecutive nodes. Producers come first, so blocks never form a cycle.

const MAX_SCOPE_DEPTH = 12, MAX_LOOSE_PORTS = 8;
// Layout takes more than linear time, so a larger block is cut into parts.
const MAX_CHILDREN = 80;

function readGraph({ title, tensors, nodes }) {
  const graph = { title, nodes, blocks: [] };
  graph.tensors = tensors.map(([name, type, isConstant, elements]) => ({ name, type, isConstant, elements, readers: [] }));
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
    const key = `${outer}${name}/`, inner = groupByScope(graph, nodes.slice(start, end), depth + 1, key);
    if (inner.length === 1) inner[0].label = `${name}/${inner[0].label}`;
    children.push(inner.length === 1 ? inner[0] : makeBlock(graph, key, name, inner));
  }
  return children;
}

// Cuts where the fewest tensors cross.
function cutIntoParts(graph, key, children) {
  const parts = [], crossings = (end) => graph.crossings[children[end - 1].last];
  for (let start = 0, end; start < children.length; start = end) {
    end = children.length;
    if (end - start > MAX_CHILDREN) {
      const latest = Math.min(start + MAX_CHILDREN, children.length - MAX_CHILDREN / 4);
      end = start + MAX_CHILDREN / 2;
      for (let other = end; other <= latest; ++other) if (crossings(other) < crossings(end)) end = other;
    }
    const run = children.slice(start, end);
    const part = makeBlock(graph, `${key}\n${run[0].first}`, `nodes ${run[0].first + 1} to ${run.at(-1).last + 1}`, run);
    parts.push(Object.assign(part, { isPart: true }));
  }
  return parts;
}

// Blocks of one key fold together, in both graphs.
function makeBlock(graph, key, label, children) {
  for (let level = 0; children.length > MAX_CHILDREN; ++level) children = cutIntoParts(graph, `${key}\n${level}`, children);
  const first = children[0]?.first ?? 0, last = children.at(-1)?.last ?? -1;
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

// A small graph starts unfolded, a larger one with as many of its largest blocks open as still give an overview.
function keysOpenAtFirst(graphs) {
  const SMALL = 200, OVERVIEW = 60, MAX_UNSCOPED = 1000;
  const isSmall = graphs.every((graph) => graph.nodes.length <= SMALL), keys = new Set();
  for (const graph of graphs) {
    const largestFirst = graph.blocks.toSorted((a, b) => b.count - a.count);
    // Blocks of one size are alike, so they open together.
    let shown = 1, smallestOpen = graph.root.count;
    largestFirst.forEach((block, i) => {
      shown += block.children.length - 1;
      if ((isSmall || shown <= OVERVIEW) && largestFirst[i + 1]?.count !== block.count) smallestOpen = block.count;
    });
    for (const block of graph.blocks) {
      if (block.count >= smallestOpen || (block.isPart && graph.nodes.length <= MAX_UNSCOPED)) keys.add(block.key);
    }
  }
  return keys;
}
