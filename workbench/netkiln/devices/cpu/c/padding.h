/* Images with zeros around them, and where a window's numbers lie in those. */

static long padded_size(const nk_geometry *g) { return g->padded_height * g->padded_width * g->channels; }
static int is_padded(const nk_geometry *g) {
    return g->top || g->padded_height != g->height || g->padded_width != g->width;
}

/* Of one image a task may take only some lines. Then `top` may be negative, and the image may go on below. */
static __attribute__((unused)) const real *with_padding(const nk_geometry *g, long images, const real *x,
                                                        real *padded) {
    const long length = g->width * g->channels, step = g->padded_width * g->channels, left = g->left * g->channels;
    const int is_within = images == 1 && g->top <= 0 && g->padded_height - g->top <= g->height && step == length;
    if (is_within || !is_padded(g)) return x - g->top * length;
    real *blank = padded; /* from here on nothing is written yet */
    for (long image = 0; image < images; image++)
        for (long line = nk_max(-g->top, 0); line < nk_min(g->height, g->padded_height - g->top); line++) {
            real *const to = padded + (image * g->padded_height + g->top + line) * step + left;
            memset(blank, 0, (to - blank) * sizeof(real));
            memcpy(to, x + (image * g->height + line) * length, length * sizeof(real));
            blank = to + length;
        }
    memset(blank, 0, (padded + images * padded_size(g) - blank) * sizeof(real));
    return padded;
}

static __attribute__((unused)) void without_padding(const nk_geometry *g, long images, const real *padded, real *x) {
    const long length = g->width * g->channels;
    for (long line = 0; padded != x && line < images * g->height; line++) {
        const long pixel = (line % g->height + g->top) * g->padded_width + g->left;
        memcpy(x + line * length, padded + line / g->height * padded_size(g) + pixel * g->channels,
               length * sizeof(real));
    }
}

/* Where the first window of a line of y starts, and where a position in a window lies from its start. */
static long line_start(const nk_geometry *g, long line) {
    return line / g->out_height * padded_size(g) + line % g->out_height * g->stride_y * g->padded_width * g->channels;
}

static long tap_start(const nk_geometry *g, long tap) {
    return (tap / g->size_x * g->dilation_y * g->padded_width + tap % g->size_x * g->dilation_x) * g->channels;
}
