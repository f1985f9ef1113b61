// The mean as ISPC's users write it: a sum in each lane, and one reduction at the end.
export uniform float mean(uniform const float values[], uniform int count) {
  float sum = 0;
  foreach (i = 0 ... count) {
    sum += values[i];
  }
  return reduce_add(sum) / count;
}
