/* Z products C (M, N) = A (M, K) B (K, N). A group makes one tile of one C, with its threads 16 by 16. A thread's
 * elements lie 16 apart, so that neighbours read different banks and write adjacent addresses. */
NK_LOCAL $real a_tile[16 * $depth][16 * $down + 1], b_tile[16 * $depth][16 * $across + 1];
const int M = $m, N = $n;
const int tiles_across = (int)nk_max(nk_pieces(N, 16 * $across), 1);
const int tiles_down = (int)nk_max(nk_pieces(M, 16 * $down), 1);
const int n0 = NK_GROUP % tiles_across * 16 * $across, m0 = NK_GROUP / tiles_across % tiles_down * 16 * $down;
const int z = NK_GROUP / tiles_across / tiles_down, row = NK_THREAD / 16, column = NK_THREAD % 16;
const int k_start = $k_start, k_end = z < $z ? $k_end : k_start; /* a short batch leaves some groups without work */
$real sums[$down][$across];
#pragma unroll
for (int i = 0; i < $down * $across; i++) sums[i / $across][i % $across] = 0;
/* It runs at least once: after barriers that may be skipped, PoCL 7 sends all threads down the first one's branch. */
int k0 = k_start;
do {
#pragma unroll
    for (int i = 0; i < $down * $depth; i++) { /* adjacent threads load along whichever axis is adjacent in memory */
        const int along = ($a_along_k ? row : column) + 16 * (i / $depth);
        const int deep = ($a_along_k ? column : row) + 16 * (i % $depth);
        const int m = m0 + along, k = k0 + deep;
        $real a = 0;
        if (m < M && k < k_end) { $load_a }
        a_tile[deep][along] = a;
    }
#pragma unroll
    for (int j = 0; j < $across * $depth; j++) {
        const int along = ($b_along_k ? row : column) + 16 * (j / $depth);
        const int deep = ($b_along_k ? column : row) + 16 * (j % $depth);
        const int n = n0 + along, k = k0 + deep;
        $real b = 0;
        if (n < N && k < k_end) { $load_b }
        b_tile[deep][along] = b;
    }
    NK_BARRIER;
    for (int k = 0; k < 16 * $depth; k++) {
        $real a[$down], b[$across];
#pragma unroll
        for (int i = 0; i < $down; i++) a[i] = a_tile[k][row + 16 * i];
#pragma unroll
        for (int j = 0; j < $across; j++) b[j] = b_tile[k][column + 16 * j];
#pragma unroll
        for (int i = 0; i < $down * $across; i++) sums[i / $across][i % $across] += a[i / $across] * b[i % $across];
    }
    NK_BARRIER;
} while ((k0 += 16 * $depth) < k_end);
#pragma unroll
for (int e = 0; e < $down * $across; e++) {
    const int m = m0 + row + 16 * (e / $across), n = n0 + column + 16 * (e % $across);
    if (z < $z && m < M && n < N) {
        const int item = $item;
        const $real value = sums[e / $across][e % $across];
        $finish
    }
}
