// The lanes that count bytes: the curve of live bytes, and the maps of the state and of each memory.

/** Two plans that stand side by side show their whole models up to one offset. */
const sharedScale = (chart) => (chart === report.charts[0] ? (report.scaleBytes ?? 0) : 0);

class CurveLane extends Lane {
  constructor() {
    super(byId("curve"), "live", new Axis(1), { top: 20, bottom: 5 });
  }

  load(chart) {
    this.peakBytes = valueAt(chart.curve, chart.peak_step);
    this.axis.setLimits(0, Math.max(chart.arena_bytes, this.peakBytes, sharedScale(chart)) * 1.03);
  }

  /** Steps that fall in one column of pixels are drawn as the highest, so that no peak is lost. */
  drawShapes(pen) {
    const { curve, arena_bytes } = chosen.chart;
    const last = indexAt(curve, stepAxis.high);
    pen.beginPath();
    pen.moveTo(-2, this.height + 2);
    for (let index = indexAt(curve, stepAxis.low); index <= last; ) {
      const left = Math.max(this.x(curve[index][0]), -2);
      let [highest, right] = [0, left];
      do {
        highest = Math.max(highest, curve[index++][1]);
        right = index <= last ? this.x(curve[index][0]) : this.width + 2;
      } while (index <= last && right < left + 1);
      pen.lineTo(left, this.y(highest));
      pen.lineTo(right, this.y(highest));
    }
    pen.lineTo(this.width + 2, this.height + 2);
    Object.assign(pen, { fillStyle: colours.wash, strokeStyle: colours.accent, lineWidth: 1.25 });
    pen.fill();
    pen.stroke();
    line(pen, 0, this.y(arena_bytes), this.width, this.y(arena_bytes), colours.quiet, [1, 3]);
    return 1;
  }

  drawAxes(pen) {
    this.drawByteTicks(pen);
    const x = this.x(chosen.chart.peak_step + 0.5);
    if (x < 0 || x > this.width) return;
    pen.fillStyle = colours.peak;
    pen.fill(new Path2D(`M${x},${this.y(this.peakBytes) - 1}l-5,-8h10z`));
    const [shift, align] = x > this.width - 130 ? [-9, "right"] : [9, "left"];
    const style = { colour: colours.peak, align, size: 12 };
    write(pen, `peak: ${formatSize(this.peakBytes)}`, x + shift, -8, style);
  }

  drawMarks() {}

  entryAt() {
    return null;
  }
}

// With more shapes in sight than this, outlines would hide them, so tints part them instead.
const MAX_OUTLINED = 2500;
const TINTS = [1, 0.82, 0.64];

class MapLane extends Lane {
  constructor(canvas, title, axis, role, memory = 0) {
    super(canvas, title, axis, { top: 8, bottom: 5 });
    Object.assign(this, { role, memory });
  }

  holds(entry) {
    const { role, memory } = blockOf(entry);
    return role === this.role && memory === this.memory;
  }

  load(chart) {
    this.blocks = chart.blocks.filter(({ role, memory }) => role === this.role && memory === this.memory);
    this.entries = this.blocks.flatMap((block) => block.entries).filter((e) => e.runs.length);
    this.overlaps = chart.shares.filter((share) => share.overlapped && this.holds(chart.entries[share.entry]));
  }

  inSight({ runs }) {
    const { low, high } = this.axis;
    return runs.some(
      (run) => run[0] < stepAxis.high && run[1] > stepAxis.low && run[2] < high && run[3] > low,
    );
  }

  /** In pixels, cut down to just beyond the lane, since a deep zoom gives huge coordinates. */
  boxOf(run) {
    const across = (step) => clamp(this.x(step), -4, this.width + 4);
    const up = (offset) => clamp(this.y(offset), -4, this.height + 4);
    return [across(run[0]), up(run[3]), across(run[1]), up(run[2])];
  }

  /** Make the pen's path the outline of a staircase. */
  trace(pen, runs) {
    pen.beginPath();
    let bottom = [];
    runs.forEach((run, index) => {
      const [left, top, right, base] = this.boxOf(run);
      if (bottom.length) pen.lineTo(left, top);
      else pen.moveTo(left, top);
      pen.lineTo(right, top);
      bottom.push([left, base], [right, base]);
      if (runs[index + 1]?.[0] === run[1]) return;
      for (const corner of bottom.reverse()) pen.lineTo(...corner);
      pen.closePath();
      bottom = [];
    });
  }

  /** On whole pixels, since smoothing would fade a crowd of slivers and take far longer. */
  fillRuns(pen, runs, thinnest = 0) {
    for (const run of runs) {
      const [top, base] = [this.y(run[3]), this.y(run[2])];
      const [left, y] = [this.snap(this.x(run[0])), this.snap(top)];
      const height = Math.max(this.snap(base) - y, thinnest);
      const width = Math.max(this.snap(this.x(run[1])) - left, base - top > 2 ? 1 : 0, thinnest);
      if (width && height) pen.fillRect(left, y, width, height);
    }
  }

  /** Without the rectangles that cover no row of pixels, and the slivers that repeat another. */
  sampled(entries) {
    const seen = new Set();
    return entries.filter(({ runs }) => {
      if (runs.length > 1) return true;
      const [lower, upper, start, stop] = runs[0];
      const [left, top] = [this.snap(this.x(lower)), this.snap(this.y(stop))];
      const [right, base] = [this.snap(this.x(upper)), this.snap(this.y(start))];
      if (top === base || right > left) return top !== base;
      const key = (left * 4096 + top) * 4096 + base;
      return !seen.has(key) && seen.add(key);
    });
  }

  drawShapes(pen) {
    const entries = this.entries.filter((entry) => this.inSight(entry));
    const isCrowded = entries.length > MAX_OUTLINED;
    if (report.hasGraph && !isCrowded) {
      pen.fillStyle = fills.spare;
      for (const block of this.blocks) if (this.inSight(block)) this.fillRuns(pen, block.runs);
    }
    const matches = entries.filter(matchesQuery);
    const draw = (chosenEntries, alpha, thinnest) => {
      for (const entry of isCrowded && !thinnest ? this.sampled(chosenEntries) : chosenEntries) {
        pen.globalAlpha = alpha * (report.hasGraph ? 1 : TINTS[entry.index % TINTS.length]);
        pen.fillStyle = colours[entry.kind];
        if (isCrowded) this.fillRuns(pen, entry.runs, thinnest);
        else this.drawShape(pen, entry.runs, entry.kind);
      }
    };
    if (chosen.query) draw(entries, 0.18, 0);
    draw(matches, 1, matches.length > MAX_OUTLINED ? 0 : 2);
    pen.globalAlpha = chosen.query ? 0.18 : 1;
    for (const share of this.overlaps) this.drawShape(pen, [share.overlapped], "overlap");
    pen.globalAlpha = 1;
    for (const entry of matches) this.drawName(pen, entry);
    return entries.length;
  }

  drawShape(pen, runs, key) {
    const [left, top, right, base] = this.boxOf(runs[0]);
    const thickness = runs.length > 1 ? Infinity : Math.min(right - left, base - top);
    this.trace(pen, runs);
    Object.assign(pen, { fillStyle: fills[key], strokeStyle: colours.card, lineWidth: 0.9 });
    // An outline in the background's colour would rub out a sliver, so that gets its own colour.
    if (thickness < 2.5) Object.assign(pen, { strokeStyle: colours[key], lineWidth: 0.5 });
    pen.fill();
    pen.stroke();
  }

  drawName(pen, entry) {
    const face = entry.face ?? entry.runs[0];
    if (this.x(face[1]) - this.x(face[0]) < 14) return;
    const [left, top, right, base] = this.boxOf(face);
    const [width, height] = [right - left, base - top];
    if (Math.min(width, height) < 14) return;
    const [x, y] = [(left + right) / 2, (top + base) / 2];
    const style = { colour: INK_ON_FILL, align: "center" };
    const level = fitted(pen, nameOf(entry), width - 8);
    const isWhole = level && !level.startsWith("\u2026");
    if (isWhole || width >= height) write(pen, level, x, y, style);
    else writeTurned(pen, fitted(pen, nameOf(entry), height - 8), x, y, -Math.PI / 2, style);
  }

  drawAxes(pen) {
    this.drawByteTicks(pen);
  }

  drawMarks(pen) {
    const { chart, selected, hovered } = chosen;
    const isHere = (entry) => entry?.chart === chart && this.holds(entry);
    if (isHere(selected)) {
      this.trace(pen, chart.blocks[selected.block].runs);
      Object.assign(pen, { strokeStyle: colours.ink, lineWidth: 1 });
      pen.stroke();
      // Everything outside the selection's buffer fades.
      pen.rect(-8, -8, this.width + 16, this.height + 16);
      Object.assign(pen, { fillStyle: colours.card, globalAlpha: 0.4 });
      pen.fill("evenodd");
      pen.globalAlpha = 1;
      this.drawOutline(pen, selected, 2.5);
    }
    if (isHere(hovered)) this.drawOutline(pen, hovered, 1.5);
  }

  drawOutline(pen, entry, lineWidth) {
    this.trace(pen, entry.runs);
    Object.assign(pen, { strokeStyle: colours.card, lineWidth: lineWidth + 2 });
    pen.stroke();
    Object.assign(pen, { strokeStyle: colours.ink, lineWidth });
    pen.stroke();
  }

  /** The topmost entry at a point or, since slivers are hard to hit, within two pixels of it. */
  entryAt(x, y) {
    const step = stepAxis.valueOf(x / this.width);
    const offset = this.axis.valueOf(1 - y / this.height);
    const within = (pixels) => {
      const steps = (pixels * stepAxis.span) / this.width;
      const bytes = (pixels * this.axis.span) / this.height;
      const covers = (run) =>
        run[0] - steps <= step && step < run[1] + steps &&
        run[2] - bytes <= offset && offset < run[3] + bytes;
      return this.entries.findLast((entry) => entry.runs.some(covers));
    };
    return within(0) ?? within(2) ?? null;
  }
}

class StateLane extends MapLane {
  constructor() {
    super(byId("state"), "state", new Axis(1), "state");
  }

  load(chart) {
    super.load(chart);
    this.axis.setLimits(0, chart.state_bytes);
    this.canvas.hidden = !chart.state_bytes;
  }
}

const CAPTION_HEIGHT = 18;

/** The arena, or its part in one memory. The first shows what is tiled, and the last the steps. */
class ArenaLane extends MapLane {
  constructor(memory) {
    const canvas = element("canvas.map");
    canvas.id = memory ? `map-${memory}` : "map";
    byId("graph").before(canvas);
    super(canvas, hasMemories ? "offset" : "arena offset", new Axis(32), "arena", memory);
  }

  load(chart) {
    super.load(chart);
    const shown = chart.memories.filter((memory) => memory.isShown);
    this.shown = chart.memories[this.memory];
    this.tiles = this.shown === shown[0] ? chart.tiles : [];
    this.hasSteps = this.shown === shown.at(-1);
    this.axis.setLimits(this.shown.start, Math.max(this.shown.top, hasMemories ? 0 : sharedScale(chart)));
    this.canvas.hidden = !this.shown.isShown;
    this.canvas.ariaLabel = this.shown.caption;
    this.top = (this.tiles.length ? 22 : 8) + (hasMemories ? CAPTION_HEIGHT : 0);
    this.bottom = this.hasSteps ? 20 : 5;
  }

  drawShapes(pen) {
    const y = this.y(this.shown.stop);
    if (this.shown.stop < this.axis.max) line(pen, 0, y, this.width, y, colours.quiet, [1, 3]);
    return super.drawShapes(pen);
  }

  drawAxes(pen) {
    super.drawAxes(pen);
    for (const tile of this.tiles) this.drawTile(pen, tile);
    write(pen, this.shown.caption, 0, -11, { colour: colours.ink, size: this.width < 400 ? 11 : 12 });
    if (!this.hasSteps) return;
    const room = 30 + 7 * formatNumber(chosen.chart.upper).length;
    for (const step of ticksOf(stepAxis, this.width / room, 10, [1, 2, 5])) {
      const x = this.x(step + 0.5);
      if (x > this.width - 4) continue;
      line(pen, x, this.height, x, this.height + 4, colours.quiet);
      write(pen, formatNumber(step), x, this.height + 12, { align: "center" });
    }
    write(pen, "step", -18, this.height + 13, { align: "right" });
  }

  drawTile(pen, tile) {
    const left = Math.max(this.x(tile.lower), 0) + 0.5;
    const right = Math.min(this.x(tile.upper), this.width) - 0.5;
    if (right <= left) return;
    pen.fillStyle = colours.tiled;
    pen.beginPath();
    pen.roundRect(left, 4 - this.top, right - left, 14, 3);
    pen.fill();
    const texts = [`${tile.count} ${tile.unit}`, `\u00d7${tile.count}`];
    const text = texts.find((each) => each.length * 6 + 4 < right - left) ?? "";
    write(pen, text, (left + right) / 2, 11.5 - this.top, { colour: colours.card, align: "center", size: 10 });
  }
}
