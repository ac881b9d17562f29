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

NK_FUNCTION void tile_of(const int rows, const int vectors, const tile *t) {
    vector sum[TILE_ROWS][2] = {{{0}}};
    const real *b = t->b;
    const long step = t->step;
    for (long run = 0; run < t->runs; run++) {
        const real *end = b + t->length * PANEL;
#pragma GCC unroll 2
        for (long at = t->run_start[run]; b < end; at += step, b += PANEL) {
            const vector left = *(const vector *)b, right = *(const vector *)(b + LANES);
#pragma GCC unroll 6
            for (int i = 0; i < rows; i++) {
                const real a = t->a[i][at];
                sum[i][0] += a * left;
                if (vectors == 2) sum[i][1] += a * right;
            }
        }
    }
    const int add = t->add;
    if (t->columns == vectors * LANES) {
#pragma GCC unroll 12
        for (int i = 0; i < rows * vectors; i++) {
            vector *c = (vector *)t->c[i / vectors] + i % vectors;
            if (add) *c += sum[i / vectors][i % vectors];
            else *c = sum[i / vectors][i % vectors];
        }
        return;
    }
    real spilled[TILE_ROWS][PANEL];
#pragma GCC unroll 12
    for (int i = 0; i < rows * vectors; i++) ((vector *)spilled[i / vectors])[i % vectors] = sum[i / vectors][i % vectors];
#pragma GCC unroll 1
    for (int i = 0; i < rows; i++)
        for (long j = 0; j < t->columns; j++) t->c[i][j] = add ? t->c[i][j] + spilled[i][j] : spilled[i][j];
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
static inline long tile_rows(long left) { return left <= TILE_ROWS ? left : left < TILE_ROWS + 4 ? (left + 1) / 2 : TILE_ROWS; }

static inline void pack_panels(long k, long n, const real *restrict b, long b_k, long b_n, real *restrict packed) {
    long whole = b_n == 1 ? n / PANEL * PANEL : 0;
    for (long t = 0; t < k; t++)
        for (long j = 0; j < whole; j += PANEL) memcpy(packed + j * k + t * PANEL, b + t * b_k + j, PANEL * sizeof(real));
    for (long j = whole; j < n; j += PANEL) {
        real *panel = packed + j * k;
        long columns = nk_min(PANEL, n - j);
        if (columns < PANEL) memset(panel, 0, k * PANEL * sizeof(real));
        for (long first = 0; first < k; first += 16)
            for (long column = 0; column < columns; column++)
                for (long t = first; t < nk_min(first + 16, k); t++)
                    panel[t * PANEL + column] = b[t * b_k + (j + column) * b_n];
    }
}
