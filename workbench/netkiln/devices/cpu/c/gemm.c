/* C (m, n) = A (m, k) B (k, n), on one thread. Each element sums its terms in the same order whatever m and n are. */

#define BLOCK_ROWS 96 /* of A at a time, so that they stay in the second cache */

const long panel_width = PANEL, depth = DEPTH;

nk_pack pack;
nk_multiply_packed multiply_packed;
nk_multiply multiply;

/* At most DEPTH terms. Panels of `b` are `panel_step` apart. */
static void multiply_block(long m, long n, long k, const real *a, long a_m, long a_k, const real *b, long panel_step,
                           real *c, long c_m, int add) {
    static const long one_run[] = {0};
    tile t = {.run_start = one_run, .runs = 1, .length = k, .step = a_k, .add = add};
    for (long first = 0, end; first < m; first = end) {
        end = m - first < BLOCK_ROWS * 3 / 2 ? m : first + BLOCK_ROWS;
        for (long j = 0; j < n; j += PANEL) {
            t.b = b + j / PANEL * panel_step;
            t.columns = nk_min(PANEL, n - j);
            for (long i = first, rows; i < end; i += rows) {
                rows = tile_rows(end - i);
                for (long r = 0; r < rows; r++) t.a[r] = a + (i + r) * a_m, t.c[r] = c + (i + r) * c_m + j;
                run_tile(rows, &t);
            }
        }
    }
}

void pack(long k, long n, const void *b, long b_k, long b_n, void *packed) { pack_panels(k, n, b, b_k, b_n, packed); }

void multiply_packed(long m, long n, long k, const void *a, long a_m, long a_k, const void *packed, void *c, long c_m) {
    for (long t = 0; t == 0 || t < k; t += DEPTH)
        multiply_block(m, n, nk_min(DEPTH, k - t), (const real *)a + t * a_k, a_m, a_k,
                       (const real *)packed + t * PANEL, k * PANEL, c, c_m, t > 0);
}

/* `work` holds DEPTH rows of B, in whole panels. */
void multiply(long m, long n, long k, const void *a, long a_m, long a_k, const void *b, long b_k, long b_n, void *c,
              long c_m, void *work) {
    for (long t = 0; t == 0 || t < k; t += DEPTH) {
        long terms = nk_min(DEPTH, k - t);
        pack_panels(terms, n, (const real *)b + t * b_k, b_k, b_n, work);
        multiply_block(m, n, terms, (const real *)a + t * a_k, a_m, a_k, work, terms * PANEL, c, c_m, t > 0);
    }
}
