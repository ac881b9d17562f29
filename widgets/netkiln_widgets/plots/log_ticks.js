// The body of a Bokeh ticker: about five round numbers, spread over a logarithmic axis.
const [low, high] = [Math.min(cb_data.start, cb_data.end), Math.max(cb_data.start, cb_data.end)];
const decades = Math.log10(high / low);
if (!(low > 0 && decades > 1e-9 && decades < Infinity)) return [];
const ticks = [];
if (decades < 0.9) {
  const unit = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = [1, 2, 5, 10].find((each) => each * unit >= (high - low) / 5) * unit;
  for (let count = Math.ceil(low / step); count * step <= high; count++) ticks.push(count * step);
  return ticks;
}
const factors = decades < 2 ? [1, 2, 5] : decades < 3 ? [1, 3] : [1];
const stride = Math.ceil(decades / 6);
for (let power = Math.floor(Math.log10(low) / stride) * stride; 10 ** power <= high; power += stride) {
  ticks.push(...factors.map((factor) => factor * 10 ** power));
}
return ticks.filter((each) => low <= each && each <= high);
