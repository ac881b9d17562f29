/* Z products C (M, N) = A (M, K) B (K, N). A group makes one share of one tile of one C, with its threads 16 by 16.
 * A thread's elements lie in runs of up to 4, each of which is one load from local memory. The tiles there have a line
 * for each term, and a line has one run to spare, so that a column of them is not all in one bank. */
NK_LOCAL $real a_tile[16 * $depth * $a_line];
NK_LOCAL $real b_tile[16 * $depth * $b_line];
const int M = $m, N = $n, share = NK_GROUP % $shares, tile = NK_GROUP / $shares;
const int tiles_across = (int)nk_max(nk_pieces(N, 16 * $across), 1);
const int tiles_down = (int)nk_max(nk_pieces(M, 16 * $down), 1);
const int n0 = tile % tiles_across * 16 * $across, m0 = tile / tiles_across % tiles_down * 16 * $down;
const int z = tile / tiles_across / tiles_down, row = NK_THREAD / 16, column = NK_THREAD % 16;
const int k_start = $k_start, k_end = z < $z ? $k_end : k_start; /* a short batch leaves some groups without work */
$real sums[$down * $across];
#pragma unroll
for (int e = 0; e < $down * $across; e++) sums[e] = 0;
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
        a_tile[deep * $a_line + along] = a;
    }
#pragma unroll
    for (int j = 0; j < $across * $depth; j++) {
        const int along = ($b_along_k ? row : column) + 16 * (j / $depth);
        const int deep = ($b_along_k ? column : row) + 16 * (j % $depth);
        const int n = n0 + along, k = k0 + deep;
        $real b = 0;
        if (n < N && k < k_end) { $load_b }
        b_tile[deep * $b_line + along] = b;
    }
    NK_BARRIER;
    /* Once for each line. Given a counter that all threads share, PoCL would have them take turns at every line. */
    for (int i0 = row * $a_run, j0 = column * $b_run; i0 < 16 * $depth * $a_line; i0 += $a_line, j0 += $b_line) {
        $real a[$down], b[$across];
#pragma unroll
        for (int i = 0; i < $down; i++) a[i] = (a_tile + i0)[nk_in_tile(0, i, $a_run)];
#pragma unroll
        for (int j = 0; j < $across; j++) b[j] = (b_tile + j0)[nk_in_tile(0, j, $b_run)];
#pragma unroll
        for (int e = 0; e < $down * $across; e++) sums[e] += a[e / $across] * b[e % $across];
    }
    NK_BARRIER;
} while ((k0 += 16 * $depth) < k_end);
/* A copy, so that what follows is compiled once and not for each element, while `sums` stays in registers. */
$real results[$down * $across];
#pragma unroll
for (int e = 0; e < $down * $across; e++) results[e] = sums[e];
#pragma unroll 1
for (int e = 0; e < $down * $across; e++) {
    const int m = m0 + nk_in_tile(row, e / $across, $a_run), n = n0 + nk_in_tile(column, e % $across, $b_run);
    if (z < $z && m < M && n < N) {
        const int item = $item;
        const $real value = results[e];
        $finish
    }
}
