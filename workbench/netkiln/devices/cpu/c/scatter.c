#define SCANNED 32 /* indices at a time */

nk_scatter scatter;
nk_first_places first_places;

/* Each of `count` indices has a value of `width` numbers, which `repeats` indices in a row share. The values are added,
 * in their order, to a zeroed table (entries, width). This call fills `taken` entries from `first`, and `table` points
 * at the first of those. */
void scatter(long count, const int *indices, const void *values, long repeats, long entries, long width, long first,
             long taken, void *table) {
    /* An index outside the table counts as the nearest end's. */
    const int low = first ? first : -__INT_MAX__ - 1, high = first + taken < entries ? first + taken - 1 : __INT_MAX__;
    memset(table, 0, taken * width * sizeof(real));
    for (long done = 0; done < count && taken; done += SCANNED) {
        const int *next = indices + done, scanned = nk_min(SCANNED, count - done);
        unsigned found = 0; /* a bit for each */
        for (int l = 0; l < scanned; l++) found |= (unsigned)((next[l] >= low) & (next[l] <= high)) << l;
        for (; found; found &= found - 1) {
            const long i = done + __builtin_ctz(found);
            real *restrict sum = (real *)table + (nk_within(indices[i], entries) - first) * width;
            const real *restrict value = (const real *)values + (repeats > 1 ? i / repeats : i) * width;
            for (long j = 0; j < width; j++) sum[j] += value[j];
        }
    }
}

/* For each index, the place among them where it first comes. `work` has room for a place for each entry. */
void first_places(long count, const int *indices, long entries, int *places, int *work) {
    for (long i = count - 1; i >= 0; i--) work[nk_within(indices[i], entries)] = i;
    for (long i = 0; i < count; i++) places[i] = work[nk_within(indices[i], entries)];
}
