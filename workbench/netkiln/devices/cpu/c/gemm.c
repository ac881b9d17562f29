/* C (m, n) = A (m, k) B (k, n), on one thread. Each element sums its terms in the same order whatever m and n are. */

#define BLOCK_SIZE 32768 /* numbers of B at a time, so that they stay in the second cache */
#define UNPACKED_ROWS 8  /* so few use each number of B too seldom to repay its packing */
#define SHALLOW 32

nk_pack pack;
nk_strip strip;
nk_multiply multiply;
nk_multiply_panels multiply_panels;

/* Some rows of a transposed A, whose terms each lie in a cache line of their own, side by side. */
static void pack_strip(long rows, long k, const real *restrict a, long a_k, real *restrict strip) {
    for (long t = 0; t < k; t++, a += a_k, strip += TILE_ROWS)
        if (rows == TILE_ROWS) memcpy(strip, a, TILE_ROWS * sizeof(real)), __builtin_prefetch(a + 3 * TILE_ROWS);
        else for (long r = 0; r < TILE_ROWS; r++) strip[r] = a[nk_min(r, rows - 1)];
}

/* At most DEPTH terms. */
static __attribute__((noinline)) void multiply_block(long m, long n, long k, const real *a, long a_m, long a_k,
                                                     const real *b, long term_step, long panel_step, real *c, long c_m,
                                                     int add) {
    const int packs_a = a_m == 1 && k * a_k > UNPACKED_SIZE && n >= 4 * PANEL;
    real turned[DEPTH * TILE_ROWS];
    long at[DEPTH];
    for (long term = 0; term < k; term++) at[term] = term * (packs_a ? TILE_ROWS : a_k);
    tile t = {.at = at, .terms = k, .term_step = term_step, .panel_step = panel_step, .add = add};
    const long most = m <= TILE_ROWS || n * k <= BLOCK_SIZE ? n : BLOCK_SIZE / k / WIDEST(1) * WIDEST(1);
    for (long j = 0; j < n; j += t.columns) {
        t.b = b + j / PANEL * panel_step;
        t.columns = nk_min(most, n - j);
        for (long i = 0, rows; i < m; i += rows) {
            rows = tile_rows(m - i);
            if (packs_a) pack_strip(rows, k, a + i, a_k, turned);
            for (long r = 0; r < TILE_ROWS; r++)
                t.a[r] = packs_a ? turned + r : a + (i + r) * a_m, t.c[r] = c + (i + r) * c_m + j;
            run_strip(rows, &t);
        }
    }
}

void strip(long rows, const void *t) { run_strip(rows, t); }

void pack(long k, long n, const void *b, long b_k, long b_n, void *packed) { pack_panels(k, n, b, b_k, b_n, packed); }

void multiply_panels(long m, long n, long k, const void *a, long a_m, long a_k, const void *b, long term_step,
                     long panel_step, void *c, long c_m, long add) {
    for (long t = 0; t == 0 || t < k; t += DEPTH)
        multiply_block(m, n, nk_min(DEPTH, k - t), (const real *)a + t * a_k, a_m, a_k, (const real *)b + t * term_step,
                       term_step, panel_step, c, c_m, add || t > 0);
}

/* `work` holds DEPTH rows of B, in whole panels. */
void multiply(long m, long n, long k, const void *a, long a_m, long a_k, const void *b, long b_k, long b_n, void *c,
              long c_m, void *work) {
    const int as_it_is = b_n == 1 && (m <= UNPACKED_ROWS || (b_k > 0 && k * b_k <= UNPACKED_SIZE));
    const long unpacked = as_it_is ? n / LANES * LANES : 0;
    for (long t = 0; t == 0 || t < k; t += DEPTH) {
        const long terms = nk_min(DEPTH, k - t);
        const real *left = (const real *)a + t * a_k, *right = (const real *)b + t * b_k;
        if (unpacked) multiply_block(m, unpacked, terms, left, a_m, a_k, right, b_k, PANEL, c, c_m, t > 0);
        /* A shallow B is packed a little at a time, and used while that is still in the first cache. */
        const long most = terms <= SHALLOW ? WIDEST(1) * nk_max(UNPACKED_SIZE / WIDEST(1) / nk_max(terms, 1), 1) : n;
        for (long j = unpacked; j < n; j += most) {
            const long columns = nk_min(most, n - j);
            pack_panels(terms, columns, right + j * b_n, b_k, b_n, work);
            multiply_block(m, columns, terms, left, a_m, a_k, work, PANEL, terms * PANEL, (real *)c + j, c_m, t > 0);
        }
    }
}
