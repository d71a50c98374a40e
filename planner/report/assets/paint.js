// Colours and textures, and the canvas that each lane of the plot is built on.

const FONT = getComputedStyle(document.body).fontFamily;
// Every fill is light in both themes, so what is drawn on one is always dark.
const INK_ON_FILL = "#10161f";
const colours = {};
const fills = {};

function readTheme() {
  const probe = document.body.appendChild(element("span"));
  for (const name of ["card", "ink", "quiet", "rule", "accent", "wash", "peak"]) {
    probe.style.color = `var(--${name})`;
    colours[name] = getComputedStyle(probe).color;
  }
  probe.remove();
  for (const [key, style] of Object.entries(report.styles)) {
    colours[key] = chosen.isDark ? style.dark : style.light;
    fills[key] = style.texture ? texture(colours[key], style.texture) : colours[key];
  }
}

function texture(colour, path) {
  const tile = element("canvas");
  tile.width = tile.height = report.textureSize * 2;
  const pen = tile.getContext("2d");
  pen.scale(2, 2);
  pen.fillStyle = colour;
  pen.fillRect(0, 0, tile.width, tile.height);
  pen.globalAlpha = 0.2;
  pen.strokeStyle = INK_ON_FILL;
  pen.stroke(new Path2D(path));
  const pattern = pen.createPattern(tile, "repeat");
  pattern.setTransform(new DOMMatrix().scale(0.5));
  return pattern;
}

function swatch(key) {
  const made = element("span.swatch");
  const { texture: path } = report.styles[key];
  const size = report.textureSize;
  const stroke = `<path d="${path}" stroke="${INK_ON_FILL}" opacity=".3"/>`;
  const tile = `<svg xmlns="http://www.w3.org/2000/svg" width="${size}" height="${size}">${stroke}</svg>`;
  made.style.backgroundColor = colours[key];
  if (path) made.style.backgroundImage = `url("data:image/svg+xml,${encodeURIComponent(tile)}")`;
  return made;
}

function write(pen, text, x, y, { colour = colours.quiet, align = "left", size = 11 } = {}) {
  pen.font = `${size}px ${FONT}`;
  pen.fillStyle = colour;
  pen.textAlign = align;
  pen.textBaseline = "middle";
  pen.fillText(text, x, y);
}

function writeTurned(pen, text, x, y, angle, style) {
  pen.save();
  pen.translate(x, y);
  pen.rotate(angle);
  write(pen, text, 0, 0, style);
  pen.restore();
}

/** As much of a name's end as fits in `room` pixels, since that is where names differ. */
function fitted(pen, name, room, size = 11) {
  pen.font = `${size}px ${FONT}`;
  if (pen.measureText(name).width <= room) return name;
  const telling = tellingPart(name);
  const width = pen.measureText(telling).width;
  if (width <= room) return telling;
  const letters = [...telling];
  const kept = Math.floor((letters.length * room) / width) - 3;
  return kept < 9 ? "" : `\u2026${letters.slice(-kept).join("")}`;
}

function line(pen, x0, y0, x1, y1, colour, dashes = []) {
  pen.beginPath();
  pen.moveTo(x0, y0);
  pen.lineTo(x1, y1);
  pen.strokeStyle = colour;
  pen.lineWidth = 1;
  pen.setLineDash(dashes);
  pen.stroke();
  pen.setLineDash([]);
}

// A lane with more shapes in sight than this is stretched during a gesture, and redrawn after it.
const MAX_SHAPES_PER_FRAME = 1500;

/**
 * One strip of the plot. Its shapes are kept in a picture, so that hovering only adds marks.
 *
 * A subclass has `drawShapes(pen)`, which returns how many it drew, `drawMarks(pen)`,
 * `drawAxes(pen)` and `entryAt(x, y)`. Pens count pixels from the corner of the area inside the axes.
 */
class Lane {
  constructor(canvas, title, axis, { top = 0, bottom = 0 }) {
    Object.assign(this, { canvas, title, axis, top, bottom });
    this.picture = element("canvas");
    this.drawn = null;
  }

  x(step) {
    return stepAxis.fractionOf(step) * this.width;
  }

  y(value) {
    return (1 - this.axis.fractionOf(value)) * this.height;
  }

  /** To the nearest of the screen's own pixels. */
  snap(pixels) {
    return Math.round(clamp(pixels, -4, 1e5) * this.pixelRatio) / this.pixelRatio;
  }

  stepAt(x) {
    const { lower, upper } = chosen.chart;
    return clamp(Math.floor(stepAxis.valueOf(x / this.width)), lower, upper - 1);
  }

  pointOf({ clientX, clientY }) {
    const box = this.canvas.getBoundingClientRect();
    return [clientX - box.left - this.left, clientY - box.top - this.top];
  }

  get sight() {
    return [stepAxis.low, stepAxis.high, this.axis.low, this.axis.high];
  }

  resize() {
    const { clientWidth, clientHeight } = this.canvas;
    // Asking the browser for this is too slow to do for every shape.
    this.pixelRatio = devicePixelRatio;
    this.left = clientWidth < 520 ? 54 : 74;
    this.width = this.snap(Math.max(clientWidth - this.left - 4, 1));
    this.height = this.snap(Math.max(clientHeight - this.top - this.bottom, 1));
    this.canvas.width = Math.round(clientWidth * this.pixelRatio);
    this.canvas.height = Math.round(clientHeight * this.pixelRatio);
    this.picture.width = Math.max(Math.round(this.width * this.pixelRatio), 1);
    this.picture.height = Math.max(Math.round(this.height * this.pixelRatio), 1);
    this.drawn = null;
  }

  render(isMoving) {
    const hasMoved = this.drawn?.sight.some((edge, index) => edge !== this.sight[index]);
    const canWait = isMoving && this.drawn?.count > MAX_SHAPES_PER_FRAME;
    if (!this.drawn || (hasMoved && !canWait)) {
      this.drawn = { sight: this.sight, count: this.drawShapes(blankPen(this.picture)) };
    }
    const pen = blankPen(this.canvas);
    pen.translate(this.snap(this.left), this.snap(this.top));
    writeTurned(pen, this.title, 6 - this.left, this.height / 2, -Math.PI / 2, { align: "center" });
    this.drawAxes(pen);
    pen.beginPath();
    pen.rect(0, 0, this.width, this.height);
    pen.clip();
    const [first, last, low, high] = this.drawn.sight;
    const [x, y] = [this.x(first), this.y(high)];
    this.drawCursor(pen, true);
    pen.drawImage(this.picture, x, y, this.x(last) - x, this.y(low) - y);
    this.drawCursor(pen, false);
    this.drawMarks(pen);
  }

  /** A band behind the shapes, with its edges over them so that it shows where they are dense. */
  drawCursor(pen, isBehind) {
    const { step, chart } = chosen;
    const [left, right] = [this.x(step), this.x(step + 1)];
    const colour = step === chart.peak_step ? colours.peak : colours.ink;
    pen.fillStyle = colour;
    pen.globalAlpha = isBehind ? 0.08 : 0.75;
    if (isBehind) pen.fillRect(left, 0, right - left, this.height);
    else if (right - left < 5) line(pen, (left + right) / 2, 0, (left + right) / 2, this.height, colour);
    else for (const x of [left, right]) line(pen, x, 0, x, this.height, colour, [2, 3]);
    pen.globalAlpha = 1;
  }

  drawByteTicks(pen) {
    const values = ticksOf(this.axis, this.height / 34 + 0.6, 2, [1]);
    // Zoomed far in, neighbouring ticks would round to one text, so they count from the lowest.
    const base = this.axis.low > 10 * this.axis.span ? values[0] : 0;
    for (const value of values) {
      const y = this.y(value);
      const isRelative = base > 0 && value > base;
      const nbytes = isRelative ? value - base : value;
      const [size, unit] = unitFor(nbytes);
      const number = `${isRelative ? "+" : ""}${Number((nbytes / size).toPrecision(4))}`;
      const text = nbytes ? number + (this.left < 60 ? unit[0] : ` ${unit}`) : "0";
      line(pen, -3, y, 0, y, colours.quiet);
      write(pen, text, -6, clamp(y, 5 - this.top, this.height + this.bottom - 5), { align: "right" });
    }
    line(pen, -0.5, 0, -0.5, this.height, colours.rule);
    line(pen, 0, this.height + 0.5, this.width, this.height + 0.5, colours.rule);
  }
}

function blankPen(canvas) {
  const pen = canvas.getContext("2d");
  pen.reset();
  pen.scale(devicePixelRatio, devicePixelRatio);
  return pen;
}
