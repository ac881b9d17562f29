/* How a thread waits for another: it spins for a moment, and then sleeps. */

#include <pthread.h>
#include <sched.h>
#include <time.h>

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
    pthread_t id;
    int woken, steered;
#ifdef __linux__
    cpu_set_t processors; /* that it may use, while it is steered */
#endif
} sleeper;

/* The threads that wait for one kind of event. */
typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t signal;
    sleeper *first;
} waiters;

/* In a virtual machine Linux often wakes a thread on the waker's processor though another is idle, and leaves the two
 * there for 10 or 20 ms. So that processor is barred to the sleeper until it runs. */
#ifdef __linux__
static void steer(sleeper *s) {
    if (pthread_getaffinity_np(s->id, sizeof s->processors, &s->processors)) return;
    cpu_set_t others = s->processors;
    CPU_CLR(sched_getcpu(), &others);
    s->steered = CPU_COUNT(&others) && !pthread_setaffinity_np(s->id, sizeof others, &others);
}
static void set_free(sleeper *s) {
    if (s->steered) pthread_setaffinity_np(s->id, sizeof s->processors, &s->processors);
}
#else
static void steer(sleeper *s) { (void)s; }
static void set_free(sleeper *s) { (void)s; }
#endif

static void set_up_waiters(waiters *w) {
    pthread_mutex_init(&w->lock, NULL);
    pthread_cond_init(&w->signal, NULL);
}

static long nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

static int spin(int (*ready)(long), long thread) {
    for (long deadline = nanoseconds() + SPIN_NANOSECONDS; nanoseconds() < deadline;) {
        for (int i = 0; i < 256; i++, relax())
            if (ready(thread)) return 1;
        if (thread) sched_yield(); /* on a busy machine, a worker may be spinning on the caller's own core */
    }
    return 0;
}

/* Whoever makes it ready must call `wake` afterwards. */
static void await(waiters *w, int (*ready)(long), long thread) {
    while (!spin(ready, thread)) {
        pthread_mutex_lock(&w->lock);
        sleeper self = {.next = w->first, .id = pthread_self()};
        STORE(w->first, &self); /* before the last look, so that a waker either is seen or sees this */
        if (ready(thread)) STORE(w->first, self.next);
        else while (!self.woken) pthread_cond_wait(&w->signal, &w->lock);
        pthread_mutex_unlock(&w->lock);
        set_free(&self);
    }
}

static void wake(waiters *w) {
    if (!LOAD(w->first)) return;
    pthread_mutex_lock(&w->lock);
    for (sleeper *s = w->first; s; s = s->next) steer(s), s->woken = 1;
    STORE(w->first, NULL);
    pthread_mutex_unlock(&w->lock);
    pthread_cond_broadcast(&w->signal);
}
