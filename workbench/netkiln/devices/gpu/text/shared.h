/* What both dialects share. Each overloads its maths for float and double. */

#define NK_CHOOSE(test, a, b) ((test) ? (a) : (b))

#define NK_MATHS(real, f)                                                \
    NK_FUNCTION real nk_exp##f(real x) { return exp(x); }                \
    NK_FUNCTION real nk_expm1##f(real x) { return expm1(x); }            \
    NK_FUNCTION real nk_log##f(real x) { return log(x); }                \
    NK_FUNCTION real nk_log1p##f(real x) { return log1p(x); }            \
    NK_FUNCTION real nk_tanh##f(real x) { return tanh(x); }              \
    NK_FUNCTION real nk_sigmoid##f(real x) { return 1 / (1 + exp(-x)); } \
    NK_FUNCTION real nk_erf##f(real x) { return erf(x); }

NK_MATHS(float, f)
#ifdef NK_HAS_DOUBLE
NK_MATHS(double, )
#endif

/* A window that slides over images x (rows, height, width, channels) to an output y (rows, out_height, out_width, ...).
 * A pixel is counted through all rows, and a tap is a position in the window. Once inlined, the sizes are constants. */
typedef struct {
    int height, width, out_height, out_width, size_x, stride_y, stride_x, dilation_y, dilation_x, top, left;
} nk_geometry;

/* The pixel of x under a tap of the window of y's `pixel`, or -1 for padding. */
NK_FUNCTION int nk_source(const nk_geometry g, int pixel, int tap) {
    const int y = pixel / g.out_width % g.out_height * g.stride_y + tap / g.size_x * g.dilation_y - g.top;
    const int x = pixel % g.out_width * g.stride_x + tap % g.size_x * g.dilation_x - g.left;
    if (y < 0 || y >= g.height || x < 0 || x >= g.width) return -1;
    return (pixel / g.out_width / g.out_height * g.height + y) * g.width + x;
}

/* The pixel of y whose window has x's `pixel` under this tap, or -1 if there is none. */
NK_FUNCTION int nk_target(const nk_geometry g, int pixel, int tap) {
    const int y = pixel / g.width % g.height + g.top - tap / g.size_x * g.dilation_y;
    const int x = pixel % g.width + g.left - tap % g.size_x * g.dilation_x;
    if (y < 0 || y % g.stride_y || y / g.stride_y >= g.out_height) return -1;
    if (x < 0 || x % g.stride_x || x / g.stride_x >= g.out_width) return -1;
    return (pixel / g.width / g.height * g.out_height + y / g.stride_y) * g.out_width + x / g.stride_x;
}

/* Where one of `shares` shares of the terms from `start` to `end` begins. Each but the last is whole sixteens. */
NK_FUNCTION int nk_share(int start, int end, int share, int shares) {
    const int length = (end - start - 1) / (16 * shares) + 1;
    return shares == 1 ? (share ? end : start) : (int)nk_min(start + (long)share * length * 16, end);
}

/* The first place from `start` to `end` whose key is at least `key`, or else `end`. The keys are sorted. */
NK_FUNCTION int nk_search(NK_GLOBAL const int *keys, int start, int end, int key) {
    while (start < end) {
        const int middle = start + (end - start) / 2;
        if (keys[middle] < key) start = middle + 1;
        else end = middle;
    }
    return start;
}

/* The place in a tile of a thread's element `i`, where 16 threads take turns at runs of `run` adjacent elements. */
NK_FUNCTION int nk_in_tile(int thread, int i, int run) { return (i / run * 16 + thread) * run + i % run; }

/* Ends a step. size: rows, cursor, turn, batch, end. flags: this step is rejected, steps skipped. */
NK_KERNEL void advance(const int step, NK_GLOBAL long *size, NK_GLOBAL int *flags) {
    if (NK_THREAD) return;
    flags[1] += flags[0];
    flags[0] = 0;
    size[1] += size[3];
    size[2] += 1;
    size[0] = nk_min(size[3], size[4] - size[1]);
}
