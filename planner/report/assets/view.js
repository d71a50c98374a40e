// Which steps and offsets are in sight. All the lanes of the plot share the steps.

// Far from zero a double can't tell neighbours apart, so no window is under this share of its ends.
const FINEST_SHARE = 1e-13;

/** A window onto the range from `min` to `max`, never narrower than `narrowest`. */
class Axis {
  constructor(narrowest) {
    this.narrowest = narrowest;
    this.setLimits(0, 1);
  }

  get span() {
    return this.high - this.low;
  }

  get isWhole() {
    return this.span >= (this.max - this.min) * (1 - 1e-9);
  }

  setLimits(min, max) {
    [this.min, this.max] = [min, Math.max(max, min + 1, min + min * FINEST_SHARE)];
    this.reset();
  }

  reset() {
    [this.low, this.high] = [this.min, this.max];
  }

  show(low, span) {
    span = this.allowedSpan(span);
    this.low = clamp(low, this.min, this.max - span);
    this.high = this.low + span;
  }

  allowedSpan(span) {
    return Math.min(Math.max(span, this.narrowest, this.max * FINEST_SHARE), this.max - this.min);
  }

  /** Magnify by `factor`, while the point at `fraction` of the window stays where it is. */
  zoom(factor, fraction = 0.5) {
    const span = this.allowedSpan(this.span / factor);
    this.show(this.low + (this.span - span) * fraction, span);
  }

  pan(fraction) {
    this.show(this.low + this.span * fraction, this.span);
  }

  frame(low, high) {
    const span = this.allowedSpan((high - low) * 1.6);
    this.show((low + high - span) / 2, span);
  }

  reveal(low, high) {
    if (high <= this.low || low >= this.high) this.show((low + high - this.span) / 2, this.span);
  }

  fractionOf(value) {
    return (value - this.low) / this.span;
  }

  valueOf(fraction) {
    return this.low + fraction * this.span;
  }
}

const stepAxis = new Axis(4);

/** At most about `most` values in sight, a power of `radix` times one of `factors` apart. */
function ticksOf(axis, most, radix, factors) {
  const wanted = Math.max(axis.span / Math.max(most, 1), 1);
  const power = radix ** Math.floor(Math.log(wanted) / Math.log(radix));
  const stride = power * (factors.find((factor) => factor * power >= wanted) ?? radix);
  const first = Math.ceil(axis.low / stride);
  const count = Math.floor(axis.high / stride) - first + 1;
  return Array.from({ length: count }, (_, index) => (first + index) * stride);
}
