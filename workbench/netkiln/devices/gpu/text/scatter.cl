/* Adds one column of one entry's terms, in the order that they came in. */
NK_GLOBAL const int *entry = $halves + (long)(($passes + 1) % 2) * 2 * $count, *term = entry + $count;
const int own = item / $width, column = item % $width;
$real value = 0;
if ($passes == 0) {
    for (int i = 0; i < $count; i++)
        if (nk_within($indices[i], $entries) == own) value += $values[i * $width + column];
} else {
    int i = nk_search(entry, 0, $count, own);
    const int end = i < $count && entry[i] == own ? nk_search(entry, i, $count, own + 1) : i;
    for (; i < end && i % $block; i++) value += $values[term[i] * $width + column];
    for (; end - i >= $block; i += $block) value += $block_sums[i / $block * $width + column];
    for (; i < end; i++) value += $values[term[i] * $width + column];
}
