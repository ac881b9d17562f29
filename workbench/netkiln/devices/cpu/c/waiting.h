/* How a thread waits for another: it spins for a moment, and then sleeps. */

#define LOAD(x) __atomic_load_n(&(x), __ATOMIC_SEQ_CST)
#define STORE(x, value) __atomic_store_n(&(x), value, __ATOMIC_SEQ_CST)
#define ADD(x, value) __atomic_add_fetch(&(x), value, __ATOMIC_SEQ_CST)

/* Long enough to bridge the gap between two phases, short enough to give way to a busy neighbour. */
#define SPIN_NANOSECONDS 100000

#if defined(__x86_64__)
static void relax(void) { __builtin_ia32_pause(); }
#elif defined(__aarch64__)
static void relax(void) { __asm__ volatile("yield"); }
#else
static void relax(void) {}
#endif

typedef struct sleeper {
    struct sleeper *next;
    int woken;
    placement place;
} sleeper;

/* The threads that wait for one kind of event. */
typedef struct {
    mutex lock;
    condition signal;
    sleeper *first;
} waiters;

static int spin(int (*ready)(long), long thread) {
    for (long deadline = nanoseconds() + SPIN_NANOSECONDS; nanoseconds() < deadline;) {
        for (int i = 0; i < 256; i++, relax())
            if (ready(thread)) return 1;
        if (thread) give_way(); /* on a busy machine, a worker may be spinning on the caller's own core */
    }
    return 0;
}

/* Whoever makes it ready must call `wake` afterwards. */
static void await(waiters *w, int (*ready)(long), long thread) {
    while (!spin(ready, thread)) {
        lock(&w->lock);
        sleeper self = {.next = w->first};
        note_thread(&self.place);
        STORE(w->first, &self); /* before the last look, so that a waker either is seen or sees this */
        if (ready(thread)) STORE(w->first, self.next);
        else while (!self.woken) sleep_on(&w->signal, &w->lock);
        unlock(&w->lock);
        set_free(&self.place);
    }
}

static void wake(waiters *w) {
    if (!LOAD(w->first)) return;
    lock(&w->lock);
    for (sleeper *s = w->first; s; s = s->next) steer(&s->place), s->woken = 1;
    STORE(w->first, NULL);
    unlock(&w->lock);
    wake_all(&w->signal);
}
