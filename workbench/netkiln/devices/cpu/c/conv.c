/* Convolution and its gradients as the micro-kernel with a pointer for each pixel, so no window is ever copied.
 *
 *   x         (images, height, width, channels)
 *   y         (images, out_height, out_width, filters)
 *   kernel    (size_y, size_x, channels / groups, filters); conv gets it in panels, conv_input with the filters first
 */

nk_conv conv;
nk_conv_input conv_input;
nk_conv_kernel conv_kernel;

#define MOST_TERMS 768 /* at a time, so that a tile's panels stay in the second cache */

/* Where each number of a group's window lies from the window's start. Returns how many there are. */
static long find_window(const nk_geometry *g, long *at) {
    const long channels = g->channels / g->groups, taps = g->size_y * g->size_x;
    for (long tap = 0; tap < taps; tap++)
        for (long channel = 0, start = tap_start(g, tap); channel < channels; channel++) *at++ = start + channel;
    return taps * channels;
}

/* Runs the tile over all pixels of y, from their windows in `image` to their place in `y`, or the other way. */
NK_FUNCTION void over_pixels(const nk_products *products, const nk_geometry *g, long images, tile t, real *image,
                             real *y, long y_step, const int to_image) {
    const long width = g->out_width, pixels = images * g->out_height * width;
    const long step = g->stride_x * g->channels;
    long line = 0, left = width;
    real *window = image;
    for (long pixel = 0, rows; pixel < pixels; pixel += rows) {
        rows = tile_rows(pixels - pixel);
#pragma GCC unroll 6
        for (long r = 0; r < TILE_ROWS; r++) {
            t.a[r] = to_image ? y : window;
            t.c[r] = to_image ? window : y;
            if (r >= rows) continue;
            y += y_step;
            if (--left) window += step;
            else left = width, window = image + line_start(g, ++line);
        }
        products->strip(rows, &t);
    }
}

/* Packs the next columns of a kernel for tiles over so many rows. */
NK_FUNCTION void take_columns(const nk_products *products, tile *t, long rows, long left, const real *kernel,
                              long term_step, real *panels) {
    t->columns = tile_columns(rows, left);
    t->b = panels, t->term_step = PANEL, t->panel_step = t->terms * PANEL;
    products->pack(t->terms, t->columns, kernel, term_step, 1, panels);
}

/* Without groups the kernel is packed already. */
void conv(const nk_products *products, const nk_geometry *g, long images, const void *x, const void *kernel, void *y,
          long y_step, void *padded, void *panel, void *starts) {
    real *image = (real *)with_padding(g, images, x, padded);
    const long channels = g->channels / g->groups, filters = g->filters / g->groups;
    const long pixels = images * g->out_height * g->out_width, terms = find_window(g, starts);
    const long depth = nk_pieces(terms, nk_max(nk_pieces(terms, MOST_TERMS), 1));
    tile t = {.term_step = PANEL, .panel_step = terms * PANEL};
    for (long group = 0; group < g->groups; group++)
        for (long j = 0, columns; j < filters; j += columns) {
            const long filter = group * filters + j;
            const real *panels = g->groups > 1 ? panel : (const real *)kernel + j * terms;
            columns = g->groups == 1 && terms * filters <= UNPACKED_SIZE ? filters : tile_columns(pixels, filters - j);
            if (g->groups > 1) products->pack(terms, columns, (const real *)kernel + filter, g->filters, 1, panel);
            for (long first = 0; first < terms; first += depth) {
                t.at = (long *)starts + first, t.b = panels + first * PANEL, t.terms = nk_min(depth, terms - first);
                t.columns = columns, t.add = first > 0;
                over_pixels(products, g, images, t, image + group * channels, (real *)y + filter, y_step, 0);
            }
        }
}

/* Each pixel of y is multiplied by the kernel and added to its window, which suits any stride and wastes no work. */
void conv_input(const nk_products *products, const nk_geometry *g, long images, const void *y, const void *kernel,
                void *x, void *padded, void *panel, void *starts) {
    const long channels = g->channels / g->groups, filters = g->filters / g->groups, taps = g->size_y * g->size_x;
    real *image = is_padded(g) ? padded : x;
    memset(image, 0, images * padded_size(g) * sizeof(real));
    /* A window is some runs of adjacent numbers: its lines if nothing lies between its pixels, else its pixels. */
    const long joined = g->groups == 1 && g->dilation_x == 1 ? g->size_x : 1, length = joined * channels;
    const long y_size = g->out_height * g->out_width * g->filters;
    for (long filter = 0; filter < filters; filter++) ((long *)starts)[filter] = filter;
    tile t = {.at = starts, .terms = filters, .add = 1};
    for (long group = 0; group < g->groups; group++)
        for (long tap = 0; tap < taps; tap += joined)
            for (long j = 0; j < length; j += t.columns) {
                const real *from = (const real *)kernel + (group * filters * taps + tap) * channels + j;
                take_columns(products, &t, TILE_ROWS, length - j, from, taps * channels, panel);
                real *run = image + group * channels + tap_start(g, tap) + j;
                /* Where a tile's rows overlap, the order of their sums follows the tiles. Each image then starts a
                 * tile, or its bits would depend on how many images came before it in this call. */
                const long together = t.columns > g->stride_x * g->channels ? 1 : images;
                for (long i = 0; i < images; i += together)
                    over_pixels(products, g, together, t, run + i * padded_size(g),
                                (real *)y + i * y_size + group * filters, g->filters, 1);
            }
    without_padding(g, images, image, x);
}

/* The tile's rows are positions in the kernel, and its terms are pixels, some lines of y at a time. */
static void add_kernel_gradient(const nk_products *products, const nk_geometry *g, long images, const real *image,
                                const real *y, real *kernel, real *panel, long *starts) {
    const long channels = g->channels / g->groups, filters = g->filters / g->groups;
    const long lines = images * g->out_height, positions = g->size_y * g->size_x * channels;
    const long lines_at_once = nk_pieces(lines, nk_pieces(lines, nk_max(DEPTH / g->out_width, 1)));
    const long *const window = starts;
    long *const pixels = starts + find_window(g, starts);
    tile t = {.at = pixels, .add = 1};
    for (long line = 0; line < lines; line += lines_at_once) {
        t.terms = 0;
        for (long each = line; each < nk_min(line + lines_at_once, lines); each++)
            for (long column = 0, start = line_start(g, each); column < g->out_width; column++)
                pixels[t.terms++] = start + column * g->stride_x * g->channels;
        for (long group = 0; group < g->groups; group++)
            for (long j = 0; j < filters; j += t.columns) {
                const long filter = group * filters + j;
                take_columns(products, &t, positions, filters - j, y + line * g->out_width * g->filters + filter,
                             g->filters, panel);
                for (long position = 0, rows; position < positions; position += rows) {
                    rows = tile_rows(positions - position);
                    for (long r = 0; r < TILE_ROWS; r++) {
                        t.a[r] = image + group * channels + window[nk_min(position + r, positions - 1)];
                        t.c[r] = kernel + (position + r) * g->filters + filter;
                    }
                    products->strip(rows, &t);
                }
            }
    }
}

/* Fills `part_count` partial sums. `padded` has room for `held` images. */
void conv_kernel(const nk_products *products, const nk_geometry *g, long images, long parts, long first_part,
                 long part_count, long held, const void *x, const void *gradient, void *result, void *padded,
                 void *panel, void *starts) {
    const long size = g->size_y * g->size_x * g->channels / g->groups * g->filters;
    for (long part = first_part; part < first_part + part_count; part++) {
        real *kernel = (real *)result + (part - first_part) * size;
        memset(kernel, 0, size * sizeof(real));
        for (long first = part * images / parts, end = (part + 1) * images / parts; first < end; first += held) {
            const long count = nk_min(held, end - first);
            const real *image =
                with_padding(g, count, (const real *)x + first * g->height * g->width * g->channels, padded);
            const real *y = (const real *)gradient + first * g->out_height * g->out_width * g->filters;
            add_kernel_gradient(products, g, count, image, y, kernel, panel, starts);
        }
    }
}
