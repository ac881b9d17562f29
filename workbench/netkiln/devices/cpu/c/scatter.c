/* values (count, width) are added, in their order, to a zeroed table (entries, width). This call fills `taken` entries
 * from `first`, and `table` points at the first of those. */

nk_scatter scatter;

void scatter(long count, const int *indices, const void *values, long entries, long width, long first, long taken,
             void *table) {
    memset(table, 0, taken * width * sizeof(real));
    for (long i = 0; i < count; i++) {
        long entry = nk_within(indices[i], entries) - first;
        if (entry < 0 || entry >= taken) continue;
        real *restrict sum = (real *)table + entry * width;
        const real *restrict value = (const real *)values + i * width;
        for (long j = 0; j < width; j++) sum[j] += value[j];
    }
}
