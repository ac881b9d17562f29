/* The micro-kernel under every product: a tile of a few rows by a few vectors, held in registers. `real` is its type. */

#if defined(__AVX512F__) || defined(__aarch64__)
#define TILE_PANELS 2 /* 32 registers hold 6 rows by 4 vectors, and 16 hold 6 by 2 */
#else
#define TILE_PANELS 1
#endif

typedef real vector __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(real)), may_alias));
typedef __typeof__(_Generic((real)0, double: 0LL, default: 0)) integer; /* as wide as `real` */

#define LANES ((long)(VECTOR_BYTES / sizeof(real)))
#define TILE_ROWS 6
#define PANEL ((long)(PANEL_BYTES / sizeof(real)))

/* C[i][j] = or += the sum over the terms t of a[i][at[t]] * B[t][j]. */
typedef struct {
    const real *a[TILE_ROWS];
    real *c[TILE_ROWS];
    const long *at;
    const real *b;
    long terms, term_step, panel_step; /* the steps are those of B */
    long columns;                      /* that exist in C */
    int add;
} tile;

/* For tiles of few rows gcc would load a vector of B again for each of them, which halves their speed. */
#if defined(__x86_64__) && VECTOR_BYTES <= __BIGGEST_ALIGNMENT__
#define IN_REGISTER(value) __asm__("" : "+v"(value))
#else
#define IN_REGISTER(value)
#endif

/* The sums are named variables, since clang leaves an array of them in memory. */
#define EACH_ROW(action, v) action(0, v) action(1, v) action(2, v) action(3, v) action(4, v) action(5, v)
#define EACH_VECTOR(action) action(0) action(1) action(2) action(3) action(4) action(5) action(6) action(7)
#define POINT(i, _) const real *const a##i = i < rows ? t->a[i] : NULL;
#define START(i, v) vector sum##i##v = {0};
#define START_ALL(v) EACH_ROW(START, v)
#define LOAD(v)                                                                                       \
    vector b##v = v < vectors ? *(const vector *)(b + v / 2 * panel_step + v % 2 * LANES) : sum00; \
    if (v < vectors && rows > 1) IN_REGISTER(b##v);
#define ACCUMULATE(i, v) if (v < vectors) sum##i##v += factor * b##v;
#define ACCUMULATE_ROW(i, _)                                                                      \
    if (i < rows) {                                                                               \
        const real factor = a##i[*at];                                                            \
        ACCUMULATE(i, 0) ACCUMULATE(i, 1) ACCUMULATE(i, 2) ACCUMULATE(i, 3)                       \
        ACCUMULATE(i, 4) ACCUMULATE(i, 5) ACCUMULATE(i, 6) ACCUMULATE(i, 7)                       \
    }
#define STORE(i, v) if (i < rows && v < vectors - partial) store(t->c[i] + j + v * LANES, sum##i##v, add);
#define STORE_ALL(v) EACH_ROW(STORE, v)
#define SPILL(i, _) if (i < rows) store(spilled[i], vectors == 1 ? sum##i##0 : sum##i##1, 0);

NK_FUNCTION void store(real *to, vector sum, int add) {
    if (add) sum += *(vector *)to;
    *(vector *)to = sum;
}

/* The part of a last vector that exists, in pieces whose sizes the compiler knows. */
static __attribute__((noinline)) void store_rest(const tile *t, long rows, real (*restrict sums)[LANES]) {
    const long first = t->columns / LANES * LANES, count = t->columns % LANES;
#define PIECE(size)                                                                                    \
    if (size < LANES && count & size)                                                                  \
        for (long i = 0, j = count & -2 * size; i < rows; i++) {                                       \
            typedef real piece __attribute__((vector_size(size * sizeof(real)), aligned(4), may_alias)); \
            piece *to = (piece *)(t->c[i] + first + j);                                                \
            if (t->add) *to += *(piece *)(sums[i] + j);                                                \
            else *to = *(piece *)(sums[i] + j);                                                        \
        }
    PIECE(8) PIECE(4) PIECE(2) PIECE(1)
}

/* The tile that starts at the column `j`. If it is `partial`, its last vector goes past the last column. */
NK_FUNCTION void tile_of(const int rows, const int vectors, const tile *t, long j, int partial) {
    EACH_ROW(POINT, _)
    EACH_VECTOR(START_ALL)
    const long term_step = t->term_step, panel_step = t->panel_step;
    const real *b = t->b + (unsigned long)j / PANEL * panel_step;
    for (const long *at = t->at, *const end = at + t->terms; at != end; at++, b += term_step) {
        EACH_VECTOR(LOAD)
        EACH_ROW(ACCUMULATE_ROW, _)
    }
    const int add = t->add;
    EACH_VECTOR(STORE_ALL)
    if (partial) {
        real spilled[TILE_ROWS][LANES];
        EACH_ROW(SPILL, _)
        store_rest(t, rows, spilled);
    }
}

/* The widest tile of so many rows. A lone row takes more panels, to have enough sums under way at once. */
#define WIDEST(rows) (PANEL * (rows == 1 ? 4 : rows == 2 ? 2 : TILE_PANELS))

NK_FUNCTION void strip_of(const int rows, const tile *t) {
    const long columns = t->columns;
    long j = 0;
    for (; columns - j >= WIDEST(rows); j += WIDEST(rows)) tile_of(rows, WIDEST(rows) / LANES, t, j, 0);
    for (; columns - j > LANES; j += PANEL) tile_of(rows, 2, t, j, columns - j < PANEL);
    if (j < columns) tile_of(rows, 1, t, j, columns - j < LANES);
}

/* Each height is a function of its own: with a loop over a run-time size the sums would not stay in registers. */
#define STRIP(rows) static void strip_##rows(const tile *restrict t) { strip_of(rows, t); }
STRIP(1) STRIP(2) STRIP(3) STRIP(4) STRIP(5) STRIP(6)

/* All the columns of a few rows, tile by tile. */
NK_FUNCTION void run_strip(long rows, const tile *t) {
    static void (*const sized[TILE_ROWS])(const tile *) = {strip_1, strip_2, strip_3, strip_4, strip_5, strip_6};
    sized[rows - 1](t);
}

/* The next tile's rows. The last few tiles share theirs evenly, since a low one cannot keep the multipliers busy. */
NK_FUNCTION long tile_rows(long left) {
    static const char evenly[] = {0, 1, 2, 3, 4, 5, 6, 4, 4, 5, 5, 6, 6, 5, 5, 5, 6, 6, 6, 5, 5};
    return left < (long)sizeof evenly ? evenly[left] : TILE_ROWS;
}

/* The next strip's columns, in a matrix of so many rows. */
NK_FUNCTION long tile_columns(long rows, long left) { return nk_min(left, WIDEST(rows)); }

typedef real four __attribute__((vector_size(4 * sizeof(real)), aligned(sizeof(real)), may_alias));

#if defined(__clang__) || __GNUC__ >= 12
#define PICK __builtin_shufflevector
#else
typedef integer four_places __attribute__((vector_size(sizeof(four))));
#define PICK(a, b, ...) __builtin_shuffle(a, b, (four_places){__VA_ARGS__})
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

static __attribute__((noinline, unused)) void pack_panels(long k, long n, const real *restrict b, long b_k, long b_n,
                                                          real *restrict packed) {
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
        /* A short row is copied with what follows it in B, which only reaches sums that are never stored. */
        const long overrun = b_n == 1 && b_k > 0 ? nk_max(k - nk_pieces(PANEL - columns, b_k), 0) : 0;
        for (long t = 0; t < overrun; t++) memcpy(panel + t * PANEL, b + t * b_k + j, PANEL * sizeof(real));
        if (columns % LANES) memset(panel + overrun * PANEL, 0, (k - overrun) * PANEL * sizeof(real));
        for (long column = 0; column < columns; column += 4)
            for (long t = 0; t < turned; t += 4)
                pack_turned(b + t + (j + column) * b_n, b_n, panel + t * PANEL + column);
        for (long t = nk_max(turned, overrun); t < k; t++)
            for (long column = 0; column < columns; column++)
                panel[t * PANEL + column] = b[t * b_k + (j + column) * b_n];
    }
}
