/* A convolution with one filter for each channel, and its gradients. The vectors run along the channels, of which
 * there are at least LANES; a last vector overlaps the one before.
 *
 *   x        (images, height, width, channels)
 *   y        (images, out_height, out_width, channels)
 *   kernel   (size_y, size_x, channels); conv_input gets it with the channels first
 */

nk_conv conv;
nk_conv_input conv_input;
nk_conv_kernel conv_kernel;

#define PIXELS 7 /* with five taps and one of x, they fit 16 registers */
#define TAPS 9
#define AT(address) (*(const vector *)(address))
#define EACH_VECTOR_OF_CHANNELS \
    for (long done = 0, c; c = nk_min(done, g->channels - LANES), done < g->channels; done += LANES)
#define EACH_OF_NINE(action) EACH_VECTOR(action) action(8)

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

/* Some neighbouring pixels of a line of y, for one vector of channels. The kernel's lines are taken `run` taps at a
 * time, so that a pixel of x is loaded once for all that it meets. No padding is made: it is left out. */
NK_FUNCTION void pixels_of(const int run, const long stride, const nk_geometry *g, const real *image,
                           const real *kernel, long line, long column, real *y) {
    const long n = g->channels, reach = run > 1 ? (PIXELS - 1) * stride + run : PIXELS;
    vector sums[PIXELS] = {0};
    for (long i = 0, down = line * g->stride_y - g->top; i < g->size_y; i++, down += g->dilation_y)
        for (long j = 0; down >= 0 && down < g->height && j < (run > 1 ? run : g->size_x); j += run) {
            const long left = column * stride + j * g->dilation_x - g->left, step = run > 1 ? 1 : stride;
            const real *const weights = kernel + (i * g->size_x + j) * n, *from = image + (down * g->width + left) * n;
            vector taps[5];
#pragma GCC unroll 5
            for (int tap = 0; tap < run; tap++) taps[tap] = AT(weights + tap * n);
#pragma GCC unroll 17
            for (int at = 0; at < reach; at++, from += step * n) {
                vector value = {0};
                if ((unsigned long)(left + at * step) < (unsigned long)g->width) value = AT(from);
                IN_REGISTER(value);
#pragma GCC unroll 5
                for (int tap = 0; tap < run; tap++) {
                    const int pixel = run > 1 ? (at - tap) / stride : at;
                    if (run == 1 || (at >= tap && (at - tap) % stride == 0 && pixel < PIXELS))
                        sums[pixel] += taps[tap] * value;
                }
            }
        }
#pragma GCC unroll 7
    for (int pixel = 0; pixel < PIXELS; pixel++)
        if (column + pixel < g->out_width) store(y + pixel * n, sums[pixel], 0);
}

#define IMAGE_OF(name, run, stride)                                                                               \
    static void name(const nk_geometry *given, const real *x, const real *kernel, real *y) {                      \
        const nk_geometry own = *given, *const g = &own; /* which no store can change */                          \
        for (long line = 0; line < g->out_height; line++)                                                         \
            for (long column = 0; column < g->out_width; column += PIXELS)                                        \
                EACH_VECTOR_OF_CHANNELS pixels_of(run, stride, g, x + c, kernel + c, line, column,                \
                                                  y + (line * g->out_width + column) * g->channels + c);          \
    }
IMAGE_OF(any_image, 1, g->stride_x)
IMAGE_OF(image_by_3, 3, 1)
IMAGE_OF(image_by_5, 5, 1)
IMAGE_OF(halved_by_3, 3, 2)

void conv(const nk_products *products, const nk_geometry *g, long images, const void *x, const void *kernel, void *y,
          long y_step, void *padded, void *panel, void *starts) {
    const long size = g->dilation_x == 1 ? g->size_x : 0, stride = g->stride_x;
    void (*const each)(const nk_geometry *, const real *, const real *, real *) =
        size == 3 && stride <= 2   ? (stride == 1 ? image_by_3 : halved_by_3)
        : size == 5 && stride == 1 ? image_by_5
                                   : any_image;
    for (long image = 0; image < images; image++)
        each(g, (const real *)x + image * g->height * g->width * g->channels, kernel,
             (real *)y + image * g->out_height * g->out_width * g->channels);
}

/* Each pixel of y is multiplied by the kernel and added to its window, which suits any stride. */
void conv_input(const nk_products *products, const nk_geometry *given, long images, const void *gradient,
                const void *kernel, void *x, void *padded, void *panel, void *starts) {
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
#define BEGIN_TAP(i) vector sum##i = {0}; const real *const under##i = image + at[nk_min(first + i, taps - 1)] + c;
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

void conv_kernel(const nk_products *products, const nk_geometry *g, long images, long parts, long first_part,
                 long part_count, long held, const void *x, const void *gradient, void *result, void *padded,
                 void *panel, void *starts) {
    const long n = g->channels, size = g->size_y * g->size_x * n;
    memset(result, 0, part_count * size * sizeof(real));
    for (long part = first_part; part < first_part + part_count; part++)
        for (long image = part * images / parts; image < (part + 1) * images / parts; image++)
            add_kernel_gradient(g, with_padding(g, 1, (const real *)x + image * g->height * g->width * n, padded),
                                (const real *)gradient + image * g->out_height * g->out_width * n,
                                (real *)result + (part - first_part) * size, starts);
}
