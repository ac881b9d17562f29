/* How the right matrix B of a product is laid out for tile.h: in panels, as [panel][term][column]. */

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

#define PANEL_BYTES (2 * VECTOR_BYTES)
#define DEPTH 256          /* terms summed at a time, so that a strip of A stays in the first cache */
#define UNPACKED_SIZE 4096 /* a B within so many numbers stays in the first cache as it is */

/* For the planner, which reads them from the runtime and so need not wait until the products are compiled. */
const long depth = DEPTH, panel_bytes = PANEL_BYTES, unpacked_size = UNPACKED_SIZE;
