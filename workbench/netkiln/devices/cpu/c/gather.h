/* Copies `bytes` from the table's entry at each index. Inlined, so that the size of the copy is a constant. */
NK_FUNCTION void nk_gather(long count, const int *indices, const void *table, long entries, long entry_bytes,
                           void *result, long bytes) {
#define ENTRY(i) ((const char *)table + nk_within(indices[i], entries) * entry_bytes)
    const long ahead = nk_max(4096 / nk_max(bytes, 1), 1);
    for (long i = 0; i < count; i++) {
        /* While it copies a long entry, the processor does not see as far as the next. */
        for (long at = 0; bytes > 256 && i + ahead < count && at < nk_min(bytes, 4096); at += 64)
            __builtin_prefetch(ENTRY(i + ahead) + at);
        __builtin_memcpy((char *)result + i * bytes, ENTRY(i), bytes);
    }
}
