// The operator graph, on the map's own steps: each operator stands under the column that it runs
// in, and each tensor is a line along its lane from its producer to its readers.

const LABEL_HEIGHT = 56;
const MIN_STEP_WIDTH = { dot: 3, label: 12, box: 72 };

class GraphLane extends Lane {
  constructor() {
    super(byId("graph"), "graph", new Axis(1), { top: 2, bottom: 0 });
  }

  load(chart) {
    this.tensors = chart.entries.filter((entry) => entry.lane !== null);
    this.canvas.hidden = !chart.operations.length;
    const lanes = laneCount(this.tensors);
    this.canvas.style.height = `${LABEL_HEIGHT + clamp(lanes * 14, 36, 90)}px`;
  }

  get stepWidth() {
    return this.width / stepAxis.span;
  }

  /** Operators' kinds, slanted; or their names, once the kinds fit in their boxes. */
  get labelHeight() {
    if (this.stepWidth < MIN_STEP_WIDTH.label) return 0;
    return this.stepWidth < MIN_STEP_WIDTH.box ? LABEL_HEIGHT : 24;
  }

  laneY(lane) {
    return 6 + (lane + 0.5) * this.laneHeight;
  }

  /** An operator stands on the lane of its first result. */
  nodeAt(step) {
    const { operations, entries } = chosen.chart;
    const entry = entries[operations[step].writes[0] ?? operations[step].reads[0]] ?? null;
    return { entry, x: this.x(step + 0.5), y: this.laneY(entry?.lane ?? 0) };
  }

  drawShapes(pen) {
    const tensors = this.tensors.filter((e) => e.lower < stepAxis.high && e.upper > stepAxis.low);
    const room = this.height - 12 - Math.max(this.labelHeight - 8, 0);
    this.laneHeight = Math.min(room / laneCount(tensors), 30);
    pen.lineWidth = clamp(Math.min(this.laneHeight, this.stepWidth) / 4, 0.6, 2.5);
    const drawnUpTo = [];
    for (const entry of tensors) {
      // With many steps to a pixel, most tensors would add nothing to their lane's line.
      const end = Math.round(this.x(entry.upper) / 2);
      if (this.stepWidth < 1 && drawnUpTo[entry.lane] === end) continue;
      drawnUpTo[entry.lane] = end;
      pen.globalAlpha = matchesQuery(entry) ? 1 : 0.15;
      pen.strokeStyle = report.styles[entry.kind].dark;
      this.drawTensor(pen, entry);
    }
    pen.globalAlpha = 1;
    if (this.stepWidth >= MIN_STEP_WIDTH.dot) {
      for (const step of stepsInSight()) this.drawNode(pen, step, false);
    }
    return tensors.length;
  }

  drawTensor(pen, entry) {
    const y = this.laneY(entry.lane);
    const bend = Math.min(this.stepWidth * 0.9, 70);
    const curve = (x0, y0, x1, y1) => {
      pen.moveTo(x0, y0);
      pen.bezierCurveTo((x0 + x1) / 2, y0, (x0 + x1) / 2, y1, x1, y1);
    };
    pen.beginPath();
    let start = this.x(entry.lower);
    if (entry.producer !== null) {
      const node = this.nodeAt(entry.producer);
      start = node.x + (node.y === y ? 0 : bend / 2);
      if (node.y !== y) curve(node.x, node.y, start, y);
    }
    const endsAtReader = entry.kind === "ring" || entry.readers.at(-1) === entry.upper - 1;
    let end = endsAtReader ? start : this.x(entry.upper);
    for (const node of entry.readers.map((step) => this.nodeAt(step))) {
      const turn = node.y === y ? node.x : Math.max(node.x - bend, start);
      if (node.y !== y) curve(turn, y, node.x, node.y);
      end = Math.max(end, turn);
    }
    pen.moveTo(Math.max(start, -4), y);
    pen.lineTo(Math.min(end, this.width + 4), y);
    pen.stroke();
  }

  /** An operator that has nothing to do at run time is hollow. */
  drawNode(pen, step, isMarked) {
    const { x, y } = this.nodeAt(step);
    const operation = chosen.chart.operations[step];
    const isPeak = step === chosen.chart.peak_step;
    const colour = isPeak ? colours.peak : isMarked ? colours.ink : colours.quiet;
    const isBox = this.stepWidth >= MIN_STEP_WIDTH.box;
    const text = isBox ? fitted(pen, operation.op, this.stepWidth - 22) : "";
    const radius = clamp(this.stepWidth / 4, 1.2, 4) + (isMarked ? 1.5 : 0);
    const [across, down] = text ? [pen.measureText(text).width / 2 + 6, 9] : [radius, radius];
    pen.beginPath();
    pen.roundRect(x - across, y - down, across * 2, down * 2, 6);
    pen.fillStyle = text || operation.skipped ? colours.card : colour;
    Object.assign(pen, { strokeStyle: colour, lineWidth: isMarked ? 2 : 1 });
    pen.setLineDash(text && operation.skipped ? [3, 2] : []);
    pen.fill();
    pen.stroke();
    pen.setLineDash([]);
    write(pen, text, x, y + 0.5, { colour: colours.ink, align: "center" });
  }

  drawLabel(pen, step) {
    const { op, name } = chosen.chart.operations[step];
    const [x, y] = [this.x(step + 0.5), this.height - this.labelHeight + 6];
    const colour = step === chosen.chart.peak_step ? colours.peak : colours.quiet;
    if (this.stepWidth >= MIN_STEP_WIDTH.box) {
      write(pen, fitted(pen, name, this.stepWidth - 10), x, y + 9, { colour, align: "center" });
    } else {
      const text = op.length > 10 ? `${op.slice(0, 9)}\u2026` : op;
      const angle = -Math.PI / (this.stepWidth < 16 ? 2.4 : 3.4);
      writeTurned(pen, text, x, y, angle, { colour, align: "right", size: 10 });
    }
  }

  drawAxes(pen) {
    if (!this.labelHeight) return;
    for (const step of stepsInSight()) this.drawLabel(pen, step);
  }

  drawMarks(pen) {
    for (const [entry, lineWidth] of [[chosen.selected, 3], [chosen.hovered, 2]]) {
      if (!entry) continue;
      Object.assign(pen, { strokeStyle: colours.ink, lineWidth });
      if (entry.lane !== null) this.drawTensor(pen, entry);
      for (const step of [entry.producer, ...entry.readers]) {
        if (step !== null) this.drawNode(pen, step, true);
      }
    }
  }

  /** An operator, or its label, stands for its first result. */
  entryAt(x, y) {
    const step = this.stepAt(x);
    const node = this.nodeAt(step);
    const reach = this.stepWidth >= MIN_STEP_WIDTH.box ? 26 : 7;
    if (Math.abs(node.x - x) <= reach && Math.abs(node.y - y) <= 9) return node.entry;
    const lane = Math.floor((y - 6) / this.laneHeight);
    const passing = this.tensors.filter((e) => e.lane === lane && e.lower <= step && step < e.upper);
    const isLabel = y > this.height - this.labelHeight;
    return passing.at(x < node.x ? 0 : -1) ?? (isLabel ? node.entry : null);
  }
}

function stepsInSight() {
  const [first, last] = [Math.round(stepAxis.low), Math.round(stepAxis.high)];
  return Array.from({ length: last - first }, (_, index) => first + index);
}

function laneCount(tensors) {
  return tensors.reduce((most, entry) => Math.max(most, entry.lane + 1), 1);
}
