/* Adds up one column of a block of sorted terms, if they are all for one entry. */
NK_GLOBAL const int *entry = $halves + (long)(($passes + 1) % 2) * 2 * $count, *term = entry + $count;
const int start = item / $width * $block, column = item % $width;
if (entry[start] == entry[start + $block - 1]) {
    $real value = 0;
    for (int i = start; i < start + $block; i++) value += $values[term[i] * $width + column];
    $block_sums[item] = value;
}
