// One graph on a canvas: its camera, and the pointer and keys that move it.

const MAX_SCALE = 2.5,
  READABLE_SCALE = 0.8,
  CLICK_SLACK = 5;

class Pane {
  // The point of the scene at the middle of the top edge.
  #camera = { x: 0, y: 0, scale: 1 };
  #pointers = new Map();
  #travel = 0;
  #isScrolling = false;
  #isPaintDue = false;
  // Which blocks are open in the scene.
  #folding;

  // `onClick` gets a node or a block, or nothing.
  constructor(graph, state, onClick) {
    Object.assign(this, { graph, state, layout: new GraphLayout(graph, state.openKeys) });
    this.canvas = element("canvas", { tabIndex: 0, role: "img", ariaLabel: `Graph: ${graph.title}` });
    const operators = graph.nodes.filter((node) => !node.isPort).length;
    this.element = element(
      "div",
      { className: "pane" },
      element(
        "h3",
        {},
        graph.title,
        element("span", { className: "faint" }, ` ${operators} node${operators === 1 ? "" : "s"}`),
      ),
      this.canvas,
    );
    this.painter = new Painter(this.canvas);
    new ResizeObserver(() => this.repaint()).observe(this.canvas);
    this.#listenToPointers(onClick);
    this.#listenToWheelAndKeys();
  }

  // A hidden pane will have the size of the one that is shown.
  get #size() {
    const { clientWidth: width, clientHeight: height } =
      this.element.parentElement.querySelector(".pane:not([hidden]) canvas");
    return { width, height };
  }

  get #view() {
    const { x, y, scale } = this.#camera,
      { width, height } = this.#size;
    return { x: x - width / scale / 2, y, width: width / scale, height: height / scale, scale };
  }

  get #fittingScale() {
    const { width, height } = this.#size;
    return Math.min(1, width / this.scene.width, height / this.scene.height);
  }

  async arrange() {
    const folding = this.graph.blocks.map((block) => this.layout.isOpen(block)).join();
    if (folding !== this.#folding) this.scene = await this.layout.scene();
    this.#folding = folding;
    this.repaint();
  }

  repaint() {
    if (this.#isPaintDue) return;
    this.#isPaintDue = true;
    requestAnimationFrame(() => {
      this.#isPaintDue = false;
      if (!this.scene || this.element.hidden) return;
      const [width, height] = Object.values(this.#size).map((length) => Math.round(length * devicePixelRatio));
      if (this.canvas.width !== width || this.canvas.height !== height) Object.assign(this.canvas, { width, height });
      this.painter.paint(this.scene, this.#view, this.state);
    });
  }

  // Some of the graph always stays in view.
  #moveTo(x, y, scale = this.#camera.scale) {
    const clamp = (value, low, high) => Math.min(Math.max(value, low), high),
      size = this.#size;
    const width = size.width / scale,
      height = size.height / scale;
    this.#camera = {
      x: clamp(x, -0.3 * width, this.scene.width + 0.3 * width),
      y: clamp(y, -0.9 * height, this.scene.height - 0.1 * height),
      scale,
    };
    this.repaint();
  }

  #pan(dx, dy) {
    const { x, y, scale } = this.#camera;
    this.#moveTo(x + dx / scale, y + dy / scale);
  }

  zoom(factor, at = { x: this.#size.width / 2, y: this.#size.height / 2 }) {
    const scale = Math.min(Math.max(this.#camera.scale * factor, this.#fittingScale / 2), MAX_SCALE);
    const gapAbove = Math.max(0, -this.#camera.y * this.#camera.scale);
    this.#put(this.#toScene(at), at, scale);
    this.#camera.y = Math.max(this.#camera.y, -gapAbove / scale);
  }

  fit() {
    this.#moveTo(this.scene.width / 2, 0, this.#fittingScale);
  }

  // The whole graph if that can be read, and else its beginning.
  showStart() {
    const [first] = this.scene.boxes;
    if (this.#fittingScale >= READABLE_SCALE || !first) return this.fit();
    const scale = Math.min(1, Math.max(READABLE_SCALE, this.#size.width / this.scene.width));
    const fits = this.scene.width * scale <= this.#size.width + 1;
    this.#moveTo(fits ? this.scene.width / 2 : first.x + first.width / 2, first.y - HEADER_HEIGHT, scale);
  }

  // Where the top of an item is on the canvas, and at what scale.
  spotOf(item) {
    const { x, y, width } = this.scene.places.get(item),
      view = this.#view;
    return { x: (x + width / 2 - view.x) * view.scale, y: (y - view.y) * view.scale, scale: view.scale };
  }

  // What the spot leaves open is the middle, at a scale that can be read.
  show(item, spot = {}) {
    const { x, y, width, height } = this.scene.places.get(item),
      size = this.#size;
    const scale = spot.scale ?? Math.max(this.#camera.scale, READABLE_SCALE);
    this.#put(
      { x: x + width / 2, y },
      { x: spot.x ?? size.width / 2, y: spot.y ?? (size.height - height * scale) / 2 },
      scale,
    );
  }

  #put(point, at, scale) {
    this.#moveTo(point.x - (at.x - this.#size.width / 2) / scale, point.y - at.y / scale, scale);
  }

  #toScene(at) {
    const view = this.#view;
    return { x: view.x + at.x / view.scale, y: view.y + at.y / view.scale };
  }

  // A node, a folded block, or an open one by its header.
  #itemAt(at) {
    const point = this.#toScene(at);
    const holds = ({ x, y, width }, height) =>
      x <= point.x && point.x <= x + width && y <= point.y && point.y <= y + height;
    return (
      this.scene.boxes.find((box) => holds(box, box.height)) ??
      this.scene.frames.find((frame) => holds(frame, HEADER_HEIGHT))
    )?.item;
  }

  #scrollTo(at) {
    this.#moveTo(this.#camera.x, (at.y / this.#size.height) * this.scene.height - this.#view.height / 2);
  }

  #listen(type, handle) {
    this.canvas.addEventListener(
      type,
      (event) => {
        if (this.scene) handle(event, { x: event.offsetX, y: event.offsetY });
      },
      { passive: false },
    );
  }

  #listenToPointers(onClick) {
    this.#listen("pointerdown", (event, at) => {
      if (event.button !== 0) return;
      this.canvas.setPointerCapture(event.pointerId);
      this.#pointers.set(event.pointerId, at);
      this.#isScrolling = at.x > this.#size.width - OVERVIEW_WIDTH && this.scene.height > this.#view.height;
      this.#travel = this.#pointers.size > 1 || this.#isScrolling ? Infinity : 0;
      if (this.#isScrolling) this.#scrollTo(at);
    });
    this.#listen("pointermove", (event, at) => {
      const last = this.#pointers.get(event.pointerId);
      if (!last) {
        const item = this.#itemAt(at);
        this.canvas.title = item?.label ?? "";
        this.canvas.style.cursor = item ? "pointer" : "";
        return;
      }
      this.#pointers.set(event.pointerId, at);
      const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y),
        other = [...this.#pointers.values()].find((each) => each !== at);
      this.#travel += distance(at, last);
      if (this.#isScrolling) this.#scrollTo(at);
      else if (other) this.zoom((distance(at, other) + 1) / (distance(last, other) + 1), other);
      else this.#pan(last.x - at.x, last.y - at.y);
    });
    this.#listen("pointerup", (event, at) => {
      if (this.#pointers.delete(event.pointerId) && this.#travel < CLICK_SLACK) onClick(this.#itemAt(at));
    });
    this.#listen("pointercancel", (event) => this.#pointers.delete(event.pointerId));
  }

  #listenToWheelAndKeys() {
    this.#listen("wheel", (event, at) => {
      const zooms = event.ctrlKey || event.metaKey,
        unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
      // Until the graph is clicked, the wheel scrolls the page.
      if (!zooms && !this.element.parentElement.contains(document.activeElement)) return;
      event.preventDefault();
      if (zooms) this.zoom(Math.exp(-Math.min(Math.max(unit * event.deltaY, -25), 25) / 100), at);
      else this.#pan(unit * event.deltaX, unit * event.deltaY);
    });
    const actions = new Map([
      ["ArrowLeft", () => this.#pan(-80, 0)],
      ["ArrowRight", () => this.#pan(80, 0)],
      ["ArrowUp", () => this.#pan(0, -80)],
      ["ArrowDown", () => this.#pan(0, 80)],
      ["+", () => this.zoom(1.25)],
      ["=", () => this.zoom(1.25)],
      ["-", () => this.zoom(0.8)],
      ["0", () => this.fit()],
    ]);
    this.#listen("keydown", (event) => {
      if (!actions.has(event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      actions.get(event.key)();
    });
  }
}
