/* Scalar helpers for every compiled device. Its prelude defines NK_FUNCTION first. */

/* A function of the maths library, where f is `f` for float. The GPU dialects overload theirs. */
#ifdef NK_KERNEL
#define NK_LIBRARY(name, f) name
#else
#define NK_LIBRARY(name, f) __builtin_##name##f
#endif

/* MurmurHash3's finaliser. */
NK_FUNCTION unsigned nk_mix(unsigned bits) {
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6Bu;
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35u;
    return bits ^ (bits >> 16);
}

NK_FUNCTION int nk_hash(int key, int counter) {
    return (int)nk_mix((unsigned)key ^ nk_mix((unsigned)counter + 0x9E3779B9u));
}

NK_FUNCTION long nk_min(long a, long b) { return a < b ? a : b; }
NK_FUNCTION long nk_max(long a, long b) { return a > b ? a : b; }

/* How many pieces of `piece` elements cover `count`. */
NK_FUNCTION long nk_pieces(long count, long piece) { return (count + piece - 1) / piece; }

/* The nearest index into a table of `count` entries. */
NK_FUNCTION long nk_within(long index, long count) { return nk_max(0, nk_min(index, count - 1)); }
