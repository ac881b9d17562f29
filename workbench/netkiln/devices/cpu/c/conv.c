/* Convolution and its gradients as the micro-kernel with a pointer for each pixel, so no window is ever copied.
 *
 *   x         (images, height, width, channels)
 *   y         (images, out_height, out_width, filters)
 *   kernel    (size_y, size_x, channels / groups, filters); conv_input gets it with the filters first
 */

nk_conv conv;
nk_conv_input conv_input;
nk_conv_kernel conv_kernel;

static int is_padded(const nk_geometry *g) { return g->padded_height != g->height || g->padded_width != g->width; }
static int is_depthwise(const nk_geometry *g) {
    return g->groups > 1 && g->groups == g->channels && g->groups == g->filters;
}
static long padded_size(const nk_geometry *g) { return g->padded_height * g->padded_width * g->channels; }

/* Where a line of x lies in the padded images. */
static long padded_line(const nk_geometry *g, long line) {
    return line / g->height * padded_size(g) + ((line % g->height + g->top) * g->padded_width + g->left) * g->channels;
}

static const real *with_padding(const nk_geometry *g, long images, const real *x, real *padded) {
    if (!is_padded(g)) return x;
    const long length = g->width * g->channels;
    memset(padded, 0, images * padded_size(g) * sizeof(real));
    for (long line = 0; line < images * g->height; line++)
        memcpy(padded + padded_line(g, line), x + line * length, length * sizeof(real));
    return padded;
}

/* Where the first window of a line of y starts, and where a position in a window lies from its start. */
static long line_start(const nk_geometry *g, long line) {
    return line / g->out_height * padded_size(g) + line % g->out_height * g->stride_y * g->padded_width * g->channels;
}

static long tap_start(const nk_geometry *g, long tap) {
    return (tap / g->size_x * g->dilation_y * g->padded_width + tap % g->size_x * g->dilation_x) * g->channels;
}

/* A window is some runs of adjacent numbers: its lines if nothing lies between its pixels, else its pixels. */
static long find_runs(const nk_geometry *g, long *starts, long *length) {
    const long joined = g->groups == 1 && g->dilation_x == 1 ? g->size_x : 1, runs = g->size_y * g->size_x / joined;
    for (long run = 0; run < runs; run++) starts[run] = tap_start(g, run * joined);
    *length = joined * g->channels / g->groups;
    return runs;
}

/* Runs the tile over all pixels of y, from their windows in `image` to their place in `y`, or the other way. */
static void over_pixels(const nk_geometry *g, long images, tile *t, real *image, real *y, int to_image) {
    const long pixels = images * g->out_height * g->out_width, step = g->stride_x * g->channels;
    long line = 0, column = 0, start = 0;
    for (long pixel = 0, rows; pixel < pixels; pixel += rows) {
        rows = tile_rows(pixels - pixel);
        for (long r = 0; r < rows; r++) {
            real *window = image + start + column * step, *place = y + (pixel + r) * g->filters;
            t->a[r] = to_image ? place : window;
            t->c[r] = to_image ? window : place;
            if (++column == g->out_width) column = 0, start = line_start(g, ++line);
        }
        run_tile(rows, t);
    }
}

/* With one channel in a group a panel would be nearly empty, so the vectors run along the channels instead. */
#define EACH_DEPTHWISE_TERM(images, statement)                                                                 \
    for (long line = 0; line < (images) * g->out_height; line++)                                               \
        for (long tap = 0; tap < g->size_y * g->size_x; tap++) {                                               \
            const long n = g->channels, start = line_start(g, line) + tap_start(g, tap), in_kernel = tap * n;  \
            for (long column = 0; column < g->out_width; column++) {                                           \
                const long in_x = start + column * g->stride_x * n, in_y = (line * g->out_width + column) * n; \
                statement;                                                                                     \
            }                                                                                                  \
        }

static inline void add_products(long n, const real *restrict a, const real *restrict b, real *restrict sum) {
    for (long i = 0; i < n; i++) sum[i] += a[i] * b[i];
}

void conv(const nk_geometry *g, long images, const void *x, const void *kernel, void *y, void *padded, void *panel,
          void *starts) {
    real *image = (real *)with_padding(g, images, x, padded);
    if (is_depthwise(g)) {
        memset(y, 0, images * g->out_height * g->out_width * g->filters * sizeof(real));
        EACH_DEPTHWISE_TERM(images, add_products(n, image + in_x, (const real *)kernel + in_kernel, (real *)y + in_y));
        return;
    }
    const long channels = g->channels / g->groups, filters = g->filters / g->groups;
    tile t = {.b = panel, .run_start = starts, .step = 1};
    t.runs = find_runs(g, starts, &t.length);
    for (long group = 0; group < g->groups; group++)
        for (long j = 0; j < filters; j += PANEL) {
            const long filter = group * filters + j;
            t.columns = nk_min(PANEL, filters - j);
            pack_panels(t.runs * t.length, t.columns, (const real *)kernel + filter, g->filters, 1, panel);
            over_pixels(g, images, &t, image + group * channels, (real *)y + filter, 0);
        }
}

/* Each pixel of y is multiplied by the kernel and added to its window, which suits any stride and wastes no work. */
void conv_input(const nk_geometry *g, long images, const void *y, const void *kernel, void *x, void *padded,
                void *panel, void *starts) {
    static const long one_run[] = {0};
    const long channels = g->channels / g->groups, filters = g->filters / g->groups, taps = g->size_y * g->size_x;
    real *image = is_padded(g) ? padded : x;
    memset(image, 0, images * padded_size(g) * sizeof(real));
    if (is_depthwise(g)) {
        real *filters_last = panel;
        for (long i = 0; i < taps * g->filters; i++)
            filters_last[i % taps * g->filters + i / taps] = ((const real *)kernel)[i];
        EACH_DEPTHWISE_TERM(images, add_products(n, (const real *)y + in_y, filters_last + in_kernel, image + in_x));
    } else {
        tile t = {.b = panel, .run_start = one_run, .runs = 1, .length = filters, .step = 1, .add = 1};
        long length;
        const long runs = find_runs(g, starts, &length), *start = starts;
        for (long group = 0; group < g->groups; group++)
            for (long run = 0; run < runs; run++)
                for (long j = 0; j < length; j += PANEL) {
                    const real *from = (const real *)kernel + group * filters * taps * channels + run * length + j;
                    t.columns = nk_min(PANEL, length - j);
                    pack_panels(filters, t.columns, from, taps * channels, 1, panel);
                    over_pixels(g, images, &t, image + group * channels + start[run] + j, (real *)y + group * filters,
                                1);
                }
    }
    const long length = g->width * g->channels;
    for (long line = 0; image != x && line < images * g->height; line++)
        memcpy((real *)x + line * length, image + padded_line(g, line), length * sizeof(real));
}

/* The tile's rows are positions in the kernel, and its terms are pixels: a run for each line of y. */
static void add_kernel_gradient(const nk_geometry *g, long images, const real *image, const real *y, real *kernel,
                                real *panel, long *starts) {
    const long channels = g->channels / g->groups, filters = g->filters / g->groups;
    const long lines = images * g->out_height, positions = g->size_y * g->size_x * channels;
    const long lines_at_once = nk_pieces(lines, nk_pieces(lines, nk_max(DEPTH / g->out_width, 1)));
    tile t = {.b = panel, .run_start = starts, .length = g->out_width, .step = g->stride_x * g->channels, .add = 1};
    for (long line = 0; line < lines; line += t.runs) {
        t.runs = nk_min(lines_at_once, lines - line);
        for (long run = 0; run < t.runs; run++) starts[run] = line_start(g, line + run);
        for (long group = 0; group < g->groups; group++)
            for (long j = 0; j < filters; j += PANEL) {
                const long filter = group * filters + j;
                t.columns = nk_min(PANEL, filters - j);
                pack_panels(t.runs * t.length, t.columns, y + line * t.length * g->filters + filter, g->filters, 1,
                            panel);
                for (long position = 0, tap = 0, channel = 0, start = 0, rows; position < positions; position += rows) {
                    rows = tile_rows(positions - position);
                    for (long r = 0; r < rows; r++) {
                        t.a[r] = image + start + group * channels + channel;
                        t.c[r] = kernel + (position + r) * g->filters + filter;
                        if (++channel == channels) channel = 0, start = tap_start(g, ++tap);
                    }
                    run_tile(rows, &t);
                }
            }
    }
}

/* Fills `part_count` partial sums. `padded` has room for `held` images. */
void conv_kernel(const nk_geometry *g, long images, long parts, long first_part, long part_count, long held,
                 const void *x, const void *gradient, void *result, void *padded, void *panel, void *starts) {
    const long size = g->size_y * g->size_x * g->channels / g->groups * g->filters;
    for (long part = first_part; part < first_part + part_count; part++) {
        real *kernel = (real *)result + (part - first_part) * size;
        memset(kernel, 0, size * sizeof(real));
        for (long first = part * images / parts, end = (part + 1) * images / parts; first < end; first += held) {
            const long count = nk_min(held, end - first);
            const real *image =
                with_padding(g, count, (const real *)x + first * g->height * g->width * g->channels, padded);
            const real *y = (const real *)gradient + first * g->out_height * g->out_width * g->filters;
            if (!is_depthwise(g)) add_kernel_gradient(g, count, image, y, kernel, panel, starts);
            else EACH_DEPTHWISE_TERM(count, add_products(n, image + in_x, y + in_y, kernel + in_kernel));
        }
    }
}
