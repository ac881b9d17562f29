/* The thread pool, and the loop that runs a program over many batches without returning to Python. */

#define SHARED_COPY_BYTES 100000

/* Subnormal numbers are up to a hundred times slower, and decaying optimizer moments end up among them. */
#if defined(__x86_64__)
#define FLUSH_SUBNORMALS 0x8040
static unsigned long float_mode(void) { return __builtin_ia32_stmxcsr(); }
static void set_float_mode(unsigned long mode) { __builtin_ia32_ldmxcsr((unsigned)mode); }
#elif defined(__aarch64__)
#define FLUSH_SUBNORMALS (1ul << 24)
static unsigned long float_mode(void) {
    unsigned long mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
static void set_float_mode(unsigned long mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
#else
#define FLUSH_SUBNORMALS 0
static unsigned long float_mode(void) { return 0; }
static void set_float_mode(unsigned long mode) { (void)mode; }
#endif

/* The unclaimed tasks [low, high) and the threads allowed, in one word so that one exchange claims a task. */
typedef unsigned word __attribute__((mode(DI))); /* of 64 bits */
#define TICKET(low, high, threads) ((word)(low) << 37 | (word)(high) << 10 | (word)(threads))
#define LOW(ticket) ((long)((ticket) >> 37))
#define HIGH(ticket) ((long)((ticket) >> 10 & 0x7FFFFFF))
#define THREADS(ticket) ((long)((ticket) & 0x3FF))

static struct {
    waiters for_tasks, for_end, for_place;
    long workers;
    __attribute__((aligned(CACHE_LINE))) word ticket; /* in one cache line with what it is a ticket to */
    frame *frame;
    nk_task *run;
    __attribute__((aligned(CACHE_LINE))) long unfinished;
    __attribute__((aligned(CACHE_LINE))) mutex owner;
} pool;

#ifndef _WIN32 /* which has no fork, and where a pool of zeros is ready */
static void set_up_waiters(waiters *w) { pthread_mutex_init(&w->lock, NULL), pthread_cond_init(&w->signal, NULL); }

/* A forked child has none of the workers. */
static void reset_pool(void) {
    memset(&pool, 0, sizeof pool);
    pthread_mutex_init(&pool.owner, NULL);
    set_up_waiters(&pool.for_tasks), set_up_waiters(&pool.for_end), set_up_waiters(&pool.for_place);
}

__attribute__((constructor)) static void set_up(void) {
    reset_pool();
    pthread_atfork(NULL, NULL, reset_pool);
}
#endif

static int offers(word ticket, long thread) { return LOW(ticket) < HIGH(ticket) && thread < THREADS(ticket); }
static int in_team(long thread) { return thread < THREADS(LOAD(pool.ticket)); }
static int has_news(long thread) { return offers(LOAD(pool.ticket), thread) || !in_team(thread); }
static int all_done(long thread) { return (void)thread, LOAD(pool.unfinished) == 0; }

/* Threads claim from opposite ends, so that a task tends to find its data where the last step left it. */
static void work(long thread) {
    long done = 0;
    word ticket = LOAD(pool.ticket);
    while (offers(ticket, thread)) {
        long task = thread % 2 ? HIGH(ticket) - 1 : LOW(ticket);
        word rest = thread % 2 ? ticket - TICKET(0, 1, 0) : ticket + TICKET(1, 0, 0);
        if (!__atomic_compare_exchange_n(&pool.ticket, &ticket, rest, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)) continue;
        frame *f = pool.frame; /* it cannot change while a claimed task is unfinished */
        if (!LOAD(f->stop)) pool.run(f, task, f->own + thread * f->own_bytes);
        done++;
        ticket = LOAD(pool.ticket);
    }
    if (done && ADD(pool.unfinished, -done) == 0) wake(&pool.for_end);
}

static void serve(long thread) {
    set_float_mode(float_mode() | FLUSH_SUBNORMALS);
    for (;;) {
        /* One that the team has no place for sleeps apart, where each phase does not wake it in vain. */
        if (!in_team(thread)) await(&pool.for_place, in_team, thread);
        await(&pool.for_tasks, has_news, thread);
        work(thread);
    }
}

static void run_phase(frame *f, nk_task *run, long tasks, long parallel) {
    /* While another model has the pool, this one works alone. The result is the same. */
    if (!parallel || tasks < 2 || !try_lock(&pool.owner)) {
        for (long task = 0; task < tasks && !LOAD(f->stop); task++) run(f, task, f->own);
        return;
    }
    while (pool.workers < f->threads - 1 && start_thread(pool.workers + 1)) pool.workers++;
    const long threads_before = THREADS(LOAD(pool.ticket));
    pool.frame = f;
    pool.run = run;
    STORE(pool.unfinished, tasks);
    STORE(pool.ticket, TICKET(0, tasks, f->threads));
    wake(&pool.for_tasks);
    if (f->threads > threads_before) wake(&pool.for_place);
    work(0);
    await(&pool.for_end, all_done, 0);
    unlock(&pool.owner);
}

static void swap_twins(frame *f) {
    for (long i = 0; i < f->twins; i++) {
        char *current = f->at[2 * i];
        f->at[2 * i] = f->at[2 * i + 1];
        f->at[2 * i + 1] = current;
    }
}

/* A thread's share of each updated range, from the current twin to the other. */
static void copy_back(frame *f, long task, char *own) {
    for (const long *span = f->spans; span[0] >= 0; span += 3) {
        const long start = span[1] + span[2] * task / f->threads, end = span[1] + span[2] * (task + 1) / f->threads;
        memcpy(f->at[2 * span[0] + 1] + start, f->at[2 * span[0]] + start, end - start);
    }
}

/* Runs `step` for each batch of rows [first, end). Returns how many steps were rejected. */
long nk_run(void (*step)(frame *), frame *f, long first, long end, long batch) {
    unsigned long callers_mode = float_mode();
    set_float_mode(callers_mode | FLUSH_SUBNORMALS);
    long rejected = 0, accepted = 0;
    f->phase = run_phase;
    for (long cursor = first; cursor < end; cursor += batch) {
        const long began = f->teams > 1 ? nanoseconds() : 0;
        field_team(f);
        f->size[0] = nk_min(batch, end - cursor);
        f->size[1] = cursor;
        f->size[2] = cursor / batch;
        f->rejected = 0;
        step(f);
        if (LOAD(f->stop)) break;
        if (f->teams > 1) note_step(f, nanoseconds() - began);
        if (f->rejected) rejected++;
        else accepted++, swap_twins(f);
    }
    if (accepted % 2) { /* the state must end up in the caller's arrays */
        long bytes = 0;
        for (const long *span = f->spans; span[0] >= 0; span += 3) bytes += span[2];
        frame copying = {.at = f->at, .spans = f->spans, .threads = bytes > SHARED_COPY_BYTES ? f->threads : 1};
        run_phase(&copying, copy_back, copying.threads, 1); /* in a frame that nothing can stop */
        swap_twins(f);
    }
    set_float_mode(callers_mode);
    return rejected;
}
