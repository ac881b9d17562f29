/* Pooling and its gradients. The innermost loops run along the channels, and vectorise.
 *
 *   x   (images, height, width, channels)
 *   y   (images, out_height, out_width, channels), as are the winners
 */

nk_sum_pool sum_pool, max_pool, pool_winner, sum_unpool, max_unpool;

/* Runs `statement` for each channel c of each pixel in each window, but not for padding. */
#define EACH_TAP(statement)                                                                                  \
    const long n = g->channels;                                                                              \
    for (long image = 0, in_y = 0; image < images; image++)                                                  \
        for (long row = 0; row < g->out_height; row++)                                                       \
            for (long column = 0; column < g->out_width; column++, in_y += n) {                              \
                const long top = row * g->stride_y - g->top, left = column * g->stride_x - g->left;          \
                const long i0 = nk_max(-top, 0), i1 = nk_min(g->size_y, g->height - top);                    \
                const long j0 = nk_max(-left, 0), j1 = nk_min(g->size_x, g->width - left);                   \
                for (long i = i0; i < i1; i++)                                                               \
                    for (long j = j0; j < j1; j++) {                                                         \
                        const long in_x = ((image * g->height + top + i) * g->width + left + j) * n;         \
                        const int tap = (int)(i * g->size_x + j), first = i == i0 && j == j0;                \
                        statement;                                                                           \
                    }                                                                                        \
            }

static inline void copy(long n, const real *restrict from, real *restrict to) {
    for (long c = 0; c < n; c++) to[c] = from[c] + 0; /* not a plain copy, which would become a call to memcpy */
}

static inline void add(long n, const real *restrict from, real *restrict to) {
    for (long c = 0; c < n; c++) to[c] += from[c];
}

static inline void keep_larger(long n, const real *restrict from, real *restrict to) {
    for (long c = 0; c < n; c++) to[c] = (from[c] > to[c]) | (from[c] != from[c]) ? from[c] : to[c];
}

static inline void challenge(long n, int tap, int first, const real *restrict x, real *restrict best,
                             int *restrict winner) {
    for (long c = 0; c < n; c++) {
        const real old = best[c];
        const int wins = first | (!(x[c] <= old) & (old == old)), keeps = wins - 1;
        best[c] = wins ? x[c] : old;
        winner[c] = (winner[c] & keeps) | (tap & ~keeps);
    }
}

static inline void add_if_winner(long n, int tap, const int *restrict winner, const real *restrict from,
                                 real *restrict to) {
    for (long c = 0; c < n; c++) {
        const real value = from[c];
        to[c] += winner[c] == tap ? value : 0;
    }
}

void sum_pool(const nk_geometry *g, long images, const void *x, void *unused, void *y) {
    const real *from = x;
    real *to = y;
    EACH_TAP(first ? copy(n, from + in_x, to + in_y) : add(n, from + in_x, to + in_y))
}

void max_pool(const nk_geometry *g, long images, const void *x, void *unused, void *y) {
    const real *from = x;
    real *to = y;
    EACH_TAP(first ? copy(n, from + in_x, to + in_y) : keep_larger(n, from + in_x, to + in_y))
}

/* `best` is working memory for one pixel. */
void pool_winner(const nk_geometry *g, long images, const void *x, void *best, void *winners) {
    EACH_TAP(challenge(n, tap, first, (const real *)x + in_x, best, (int *)winners + in_y))
}

void sum_unpool(const nk_geometry *g, long images, const void *y, void *unused, void *x) {
    memset(x, 0, images * g->height * g->width * g->channels * sizeof(real));
    EACH_TAP(add(n, (const real *)y + in_y, (real *)x + in_x))
}

void max_unpool(const nk_geometry *g, long images, const void *y, void *winners, void *x) {
    memset(x, 0, images * g->height * g->width * g->channels * sizeof(real));
    EACH_TAP(add_if_winner(n, tap, (const int *)winners + in_y, (const real *)y + in_y, (real *)x + in_x))
}
