/* Copies `bytes` from the table's entry at each index. Inlined, so that the size of the copy is a constant. */
NK_FUNCTION void nk_gather(long count, const int *indices, const void *table, long entries, long entry_bytes,
                           void *result, long bytes) {
    for (long i = 0; i < count; i++)
        __builtin_memcpy((char *)result + i * bytes, (const char *)table + nk_within(indices[i], entries) * entry_bytes,
                         bytes);
}
