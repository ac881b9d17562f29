/* 3 × 3 convolution with a stride of 1 by Winograd's F(4 × 4, 3 × 3), as in Lavin and Gray (2016).
 *
 * A patch of 6 × 6 pixels and the kernel are each spread to 36 points. There they are multiplied point by point, and
 * the result is collected to 4 × 4 pixels: 36 products for each pair of a channel and a filter, in place of 144.
 *
 *   x        (images, height, width, channels)
 *   y        (images, out_height, out_width, filters)
 *   kernel   (3, 3, channels, filters) with any strides; once it is spread, (groups, 36, channels, GROUP)
 *
 * The points of a patch are [point][patch][channel], so that each point is one matrix product.
 */

nk_winograd_pack winograd_pack;
nk_winograd winograd;
nk_winograd_kernel winograd_kernel;

#define POINTS 36
#define GROUP 64 /* filters or channels at a time */
#define APART 16 /* added to the step between points, or all 36 would compete for one place in the cache */

/* The polynomials are evaluated at 0, ±P, ±Q and infinity. These round about a third as much as ±1 and ±2 would. */
#define P ((real)0.625)
#define Q ((real)1.5)
#define P2 (P * P)
#define Q2 (Q * Q)
#define AT_0 (1 / (P2 * Q2))
#define AT_P (1 / (2 * P2 * (P2 - Q2)))
#define AT_Q (1 / (2 * Q2 * (Q2 - P2)))

/* A side of `size` numbers to its 6 points. 6 is a patch of x, 4 one of y's gradient, and 3 the kernel. */
NK_FUNCTION void spread_side(const int size, const vector *d, vector *to, long step) {
    vector first, last, even_p, odd_p, even_q, odd_q;
    if (size == 6) {
        first = P2 * Q2 * d[0] + (d[4] - (P2 + Q2) * d[2]), last = P2 * Q2 * d[1] + (d[5] - (P2 + Q2) * d[3]);
        even_p = d[4] - Q2 * d[2], odd_p = d[3] - Q2 * d[1], even_q = d[4] - P2 * d[2], odd_q = d[3] - P2 * d[1];
    } else if (size == 4) {
        first = d[0], last = d[3];
        even_p = d[0] + P2 * d[2], odd_p = d[1] + P2 * d[3], even_q = d[0] + Q2 * d[2], odd_q = d[1] + Q2 * d[3];
    } else {
        first = AT_0 * d[0], last = d[2];
        even_p = AT_P * (d[0] + P2 * d[2]), odd_p = AT_P * d[1];
        even_q = AT_Q * (d[0] + Q2 * d[2]), odd_q = AT_Q * d[1];
    }
    const vector points[6] = {first, even_p + P * odd_p, even_p - P * odd_p, even_q + Q * odd_q, even_q - Q * odd_q,
                              last};
#pragma GCC unroll 6
    for (long i = 0; i < 6; i++) store((real *)to + i * step, points[i], 0);
}

/* The transpose of that: 6 points to a side of y's 4 numbers, or of the 3 of the kernel's gradient. */
NK_FUNCTION void collect_side(const int size, const real *from, long step, vector *to) {
#define POINT_AT(i) (*(const vector *)(from + i * step))
    const vector even_p = POINT_AT(1) + POINT_AT(2), odd_p = POINT_AT(1) - POINT_AT(2);
    const vector even_q = POINT_AT(3) + POINT_AT(4), odd_q = POINT_AT(3) - POINT_AT(4);
    if (size == 4) {
        to[0] = POINT_AT(0) + even_p + even_q;
        to[1] = P * odd_p + Q * odd_q;
        to[2] = P2 * even_p + Q2 * even_q;
        to[3] = P * P2 * odd_p + (Q * Q2 * odd_q + POINT_AT(5));
    } else {
        to[0] = AT_0 * POINT_AT(0) + AT_P * even_p + AT_Q * even_q;
        to[1] = P * AT_P * odd_p + Q * AT_Q * odd_q;
        to[2] = P2 * AT_P * even_p + (Q2 * AT_Q * even_q + POINT_AT(5));
    }
}

/* `count` channels, which fill whole vectors, of the square whose pixels are at `pixels`. */
NK_FUNCTION void spread_square(const int size, real *const *pixels, long count, real *points, long step) {
    for (long c = 0; c < count; c += LANES) {
        vector side[6], half[6][6];
#pragma GCC unroll 1
        for (long i = 0; i < size; i++) {
#pragma GCC unroll 6
            for (long j = 0; j < size; j++) side[j] = *(const vector *)(pixels[i * size + j] + c);
            spread_side(size, side, &half[0][i], 6 * LANES);
        }
#pragma GCC unroll 1
        for (long j = 0; j < 6; j++) spread_side(size, half[j], (vector *)(points + j * step + c), 6 * step);
    }
}

/* The kernel's gradient is added to what is there. */
NK_FUNCTION void collect_square(const int size, real *const *pixels, long count, real *points, long step) {
    for (long c = 0; c < count; c += LANES) {
        vector side[4], half[6][4];
#pragma GCC unroll 1
        for (long j = 0; j < 6; j++) collect_side(size, points + j * step + c, 6 * step, half[j]);
#pragma GCC unroll 1
        for (long i = 0; i < size; i++) {
            collect_side(size, (const real *)&half[0][i], 4 * LANES, side);
#pragma GCC unroll 4
            for (long j = 0; j < size; j++) store(pixels[i * size + j] + c, side[j], size == 3);
        }
    }
}

typedef struct {
    void (*whole)(real *const *pixels, long count, real *points, long step);
    long size, collects;
} transform;

#define TRANSFORM(name, way, size, collects)                                             \
    static void name##_whole(real *const *pixels, long count, real *points, long step) { \
        way##_square(size, pixels, count, points, step);                                 \
    }                                                                                    \
    static const transform name = {name##_whole, size, collects};
TRANSFORM(spread_x, spread, 6, 0)
TRANSFORM(spread_y, spread, 4, 0)
TRANSFORM(spread_kernel, spread, 3, 0)
TRANSFORM(collect_y, collect, 4, 1)
TRANSFORM(collect_kernel, collect, 3, 1)

/* The points have room for whole vectors. The pixels have not, so their last few channels go by way of a copy. */
static __attribute__((noinline)) void apply(const transform *t, real *const *pixels, long count, real *points,
                                            long step) {
    const long whole = count / LANES * LANES, bytes = (count - whole) * sizeof(real), square = t->size * t->size;
    t->whole(pixels, whole, points, step);
    if (!bytes) return;
    real copies[POINTS][LANES], *places[POINTS];
    for (long i = 0; i < square; i++) {
        store(places[i] = copies[i], (vector){0}, 0);
        if (t != &collect_y) memcpy(copies[i], pixels[i] + whole, bytes);
    }
    t->whole(places, LANES, points + whole, step);
    for (long i = 0; t->collects && i < square; i++) memcpy(pixels[i] + whole, copies[i], bytes);
}

/* Images as they lie in memory. A patch starts every four pixels, from `top` and `left` outside them. */
typedef struct {
    real *start;
    long height, width, pixel_step, top, left;
} picture;

static long patches_in(const nk_geometry *g) { return nk_pieces(g->out_height, 4) * nk_pieces(g->out_width, 4); }
static long in_vectors(long count) { return nk_pieces(count, LANES) * LANES; }

/* At most GROUP channels of some patches, to or from their points. What lies outside is 0, or is thrown away. */
static void over_patches(const transform *t, const nk_geometry *g, picture p, long first, long patches, long channel,
                         long count, real *points, long patch_step, long step) {
    const long across = nk_pieces(g->out_width, 4), down = nk_pieces(g->out_height, 4), size = t->size;
    long column = first % across, line = first / across % down, image = first / across / down;
    real outside[GROUP] = {0}, *pixels[POINTS];
    for (long patch = 0; patch < patches; patch++) {
        const long top = 4 * line - p.top, left = 4 * column - p.left;
        for (long i = 0; i < size; i++) {
            const long at = ((image * p.height + top + i) * p.width + left) * p.pixel_step + channel;
            const unsigned long width = top + i >= 0 && top + i < p.height ? p.width : 0;
            NK_ROLLED
            for (long j = 0; j < size; j++) {
                NK_FENCE;
                pixels[i * size + j] = (unsigned long)(left + j) < width ? p.start + at + j * p.pixel_step : outside;
            }
        }
        apply(t, pixels, count, points + patch * patch_step, step);
        if (++column == across && (column = 0, ++line == down)) line = 0, image++;
    }
}

/* At most GROUP channels and filters of a kernel, to [point][channel][GROUP]. */
static void spread_block(const nk_products *products, const real *kernel, const long *strides, long channels,
                         long filters, real *points, long step) {
    real turned[9][8 * PANEL], *taps[9];
    const int is_turned = strides[3] != 1;
    const long width = is_turned ? PANEL : GROUP;
    for (long first = 0; first < channels; first += 8)
        for (long j = 0; j < filters; j += width) {
            const long count = nk_min(8, channels - first), columns = nk_min(width, filters - j);
            for (long tap = 0; tap < 9; tap++) {
                taps[tap] =
                    (real *)kernel + tap / 3 * strides[0] + tap % 3 * strides[1] + first * strides[2] + j * strides[3];
                if (!is_turned) continue;
                products->pack(count, columns, taps[tap], strides[2], strides[3], turned[tap]);
                taps[tap] = turned[tap];
            }
            for (long channel = first; channel < first + count; channel++) {
                apply(&spread_kernel, taps, columns, points + channel * GROUP + j, step);
                for (long tap = 0; tap < 9; tap++) taps[tap] += is_turned ? PANEL : strides[2];
            }
        }
}

void winograd_pack(const nk_products *products, long channels, long filters, const void *kernel, const long *strides,
                   void *spread) {
    for (long j = 0; j < filters; j += GROUP)
        spread_block(products, (const real *)kernel + j * strides[3], strides, channels, nk_min(GROUP, filters - j),
                     (real *)spread + j * POINTS * channels, channels * GROUP);
}

/* Without `strides` the kernel is spread already. With them it is spread here, a block at a time and in the cache.
 * `work` has room for the points of `held` patches of x and of a group of y, and for such a block. */
void winograd(const nk_products *products, const nk_geometry *g, long images, const void *x, const void *kernel,
              const long *strides, void *y, long y_step, long held, void *work) {
    const picture from = {(real *)x, g->height, g->width, g->channels, g->top, g->left};
    const picture to = {y, g->out_height, g->out_width, y_step, 0, 0};
    const long all = images * patches_in(g), most = nk_pieces(all, nk_max(nk_pieces(all, held), 1));
    const long channels = g->channels, wide = in_vectors(channels), group = nk_min(GROUP, in_vectors(g->filters));
    const long x_step = most * wide + APART, sum_step = most * group + APART, block_step = GROUP * GROUP + APART;
    real *const x_points = work, *const sums = x_points + POINTS * x_step, *const block = sums + POINTS * sum_step;
    for (long first = 0; first < all; first += most) {
        const long patches = nk_min(most, all - first);
        for (long c = 0; c < channels; c += GROUP)
            over_patches(&spread_x, g, from, first, patches, c, nk_min(GROUP, channels - c), x_points + c, wide,
                         x_step);
        for (long j = 0; j < g->filters; j += GROUP) {
            const long filters = nk_min(GROUP, g->filters - j), depth = strides ? GROUP : channels;
            for (long c = 0; c < channels; c += depth) {
                const long terms = nk_min(depth, channels - c), step = strides ? block_step : channels * GROUP;
                const real *points = strides ? block : (const real *)kernel + j * POINTS * channels;
                if (strides)
                    spread_block(products, (const real *)kernel + c * strides[2] + j * strides[3], strides, terms,
                                 filters, block, step);
                for (long point = 0; point < POINTS; point++)
                    products->multiply(patches, in_vectors(filters), terms, x_points + point * x_step + c, wide, 1,
                                       points + point * step, GROUP, PANEL, sums + point * sum_step, group, c > 0);
            }
            over_patches(&collect_y, g, to, first, patches, j, filters, sums, group, sum_step);
        }
    }
}

/* The gradient of `channels` of the kernel's, as (3, 3, channels, filters) with `tap_step` between its taps.
 * `work` has room for the points of `held` patches of those channels and of a group of y, and for a block. */
void winograd_kernel(const nk_products *products, const nk_geometry *g, long images, long channels, const void *x,
                     const void *gradient, void *result, long tap_step, long held, void *work) {
    const picture from = {(real *)x, g->height, g->width, g->channels, g->top, g->left};
    const picture back = {(real *)gradient, g->out_height, g->out_width, g->filters, 0, 0};
    const long all = images * patches_in(g), most = nk_pieces(all, nk_max(nk_pieces(all, held), 1));
    const long wide = nk_min(GROUP, in_vectors(channels)), group = nk_min(GROUP, in_vectors(g->filters));
    const long x_step = most * wide + APART, y_step = most * group + APART, sum_step = wide * group + APART;
    real *const sums = work, *const y_points = sums + POINTS * sum_step, *const x_points = y_points + POINTS * y_step;
    for (long tap = 0; tap < 9; tap++) memset((real *)result + tap * tap_step, 0, channels * g->filters * sizeof(real));
    for (long first = 0; first < all; first += most)
        for (long j = 0; j < g->filters; j += GROUP) {
            const long patches = nk_min(most, all - first), filters = nk_min(GROUP, g->filters - j);
            over_patches(&spread_y, g, back, first, patches, j, filters, y_points, group, y_step);
            for (long c = 0; c < channels; c += GROUP) {
                const long count = nk_min(GROUP, channels - c);
                real *const points = x_points + c / GROUP * POINTS * x_step, *taps[9];
                if (j == 0) over_patches(&spread_x, g, from, first, patches, c, count, points, wide, x_step);
                for (long point = 0; point < POINTS; point++)
                    products->multiply(count, in_vectors(filters), patches, points + point * x_step, 1, wide,
                                       y_points + point * y_step, group, PANEL, sums + point * sum_step, group, 0);
                for (long i = 0; i < count; i++) {
                    for (long tap = 0; tap < 9; tap++)
                        taps[tap] = (real *)result + tap * tap_step + (c + i) * g->filters + j;
                    apply(&collect_kernel, taps, filters, sums + i * group, sum_step);
                }
            }
        }
}
