/* The hand-written routines that a program calls. Each runs on one thread. */

/* Matrices are given as an address, the step between rows and the step between columns. */
typedef void nk_pack(long k, long n, const void *b, long b_k, long b_n, void *packed);
typedef void nk_strip(long rows, const void *tile);
typedef void nk_multiply_panels(long m, long n, long k, const void *a, long a_m, long a_k, const void *b,
                                long term_step, long panel_step, void *c, long c_m, long add);
typedef void nk_multiply(long m, long n, long k, const void *a, long a_m, long a_k, const void *b, long b_k, long b_n,
                         void *c, long c_m, void *work);
typedef void nk_scatter(long count, const int *indices, const void *values, long repeats, long entries, long width,
                        long first, long taken, void *table);
typedef void nk_first_places(long count, const int *indices, long entries, int *places, int *work);

/* For routines that are built on those of gemm.c, which is then compiled only once. */
typedef struct {
    nk_pack *pack;
    nk_strip *strip;
    nk_multiply_panels *multiply;
} nk_products;

/* A window that slides over images (height, width, channels), to an output (out_height, out_width, filters). */
typedef struct {
    long height, width, channels, out_height, out_width, filters;
    long size_y, size_x, stride_y, stride_x, dilation_y, dilation_x;
    long top, left, padded_height, padded_width, groups;
} nk_geometry;

/* `y_step` lies between the result's pixels. The last three arguments are working memory: padded images, a tile's
 * packed panels, and where its terms lie. */
typedef void nk_conv(const nk_products *products, const nk_geometry *g, long images, const void *x, const void *kernel,
                     void *y, long y_step, void *padded, void *panel, void *starts);
typedef void nk_conv_input(const nk_products *products, const nk_geometry *g, long images, const void *y,
                           const void *kernel, void *x, void *padded, void *panel, void *starts);
typedef void nk_conv_kernel(const nk_products *products, const nk_geometry *g, long images, long parts, long first_part,
                            long part_count, long held, const void *x, const void *gradient, void *result, void *padded,
                            void *panel, void *starts);

typedef void nk_winograd_pack(const nk_products *products, long channels, long filters, const void *kernel,
                              const long *strides, void *spread);
typedef void nk_winograd(const nk_products *products, const nk_geometry *g, long images, const void *x,
                         const void *kernel, const long *strides, void *y, long y_step, long held, void *work);
typedef void nk_winograd_kernel(const nk_products *products, const nk_geometry *g, long images, long channels,
                                const void *x, const void *gradient, void *result, long tap_step, long held,
                                void *work);

typedef void nk_sum_pool(const nk_geometry *g, long images, const void *values, void *extra, void *result);
typedef nk_sum_pool nk_max_pool, nk_pool_winner, nk_sum_unpool, nk_max_unpool;

/* A query sees the keys from `behind` before it to `ahead` after it. */
typedef struct {
    long heads, queries, keys, size, value_size, behind, ahead;
    double dropout;
} nk_attending;

typedef void nk_attention(const nk_products *products, const nk_attending *a, long rows, long first_head, long heads,
                          const void *q, const void *k, const void *v, const int *real_keys, const int *draws,
                          void *result, long step, void *work);
typedef void nk_attention_gradient(const nk_products *products, const nk_attending *a, long rows, const void *q,
                                   const void *k, const void *v, const int *real_keys, const int *draws,
                                   const void *gradient, void *to_q, void *to_k, void *to_v, long step, void *work);
