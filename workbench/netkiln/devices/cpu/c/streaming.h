/* Stores that go around the cache. A plain store first reads the line that it replaces, which makes half as much traffic
 * again in an update of weights that no cache holds. They are used with AVX only. */

#define NK_LINE 64    /* bytes */
#define NK_AHEAD 2048 /* bytes */

NK_FUNCTION int nk_starts_line(const void *at) { return (unsigned long)at % NK_LINE == 0; }

NK_FUNCTION void nk_fetch_ahead(const void *at, long bytes) {
    for (long i = 0; i < bytes; i += NK_LINE) __builtin_prefetch((const char *)at + NK_AHEAD + i);
}

/* `bytes` are whole lines. */
NK_FUNCTION void nk_stream(void *to, const void *from, long bytes) {
#ifdef __AVX__
    typedef float part __attribute__((vector_size(32), aligned(4), may_alias));
    if (nk_starts_line(to)) {
        for (long i = 0; i < bytes / (long)sizeof(part); i++)
            __asm__ volatile("vmovntps %1, %0" : "=m"(((part *)to)[i]) : "x"(((const part *)from)[i]));
        return;
    }
#endif
    __builtin_memcpy(to, from, bytes);
}

/* Other threads are sure to see such stores only after this. */
NK_FUNCTION void nk_end_stream(void) {
#ifdef __AVX__
    __asm__ volatile("sfence" ::: "memory");
#endif
}
