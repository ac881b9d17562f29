/* The micro-kernel under every product: a tile of up to 6 rows by 2 vectors, held in registers. `real` is its type. */

#include <string.h>

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

typedef real vector __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(real)), may_alias));

#define LANES ((long)(VECTOR_BYTES / sizeof(real)))
#define TILE_ROWS 6
#define PANEL (2 * LANES) /* B is packed in panels this wide: [panel][k][PANEL], padded with zeros */
#define DEPTH 256         /* terms summed at a time, so that a panel stays in the first cache */

/* C[i][j] = or += the sum over runs r and terms t of a[i][run_start[r] + t * step] * b[r * length + t][j]. */
typedef struct {
    const real *a[TILE_ROWS];
    real *c[TILE_ROWS];
    const real *b;
    const long *run_start;
    long runs, length, step;
    long columns; /* of the panel, those that exist in C */
    int add;
} tile;

/* The sums are named variables, since clang leaves an array of them in memory. */
#define EACH_ROW(action) action(0) action(1) action(2) action(3) action(4) action(5)
#define START(i) vector left##i = {0}, right##i = {0}; const real *const a##i = i < rows ? t->a[i] : NULL;
#define ACCUMULATE(i) if (i < rows) { left##i += a##i[at] * left; if (vectors == 2) right##i += a##i[at] * right; }
#define STORE(i)                                                 \
    if (i < rows) {                                              \
        store(t->c[i], left##i, add);                            \
        if (vectors == 2) store(t->c[i] + LANES, right##i, add); \
    }
#define SPILL(i)                                                  \
    if (i < rows) {                                               \
        store(spilled[i], left##i, 0);                            \
        if (vectors == 2) store(spilled[i] + LANES, right##i, 0); \
    }

NK_FUNCTION void store(real *to, vector sum, int add) {
    if (add) sum += *(vector *)to;
    *(vector *)to = sum;
}

static __attribute__((noinline)) void store_columns(const tile *t, long rows, real (*restrict sums)[PANEL]) {
    for (long i = 0; i < rows; i++)
        for (long j = 0; j < t->columns; j++) t->c[i][j] = t->add ? t->c[i][j] + sums[i][j] : sums[i][j];
}

NK_FUNCTION void tile_of(const int rows, const int vectors, const tile *t) {
    EACH_ROW(START)
    const real *b = t->b;
    const long step = t->step;
    for (long run = 0; run < t->runs; run++) {
        const real *end = b + t->length * PANEL;
        for (long at = t->run_start[run]; b < end; at += step, b += PANEL) {
            const vector left = *(const vector *)b, right = *(const vector *)(b + LANES);
            EACH_ROW(ACCUMULATE)
        }
    }
    const int add = t->add;
    if (t->columns == vectors * LANES) {
        EACH_ROW(STORE)
    } else {
        real spilled[TILE_ROWS][PANEL];
        EACH_ROW(SPILL)
        store_columns(t, rows, spilled);
    }
}

/* Each size is a function of its own: with a loop over a run-time size the sums would not stay in registers. */
#define TILES(rows)                                                      \
    static void narrow_##rows(const tile *t) { tile_of(rows, 1, t); }    \
    static void wide_##rows(const tile *t) { tile_of(rows, 2, t); }
TILES(1) TILES(2) TILES(3) TILES(4) TILES(5) TILES(6)

static inline void run_tile(long rows, const tile *t) {
    static void (*const sized[2][TILE_ROWS])(const tile *) = {
        {narrow_1, narrow_2, narrow_3, narrow_4, narrow_5, narrow_6},
        {wide_1, wide_2, wide_3, wide_4, wide_5, wide_6},
    };
    sized[t->columns > LANES][rows - 1](t);
}

/* The next tile's rows. Eight are cut as 4 + 4, since fewer than 4 cannot keep the multipliers busy. */
static inline long tile_rows(long left) {
    return left <= TILE_ROWS ? left : left < TILE_ROWS + 4 ? (left + 1) / 2 : TILE_ROWS;
}

typedef real four __attribute__((vector_size(4 * sizeof(real)), aligned(sizeof(real)), may_alias));

#if defined(__clang__) || __GNUC__ >= 12
#define PICK __builtin_shufflevector
#else
#define PICK(a, b, ...) __builtin_shuffle(a, b, (__typeof__(a < b)){__VA_ARGS__})
#endif

/* Four terms of four columns, from a matrix whose terms are adjacent. */
static inline void pack_turned(const real *b, long b_n, real *panel) {
    const four p = *(const four *)b, q = *(const four *)(b + b_n);
    const four r = *(const four *)(b + 2 * b_n), s = *(const four *)(b + 3 * b_n);
    const four pq0 = PICK(p, q, 0, 4, 1, 5), pq1 = PICK(p, q, 2, 6, 3, 7);
    const four rs0 = PICK(r, s, 0, 4, 1, 5), rs1 = PICK(r, s, 2, 6, 3, 7);
    *(four *)panel = PICK(pq0, rs0, 0, 1, 4, 5);
    *(four *)(panel + PANEL) = PICK(pq0, rs0, 2, 3, 6, 7);
    *(four *)(panel + 2 * PANEL) = PICK(pq1, rs1, 0, 1, 4, 5);
    *(four *)(panel + 3 * PANEL) = PICK(pq1, rs1, 2, 3, 6, 7);
}

static inline void pack_panels(long k, long n, const real *restrict b, long b_k, long b_n, real *restrict packed) {
    const long whole = b_n == 1 ? n / PANEL * PANEL : 0;
    for (long t = 0; t < k; t++)
        for (long j = 0; j < whole; j += PANEL) {
            const real *from = b + t * b_k + j;
            __builtin_prefetch(from + 16 * b_k); /* the processor does not foresee the jump to the next row */
            store(packed + j * k + t * PANEL, *(const vector *)from, 0);
            store(packed + j * k + t * PANEL + LANES, *(const vector *)(from + LANES), 0);
        }
    for (long j = whole; j < n; j += PANEL) {
        real *panel = packed + j * k;
        const long columns = nk_min(PANEL, n - j), turned = b_k == 1 && columns % 4 == 0 ? k / 4 * 4 : 0;
        if (columns < PANEL) memset(panel, 0, k * PANEL * sizeof(real));
        for (long column = 0; column < columns; column += 4)
            for (long t = 0; t < turned; t += 4)
                pack_turned(b + t + (j + column) * b_n, b_n, panel + t * PANEL + column);
        for (long t = turned; t < k; t++)
            for (long column = 0; column < columns; column++)
                panel[t * PANEL + column] = b[t * b_k + (j + column) * b_n];
    }
}
