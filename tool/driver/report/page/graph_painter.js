// Draws the part of a scene that is in view. The smaller it is, the less detail it gets.

const MIN_SCALE_FOR_TEXT = 0.4,
  MIN_SCALE_FOR_CURVES = 0.15,
  MIN_SCALE_FOR_EDGES = 0.03,
  OVERVIEW_WIDTH = 14;
const TITLE_FONT = "600 12px system-ui, sans-serif",
  SMALL_FONT = "10.5px system-ui, sans-serif";

class Painter {
  #context;
  #style;
  #colours = new Map();
  #fitted = new Map();
  // The dots of the scroll bar, and all that they depend on.
  #rows;
  #rowsBasis = [];

  constructor(canvas) {
    this.#context = canvas.getContext("2d", { alpha: false });
    this.#style = getComputedStyle(canvas);
  }

  // `view` is the rectangle of the scene to show, with its scale. `state` has the colouring, and what is selected or found.
  paint(scene, view, state) {
    const context = this.#context,
      zoom = view.scale * devicePixelRatio;
    const inView = ({ x, y, width, height }) =>
      x < view.x + view.width && view.x < x + width + 1 && y < view.y + view.height && view.y < y + height;
    this.#colours.clear();
    context.setTransform(zoom, 0, 0, zoom, -view.x * zoom, -view.y * zoom);
    this.#fill("page", 1, () => context.rect(view.x, view.y, view.width + 1, view.height + 1));
    const frames = scene.frames.filter(inView),
      edges = scene.edges.filter(inView),
      boxes = scene.boxes.filter(inView);
    if (view.scale < MIN_SCALE_FOR_CURVES) {
      this.#sketch(edges, boxes, view, state);
    } else {
      for (const frame of frames) this.#frame(frame, view);
      this.#edges(edges, view, "faint", 1);
      this.#edges(
        edges.filter(({ from, to }) => state.selected === from || state.selected === to),
        view,
        "text",
        1.8,
      );
      for (const box of boxes) this.#box(box, view, state);
      if (view.scale >= MIN_SCALE_FOR_TEXT) for (const frame of frames) this.#header(frame, state);
    }
    if (scene.height > view.height) this.#overview(scene, view, state);
  }

  #colour(name) {
    if (!this.#colours.has(name)) this.#colours.set(name, this.#style.getPropertyValue(`--${name}`));
    return this.#colours.get(name);
  }

  // Without `trace`, these two use the last path again.
  #fill(colour, alpha, trace) {
    this.#prepare({ fillStyle: this.#colour(colour), globalAlpha: alpha }, trace).fill();
  }

  #stroke(colour, lineWidth, trace) {
    this.#prepare({ strokeStyle: this.#colour(colour), globalAlpha: 1, lineWidth }, trace).stroke();
  }

  #prepare(settings, trace) {
    if (trace) this.#context.beginPath();
    trace?.();
    return Object.assign(this.#context, settings);
  }

  #block(colour, alpha, x, y, width, height) {
    this.#prepare({ fillStyle: this.#colour(colour), globalAlpha: alpha }).fillRect(x, y, width, height);
  }

  #text(text, font, colour, textAlign, x, y, room) {
    const context = this.#prepare({ font, textAlign, fillStyle: this.#colour(colour), globalAlpha: 1 }),
      key = `${font}${room} ${text}`;
    if (!this.#fitted.has(key)) {
      // The end of a name says the most.
      let letters = [...text].slice(-80),
        shown = letters.join("");
      while (letters.length > 1 && context.measureText(shown).width > room)
        shown = `…${((letters = letters.slice(1))).join("")}`;
      this.#fitted.set(key, shown);
    }
    context.fillText(this.#fitted.get(key), x, y);
  }

  #frame({ item, x, y, width, height }, view) {
    // Only the part in view, since a frame may be taller than a canvas can draw.
    const top = Math.max(y, view.y - 20),
      bottom = Math.min(y + height, view.y + view.height + 20);
    if (!item.isPart) this.#block(blocksAround(item).length % 2 ? "panel" : "page", 1, x, top, width, bottom - top);
    this.#stroke("line", 1, () => this.#context.rect(x, top, width, bottom - top));
  }

  #header({ item, x, y, width }, state) {
    const { text = "" } = state.colouring.lookOf(item);
    this.#text(`▾ ${item.label}`, SMALL_FONT, "faint", "left", x + 8, y + 15, width - (text ? 70 : 16));
    this.#text(text, SMALL_FONT, "faint", "right", x + width - 8, y + 15, 60);
  }

  #edges(edges, view, colour, lineWidth) {
    const context = this.#context;
    for (const { points } of edges) {
      this.#stroke(colour, lineWidth, () =>
        points.forEach((to, i) => {
          const from = points[i - 1];
          if (!from || Math.max(from.y, to.y) < view.y || Math.min(from.y, to.y) > view.y + view.height)
            context.moveTo(to.x, to.y);
          else if (Math.abs(from.x - to.x) < 0.5) context.lineTo(to.x, to.y);
          else context.bezierCurveTo(from.x, (from.y + to.y) / 2, to.x, (from.y + to.y) / 2, to.x, to.y);
        }),
      );
      if (view.scale < MIN_SCALE_FOR_TEXT) continue;
      const { x, y } = points.at(-1);
      this.#fill(colour, 1, () =>
        [
          [0, 0],
          [-3, -5],
          [3, -5],
        ].forEach(([dx, dy]) => context.lineTo(x + dx, y + dy)),
      );
    }
  }

  #box({ item, x, y, width, height }, view, state) {
    const { colour, strength, text, shares = [] } = state.colouring.lookOf(item);
    const outline = (gap) => () =>
      this.#context.roundRect(
        x - gap,
        y - gap,
        width + 2 * gap,
        height + 2 * gap,
        gap + (item.isPort ? height / 2 : 5),
      );
    this.#fill(item.children || item.isPort ? "panel" : "page", 1, outline(0));
    if (colour) this.#fill(colour, strength);
    const border = text ? undefined : colour;
    this.#stroke(border ?? "faint", border || item.children ? 1.5 : 1);
    let left = x + 6;
    for (const part of shares) {
      const length = Math.max(2, part.share * (width - 12));
      this.#block(part.colour, 1, left, y + height - 8, length, 4);
      left += length;
    }
    if (view.scale >= MIN_SCALE_FOR_TEXT) {
      // A block has room for the figure in its second line, and a node in its first.
      const aside = item.children ? undefined : text,
        middle = x + width / 2;
      const title = `${item.children ? "▸ " : ""}${titleOf(item)}`,
        subtitle = text && !aside ? `${subtitleOf(item)}, ${text}` : subtitleOf(item);
      if (aside) {
        this.#text(title, TITLE_FONT, "text", "left", x + 7, y + 16, width - 62);
        this.#text(aside, SMALL_FONT, "text", "right", x + width - 7, y + 16, 50);
      } else {
        this.#text(title, TITLE_FONT, "text", "center", middle, y + 16, width - 12);
      }
      this.#text(subtitle, SMALL_FONT, text ? "text" : "faint", "center", middle, y + 31, width - 12);
    }
    if (state.found && !state.selected && !state.found.has(item)) this.#fill("page", 0.65, outline(1));
    if (state.related.has(item)) this.#stroke("text", item === state.selected ? 2.5 : 1, outline(3));
  }

  // From afar: plain lines and rectangles, one to a pixel.
  #sketch(edges, boxes, view, state) {
    const pixel = 1 / view.scale,
      taken = new Map();
    for (const { points, width, height } of view.scale < MIN_SCALE_FOR_EDGES ? [] : edges) {
      if (Math.max(width, height) < 3 * pixel) continue;
      this.#stroke("line", pixel / devicePixelRatio, () => points.forEach(({ x, y }) => this.#context.lineTo(x, y)));
    }
    for (const box of boxes) {
      const key = Math.floor(box.y / pixel) * 1e6 + Math.floor(box.x / pixel);
      if (!taken.has(key) || box.item.mark) taken.set(key, box);
    }
    for (const { item, x, y, width, height } of taken.values()) {
      const { colour, alpha } = Painter.#dotOf(item, state) ?? { colour: "faint", alpha: 0.4 };
      this.#block(colour, alpha, x, y, Math.max(width, pixel), Math.max(height, pixel));
    }
  }

  static #dotOf(item, state) {
    if (state.found && !state.selected) return state.found.has(item) ? { colour: "text", alpha: 1 } : undefined;
    const { colour, strength, text, shares } = state.colouring.lookOf(item),
      shown = colour ?? shares?.[0]?.colour;
    return shown ? { colour: shown, alpha: text ? strength / 0.6 : 1 } : undefined;
  }

  // A scroll bar that shows where the colours are.
  #overview(scene, view, state) {
    const left = view.width * view.scale - OVERVIEW_WIDTH,
      length = view.height * view.scale,
      scale = length / scene.height;
    this.#context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    this.#block("panel", 1, left, 0, OVERVIEW_WIDTH, length);
    const basis = [scene, length, state.colouring, state.found, state.selected];
    if (basis.some((each, i) => each !== this.#rowsBasis[i])) {
      [this.#rows, this.#rowsBasis] = [new Map(), basis];
      for (const { item, y, height } of scene.boxes) {
        const dot = Painter.#dotOf(item, state),
          row = 2 * Math.floor((y * scale) / 2);
        if (dot && (dot.colour === "bad" || dot.alpha > (this.#rows.get(row)?.alpha ?? 0)))
          this.#rows.set(row, { ...dot, height });
      }
    }
    for (const [row, dot] of this.#rows)
      this.#block(dot.colour, dot.alpha, left + 4, row, OVERVIEW_WIDTH - 8, Math.max(2, dot.height * scale));
    this.#stroke("text", 1, () =>
      this.#context.roundRect(left + 1.5, view.y * scale, OVERVIEW_WIDTH - 3, Math.max(6, view.height * scale), 3),
    );
  }
}
