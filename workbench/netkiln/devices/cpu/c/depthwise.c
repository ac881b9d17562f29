/* A convolution with one filter for each channel, and its gradients. The vectors run along the channels, of which
 * there are at least LANES; a last vector overlaps the one before. One image is padded at a time.
 *
 *   x        (images, height, width, channels)
 *   y        (images, out_height, out_width, channels)
 *   kernel   (size_y, size_x, channels); conv_input gets it with the channels first
 */

nk_conv conv;
nk_conv_input conv_input;
nk_conv_kernel conv_kernel;

#define PIXELS 8 /* sums under way at once */
#define TAPS 9
#define AT(address) (*(const vector *)(address))
#define EACH_VECTOR_OF_CHANNELS \
    for (long done = 0, c; c = nk_min(done, g->channels - LANES), done < g->channels; done += LANES)
#define EACH_OF_EIGHT(action) action(0) action(1) action(2) action(3) action(4) action(5) action(6) action(7)
#define EACH_OF_NINE(action) EACH_OF_EIGHT(action) action(8)

typedef integer mask __attribute__((vector_size(VECTOR_BYTES)));

/* `value` with 0 in its first `count` lanes, which the vector before has dealt with. */
NK_FUNCTION vector after(long count, vector value) {
    mask lane;
    for (long l = 0; l < LANES; l++) lane[l] = l;
    return (vector)((mask)value & (lane >= (integer)count));
}

static long find_taps(const nk_geometry *g, long *at) {
    for (long tap = 0; tap < g->size_y * g->size_x; tap++) at[tap] = tap_start(g, tap);
    return g->size_y * g->size_x;
}

void conv(const nk_geometry *given, long images, const void *x, const void *kernel, void *result, long y_step,
          void *padded, void *panel, void *starts) {
    const nk_geometry own = *given, *const g = &own; /* which no store can change */
    const long taps = find_taps(g, starts), *const at = starts, pixels = g->out_height * g->out_width, n = g->channels;
    for (long image = 0; image < images; image++) {
        const real *line = with_padding(g, 1, (const real *)x + image * g->height * g->width * n, padded), *next = line;
        real *y = (real *)result + image * pixels * n;
        for (long pixel = 0, column = 0; pixel < pixels; pixel += PIXELS, y += PIXELS * n) {
            /* After the last pixel, that one is computed again and not stored. */
#define FIND(i)                                                                          \
    const real *const window##i = next;                                                  \
    if (pixel + i + 1 < pixels) {                                                        \
        if (++column < g->out_width) next += g->stride_x * n;                            \
        else column = 0, next = line += g->stride_y * g->padded_width * n;               \
    }
            EACH_OF_EIGHT(FIND)
            EACH_VECTOR_OF_CHANNELS {
#define BEGIN(i) vector sum##i = {0};
                EACH_OF_EIGHT(BEGIN)
                NK_ROLLED
                for (long tap = 0; tap < taps; tap++) {
                    const vector weight = AT((const real *)kernel + tap * n + c);
#define ADD_PIXEL(i) sum##i += weight * AT(window##i + at[tap] + c);
                    EACH_OF_EIGHT(ADD_PIXEL)
                }
#define STORE_PIXEL(i) if (pixel + i < pixels) store(y + i * n + c, sum##i, 0);
                EACH_OF_EIGHT(STORE_PIXEL)
            }
        }
    }
}

/* Each pixel of y is multiplied by the kernel and added to its window, which suits any stride. */
void conv_input(const nk_geometry *given, long images, const void *gradient, const void *kernel, void *x, void *padded,
                void *panel, void *starts) {
    const nk_geometry own = *given, *const g = &own;
    const long taps = find_taps(g, starts), *const at = starts, n = g->channels;
    const real *y = gradient;
    real *const weights = panel;
    for (long c = 0; c < n; c++)
        for (long tap = 0; tap < taps; tap++) weights[tap * n + c] = ((const real *)kernel)[c * taps + tap];
    for (long image = 0; image < images; image++) {
        real *const result = (real *)x + image * g->height * g->width * n, *const sums = is_padded(g) ? padded : result;
        memset(sums, 0, padded_size(g) * sizeof(real));
        for (long line = 0; line < g->out_height; line++, y += g->out_width * n)
            for (long tap = 0, start = line_start(g, line); tap < taps; tap++)
                EACH_VECTOR_OF_CHANNELS {
                    const vector weight = after(done - c, AT(weights + tap * n + c));
                    real *const to = sums + start + at[tap] + c;
                    NK_ROLLED
                    for (long column = 0; column < g->out_width; column++)
                        store(to + column * g->stride_x * n, weight * AT(y + column * n + c), 1);
                }
        without_padding(g, 1, sums, result);
    }
}

/* Adds one image's gradient, a few taps at a time. After the last tap, that one is computed again and not stored. */
static void add_kernel_gradient(const nk_geometry *given, const real *image, const real *y, real *kernel, long *at) {
    const nk_geometry own = *given, *const g = &own;
    const long taps = find_taps(g, at), n = g->channels;
    for (long first = 0; first < taps; first += TAPS)
        EACH_VECTOR_OF_CHANNELS {
#define BEGIN_TAP(i) BEGIN(i) const real *const under##i = image + at[nk_min(first + i, taps - 1)] + c;
            EACH_OF_NINE(BEGIN_TAP)
            const real *from = y + c;
            for (long line = 0; line < g->out_height; line++) {
                long start = line * g->stride_y * g->padded_width * n;
                NK_ROLLED
                for (long column = 0; column < g->out_width; column++, start += g->stride_x * n, from += n) {
#define ADD_TAP(i) sum##i += AT(from) * AT(under##i + start);
                    EACH_OF_NINE(ADD_TAP)
                }
            }
#define STORE_TAP(i) if (first + i < taps) store(kernel + (first + i) * n + c, after(done - c, sum##i), 1);
            EACH_OF_NINE(STORE_TAP)
        }
}

void conv_kernel(const nk_geometry *g, long images, long parts, long first_part, long part_count, long held,
                 const void *x, const void *gradient, void *result, void *padded, void *panel, void *starts) {
    const long n = g->channels, size = g->size_y * g->size_x * n;
    memset(result, 0, part_count * size * sizeof(real));
    for (long part = first_part; part < first_part + part_count; part++)
        for (long image = part * images / parts; image < (part + 1) * images / parts; image++)
            add_kernel_gradient(g, with_padding(g, 1, (const real *)x + image * g->height * g->width * n, padded),
                                (const real *)gradient + image * g->out_height * g->out_width * n,
                                (real *)result + (part - first_part) * size, starts);
}
