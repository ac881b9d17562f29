/* softmax(Q Kᵀ) V and its gradients, for a few queries at a time. No other scores are ever in memory: the way back
 * computes them again.
 *
 *   q, k     (rows, queries or keys, heads × size)
 *   v        (rows, keys, heads × value_size)
 *   real     (rows, keys): which keys may be seen; or none
 *   draws    (rows): each row's key for dropout; or none
 */

nk_attention attention;
nk_attention_gradient attention_gradient;

#define QUERIES 48 /* at a time */
#define SUMS 16 /* along a line of scores, which is filled up to a multiple of that */
#define EACH_KEY                                       \
    for (long done = 0; done < b->width; done += SUMS) \
        NK_ROLLED for (long l = 0, j = done; l < SUMS; l++, j++)
#define EXP(x) _Generic((real)0, float: nk_expf, double: nk_exp)(x)

/* Some queries of one head, and the keys that any of them may see. */
typedef struct {
    const int *real_keys, *draw;
    long head, first, queries, first_key, keys, width;
} block;

static long in_panels(long count) { return nk_pieces(count, PANEL) * PANEL; }

static void find_keys(const nk_attending *a, block *b) {
    b->queries = nk_min(QUERIES, a->queries - b->first);
    b->first_key = nk_min(nk_max(b->first - a->behind, 0), a->keys) / PANEL * PANEL;
    b->keys = nk_min(b->first + b->queries + a->ahead, a->keys) - b->first_key;
    b->width = nk_pieces(b->keys, SUMS) * SUMS;
}

#define HALVE(lanes, half, combined)                 \
    NK_ROLLED for (long l = 0; l < half; l++) {      \
        const real x = lanes[l], y = lanes[l + half]; \
        lanes[l] = combined;                         \
    }
#define FOLD(lanes, combined) \
    HALVE(lanes, 8, combined) HALVE(lanes, 4, combined) HALVE(lanes, 2, combined) HALVE(lanes, 1, combined)

/* The block's scores become the softmax's numerators, and `shares` what each line is to be multiplied by. */
static void find_powers(const nk_products *products, const nk_attending *a, const block *b, const real *q,
                        const real *k_turned, real *restrict scores, real *restrict shares) {
    products->multiply(b->queries, nk_pieces(b->keys, LANES) * LANES, a->size, q + b->first * a->heads * a->size,
                       a->heads * a->size, 1, k_turned + b->first_key * a->size, PANEL, a->size * PANEL, scores,
                       b->width, 0);
    real tops[QUERIES];
    for (long i = 0; i < b->queries; i++) {
        real *const line = scores + i * b->width, largest[SUMS];
        const int from = nk_max(b->first + i - a->behind - b->first_key, 0);
        const int end = nk_min(b->first + i + a->ahead + 1 - b->first_key, b->keys);
        for (long j = 0; b->real_keys && j < b->keys; j++)
            line[j] = NK_CHOOSE(b->real_keys[b->first_key + j], line[j], (real)-NK_INFINITY);
        for (long l = 0; l < SUMS; l++) largest[l] = -NK_INFINITY;
        EACH_KEY {
            line[j] = NK_CHOOSE(((int)done + (int)l >= from) & ((int)done + (int)l < end), line[j], (real)-NK_INFINITY);
            largest[l] = NK_CHOOSE(line[j] > largest[l], line[j], largest[l]);
        }
        FOLD(largest, NK_CHOOSE(x > y, x, y))
        tops[i] = largest[0] == -NK_INFINITY ? 0 : largest[0];
    }
    for (long i = 0; i < b->queries; i++) {
        real *const line = scores + i * b->width, sums[SUMS] = {0};
        EACH_KEY sums[l] += line[j] = EXP(line[j] - tops[i]);
        FOLD(sums, x + y)
        shares[i] = sums[0] == 0 ? 1 : 1 / sums[0];
    }
}

/* The same draws as graph/random.py makes for an array (rows, heads, queries, keys). */
static void drop(const nk_attending *a, const block *b, real *restrict scores) {
    const real rate = a->dropout, factor = 1 / (1 - a->dropout);
    for (long i = 0; b->draw && i < b->queries; i++) {
        real *const line = scores + i * b->width;
        const int key = *b->draw, start = (b->head * a->queries + b->first + i) * a->keys + b->first_key;
        for (int j = 0; j < (int)b->width; j++) {
            const real drawn = (int)((unsigned)nk_hash(key, start + j) >> 8) * (real)0x1p-24;
            line[j] = NK_CHOOSE(drawn >= rate, line[j] * factor, (real)0);
        }
    }
}

static __attribute__((noinline)) void scale_lines(long lines, long width, const real *restrict shares,
                                                  real *restrict values, long step) {
    for (long i = 0; i < lines; i++)
        for (long j = 0; j < width; j++) values[i * step + j] *= shares[i];
}

/* Takes room from `work` for a matrix in whole panels either way. */
static real *taken(real **work, long steps, long size) {
    real *const start = *work;
    *work += in_panels(steps) * in_panels(size);
    return start;
}

void attention(const nk_products *products, const nk_attending *a, long rows, long first_head, long heads,
               const void *q, const void *k, const void *v, const int *real_keys, const int *draws, void *result,
               long step, void *work) {
    const long wide = a->heads * a->size, v_wide = a->heads * a->value_size;
    real *room = work, shares[QUERIES];
    real *const k_turned = taken(&room, a->keys, a->size), *const values = taken(&room, a->keys, a->value_size),
                *const scores = room;
    for (long row = 0; row < rows; row++)
        for (long head = first_head; head < first_head + heads; head++) {
            block b = {real_keys ? real_keys + row * a->keys : NULL, draws ? draws + row : NULL, head};
            products->pack(a->size, a->keys, (const real *)k + row * a->keys * wide + head * a->size, 1, wide,
                           k_turned);
            products->pack(a->keys, a->value_size, (const real *)v + row * a->keys * v_wide + head * a->value_size,
                           v_wide, 1, values);
            for (; b.first < a->queries; b.first += QUERIES) {
                real *const mixed =
                    (real *)result + (row * a->queries + b.first) * step + (head - first_head) * a->value_size;
                find_keys(a, &b);
                find_powers(products, a, &b, (const real *)q + row * a->queries * wide + head * a->size, k_turned,
                            scores, shares);
                drop(a, &b, scores);
                products->multiply(b.queries, a->value_size, b.keys, scores, b.width, 1, values + b.first_key * PANEL,
                                   PANEL, a->keys * PANEL, mixed, step, 0);
                scale_lines(b.queries, a->value_size, shares, mixed, step);
            }
        }
}

/* From the gradient of the softmax's result to that of its input, in place. */
static void through_softmax(const block *b, const real *restrict weights, real *restrict slopes) {
    for (long i = 0; i < b->queries; i++, weights += b->width, slopes += b->width) {
        real sums[SUMS] = {0};
        EACH_KEY sums[l] += slopes[j] = NK_CHOOSE((int)done + (int)l < (int)b->keys, weights[j] * slopes[j], (real)0);
        FOLD(sums, x + y)
        EACH_KEY slopes[j] -= weights[j] * sums[0];
    }
}

/* `to_q`, or else `to_k` and `to_v`, may be missing. All have `step` between their steps. */
void attention_gradient(const nk_products *products, const nk_attending *a, long rows, const void *q, const void *k,
                        const void *v, const int *real_keys, const int *draws, const void *gradient, void *to_q,
                        void *to_k, void *to_v, long step, void *work) {
    const long size = a->size, v_size = a->value_size, wide = a->heads * size, v_wide = a->heads * v_size;
    real *room = work, shares[QUERIES];
    real *const k_turned = taken(&room, a->keys, size), *const keys = taken(&room, a->keys, size);
    real *const v_turned = taken(&room, a->keys, v_size), *const right = taken(&room, QUERIES, nk_max(size, v_size));
    real *const weights = taken(&room, nk_pieces(a->keys, SUMS) * SUMS, QUERIES), *const slopes = room;
    for (long key = 0; to_k && key < rows * a->keys; key++) {
        memset((real *)to_k + key * step, 0, wide * sizeof(real));
        memset((real *)to_v + key * step, 0, v_wide * sizeof(real));
    }
    for (long row = 0; row < rows; row++)
        for (long head = 0; head < a->heads; head++) {
            block b = {real_keys ? real_keys + row * a->keys : NULL, draws ? draws + row : NULL, head};
            const real *const own_q = (const real *)q + row * a->queries * wide + head * size;
            const real *const own_k = (const real *)k + row * a->keys * wide + head * size;
            products->pack(size, a->keys, own_k, 1, wide, k_turned);
            products->pack(a->keys, size, own_k, wide, 1, keys);
            products->pack(v_size, a->keys, (const real *)v + row * a->keys * v_wide + head * v_size, 1, v_wide,
                           v_turned);
            for (; b.first < a->queries; b.first += QUERIES) {
                const real *const back = (const real *)gradient + (row * a->queries + b.first) * v_wide + head * v_size;
                find_keys(a, &b);
                find_powers(products, a, &b, own_q, k_turned, weights, shares);
                scale_lines(b.queries, b.width, shares, weights, b.width);
                products->multiply(b.queries, nk_pieces(b.keys, LANES) * LANES, v_size, back, v_wide, 1,
                                   v_turned + b.first_key * v_size, PANEL, v_size * PANEL, slopes, b.width, 0);
                drop(a, &b, slopes);
                through_softmax(&b, weights, slopes);
                if (to_q)
                    products->multiply(b.queries, size, b.keys, slopes, b.width, 1, keys + b.first_key * PANEL, PANEL,
                                       a->keys * PANEL, (real *)to_q + (row * a->queries + b.first) * step + head * size,
                                       step, 0);
                if (!to_k) continue;
                const long at = (row * a->keys + b.first_key) * step;
                products->pack(b.queries, size, own_q + b.first * wide, wide, 1, right);
                products->multiply(b.keys, size, b.queries, slopes, 1, b.width, right, PANEL, b.queries * PANEL,
                                   (real *)to_k + at + head * size, step, 1);
                drop(a, &b, weights);
                products->pack(b.queries, v_size, back, v_wide, 1, right);
                products->multiply(b.keys, v_size, b.queries, weights, 1, b.width, right, PANEL, b.queries * PANEL,
                                   (real *)to_v + at + head * v_size, step, 1);
            }
        }
}
