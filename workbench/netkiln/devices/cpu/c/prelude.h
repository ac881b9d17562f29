/* The start of every translation unit: the frame that a program runs in. */

#define _GNU_SOURCE /* for the processors that a thread may run on */
#define NK_FUNCTION static inline __attribute__((always_inline, unused))
#define NK_INFINITY __builtin_inff()
#define NK_NAN __builtin_nanf("")

/* gcc would unroll a short loop before it tries to vectorise it, and then take long to do that badly. */
#ifdef __clang__
#define NK_ROLLED
#else
#define NK_ROLLED _Pragma("GCC unroll 1")
#endif

/* Keeps a compiler from vectorising the loop around it, or swapping it with another. It stands in every loop of a
 * reduction but the innermost. Given two such loops, gcc 11 and 12 add wrong elements where the inner one is short and
 * runs backwards, and change the order of the terms where they swap them. */
#define NK_FENCE __asm__ volatile("")

/* `test ? a : b` without a branch. gcc would move a load that only one side needs into the branch, and vectorise it
 * as a masked load. In a sum of several lanes, gcc 11 and 12 then load every vector under the mask of the first. */
#define NK_CHOOSER(type, whole)                                    \
    NK_FUNCTION type nk_choose_##type(int test, type a, type b) {  \
        const whole mask = -(whole)(test != 0);                    \
        union { type value; whole bits; } yes = {a}, no = {b};     \
        yes.bits = (yes.bits & mask) | (no.bits & ~mask);          \
        return yes.value;                                          \
    }
NK_CHOOSER(int, int)
NK_CHOOSER(float, int)
NK_CHOOSER(double, long long)
#define NK_CHOOSE(test, a, b) \
    _Generic((a) + (b), int: nk_choose_int, float: nk_choose_float, double: nk_choose_double)(test, a, b)

/* Sizes are `long`, which must hold an address. Windows has no headers for this to upset, and no kernel includes any. */
#ifdef _WIN32
#define long long long
int _fltused; /* which code with floats refers to, and start-up code would define */
#endif
#define NULL ((void *)0)
void *memcpy(void *, const void *, unsigned long), *memset(void *, int, unsigned long);

typedef struct frame frame;

/* One task of a phase. `own` is memory that only this thread uses. */
typedef void nk_task(frame *f, long task, char *own);

/* A number of threads, and the sizes that cut a step for them. */
typedef struct {
    long threads, *size;
} nk_team;

/* What teams.h remembers from call to call. Teams are given by position, and times in nanoseconds. */
typedef struct {
    long chosen, running, larger; /* the last is whether the latest trial was of a larger team */
    long spent, counted, steps;   /* of the running team's turn: all of its time, and the part that is measured */
    long usual, stay;             /* the chosen team's time for a step, and how long its turn lasts */
} nk_trials;

/* Mirrored by `_Frame` in executable.py. */
struct frame {
    char **at;          /* the address of each shared buffer */
    long *size;         /* rows, cursor, turn, and then the program's other symbols */
    void **routine;     /* the address of each hand-written routine that the program calls */
    char *own;          /* `own_bytes` for each thread */
    long own_bytes;
    long threads;
    long twins;         /* at[2i] and at[2i + 1] are the current and next state, for i < twins */
    const long *spans;  /* (twin, first byte, bytes) of each updated range, ending with -1 */
    void (*phase)(frame *f, nk_task *run, long tasks, long parallel);
    long stop;          /* set from outside: give up the step */
    long teams;
    const nk_team *team; /* the largest first */
    long apart[8];      /* what follows is written at each step, and so stays out of the lines that all threads read */
    long rejected;      /* set by a task: an update is not finite */
    long stale;         /* the kernels that prepare the steps must run again */
    nk_trials trials;
};
