/* Functions of one number. In float32 they have no branches or calls, so that loops over them vectorise. Each is within
 * a few units in the last place, and treats infinities and NaN as the C library does. float64 uses that library. */

#if defined(__FMA__) || defined(__aarch64__)
#define FMA __builtin_fmaf
#else
#define FMA(a, b, c) ((a) * (b) + (c))
#endif

#define LN2_HIGH 0.693359375f /* so few bits that its multiples are exact */
#define LN2_LOW -2.12194440e-4f

NK_FUNCTION int bits_of(float x) { return (union { float f; int i; }){.f = x}.i; }
NK_FUNCTION float from_bits(int i) { return (union { int i; float f; }){.i = i}.f; }
NK_FUNCTION float two_to(int n) { return from_bits((int)((unsigned)(n + 127) << 23)); }

/* Against a limit that it knows, gcc compares and blends. Against one that it cannot know, it takes one instruction. */
__attribute__((visibility("hidden"))) float unknown_one = 1.f;
NK_FUNCTION float at_least(float x, float low) { return low *= unknown_one, low > x ? low : x; }
NK_FUNCTION float at_most(float x, float high) { return high *= unknown_one, high < x ? high : x; }

/* Splits x into n ln 2 + r, and returns e^r - 1. */
NK_FUNCTION float exp_remainder(float x, int *n) {
    const float shifter = 12582912.f; /* 1.5 * 2^23: adding it rounds to a whole number, held in the low bits */
    const float shifted = FMA(x, 1.44269504f, shifter), whole = shifted - shifter;
    const float r = FMA(whole, -LN2_LOW, FMA(whole, -LN2_HIGH, x));
    *n = bits_of(shifted) - bits_of(shifter);
    float p = FMA(r, 0.000198992851f, 0.00139336504f);
    p = FMA(p, r, 0.00833329847f);
    p = FMA(p, r, 0.0416664649f);
    p = FMA(p, r, 0.166666667f);
    p = FMA(p, r, 0.5f);
    return FMA(p, r * r, r);
}

NK_FUNCTION float nk_expf(float x) {
    int n;
    const float p = exp_remainder(at_most(at_least(x, -104.f), 89.f), &n);
    return (p + 1.f) * two_to(n >> 1) * two_to(n - (n >> 1)); /* in two steps, to overflow and underflow rightly */
}

NK_FUNCTION float nk_expm1f(float x) {
    int n;
    const float p = exp_remainder(at_most(at_least(x, -20.f), 89.f), &n), half = two_to(n - 1);
    return NK_CHOOSE(n == 0, p, FMA(p, half, half - 0.5f) * 2.f);
}

NK_FUNCTION float nk_tanhf(float x) {
    int n;
    const float p = exp_remainder(at_most(2.f * __builtin_fabsf(x), 20.f), &n), scale = two_to(n);
    const float e = FMA(p, scale, scale - 1.f);
    return __builtin_copysignf(e / (e + 2.f), x);
}

NK_FUNCTION float nk_sigmoidf(float x) {
    int n; /* n reaches 128, which two_to makes infinite, just as the result becomes subnormal */
    const float p = exp_remainder(at_most(at_least(-x, -20.f), 88.8f), &n);
    return 1.f / FMA(p + 1.f, two_to(n), 1.f);
}

NK_FUNCTION float nk_logf(float x) {
    const int shifted = bits_of(x) - 0x3F3504F3; /* x = m 2^n, with m between the square roots of 1/2 and 2 */
    const float n = (float)(shifted >> 23), f = from_bits((shifted & 0x7FFFFF) + 0x3F3504F3) - 1.f;
    const float s = f / (f + 2.f), z = s * s; /* log m = 2 atanh s */
    const float tail = z * FMA(z, FMA(z, FMA(z, 2.f / 9, 2.f / 7), 2.f / 5), 2.f / 3);
    const float y = FMA(n, LN2_HIGH, FMA(n, LN2_LOW, FMA(s, tail - f, f)));
    const float special = NK_CHOOSE(x == 0, -NK_INFINITY, NK_CHOOSE(x < 0, NK_NAN, x));
    return NK_CHOOSE((x > 0) & (x < NK_INFINITY), y, special);
}

NK_FUNCTION float nk_log1pf(float x) {
    const float u = x + 1.f, lost = (x - (u - 1.f)) / u;
    return nk_logf(u) + NK_CHOOSE((u > 0) & (u < NK_INFINITY), lost, 0.f);
}

/* Polynomial fits: erf(x) / x in x^2 up to 1, and the eighth root of erfc(x) from 1 to 4. */
NK_FUNCTION float nk_erff(float x) {
    const float z = x * x, t = at_most(__builtin_fabsf(x), 4.f) - 1.f;
    float near = FMA(z, 7.88249711e-05f, -0.000801885499f);
    near = FMA(near, z, 0.00518931194f);
    near = FMA(near, z, -0.0268543288f);
    near = FMA(near, z, 0.112835975f);
    near = FMA(near, z, -0.376126269f);
    near = FMA(near, z, 1.12837917f);
    float far = FMA(t, 0.000149840087f, -0.00157060245f);
    far = FMA(far, t, 0.00282490594f);
    far = FMA(far, t, 0.0186295899f);
    far = FMA(far, t, -0.040441422f);
    far = FMA(far, t, -0.261780069f);
    far = FMA(far, t, 0.793580197f);
    const float square = far * far, fourth = square * square, outer = __builtin_copysignf(FMA(-fourth, fourth, 1.f), x);
    return NK_CHOOSE(z < 1.f, near * x, outer);
}

#define nk_exp __builtin_exp
#define nk_expm1 __builtin_expm1
#define nk_log __builtin_log
#define nk_log1p __builtin_log1p
#define nk_tanh __builtin_tanh
#define nk_erf __builtin_erf
NK_FUNCTION double nk_sigmoid(double x) { return 1 / (1 + __builtin_exp(-x)); }
