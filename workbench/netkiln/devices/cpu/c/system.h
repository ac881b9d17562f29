/* What the runtime needs of the operating system: a clock, locks, and threads. */

#if defined(__APPLE__) && defined(__aarch64__)
#define CACHE_LINE 128
#else
#define CACHE_LINE 64
#endif

static void serve(long thread); /* what a started thread does */

#ifdef _WIN32

/* A lock and a condition are each one word, and ready when that is 0. kernel32.def lists these functions. */
typedef void *mutex, *condition;
void AcquireSRWLockExclusive(mutex *), ReleaseSRWLockExclusive(mutex *), WakeAllConditionVariable(condition *);
unsigned char TryAcquireSRWLockExclusive(mutex *);
int SleepConditionVariableSRW(condition *, mutex *, unsigned milliseconds, unsigned flags);
int QueryPerformanceCounter(long *), QueryPerformanceFrequency(long *), SwitchToThread(void), CloseHandle(void *);
void *CreateThread(void *security, long stack, unsigned (*)(void *), void *argument, unsigned flags, unsigned *id);

static void lock(mutex *m) { AcquireSRWLockExclusive(m); }
static int try_lock(mutex *m) { return TryAcquireSRWLockExclusive(m); }
static void unlock(mutex *m) { ReleaseSRWLockExclusive(m); }
static void sleep_on(condition *c, mutex *m) { SleepConditionVariableSRW(c, m, /* for ever */ -1, 0); }
static void wake_all(condition *c) { WakeAllConditionVariable(c); }
static void give_way(void) { SwitchToThread(); }

static long nanoseconds(void) {
    long ticks, per_second;
    QueryPerformanceCounter(&ticks), QueryPerformanceFrequency(&per_second);
    return ticks * (1e9 / per_second);
}

static unsigned begin(void *thread) { return serve((long)thread), 0; }

static int start_thread(long thread) {
    void *handle = CreateThread(NULL, 0, begin, (void *)thread, 0, NULL);
    if (handle) CloseHandle(handle);
    return handle != NULL;
}

#else

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <time.h>

typedef pthread_mutex_t mutex;
typedef pthread_cond_t condition;

static void lock(mutex *m) { pthread_mutex_lock(m); }
static int try_lock(mutex *m) { return !pthread_mutex_trylock(m); }
static void unlock(mutex *m) { pthread_mutex_unlock(m); }
static void sleep_on(condition *c, mutex *m) { pthread_cond_wait(c, m); }
static void wake_all(condition *c) { pthread_cond_broadcast(c); }
static void give_way(void) { sched_yield(); }

static long nanoseconds(void) {
    struct timespec now;
#ifdef __APPLE__
    clock_gettime(CLOCK_UPTIME_RAW, &now); /* its CLOCK_MONOTONIC runs on while the lid is closed */
#else
    clock_gettime(CLOCK_MONOTONIC, &now);
#endif
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

static void *begin(void *thread) {
#ifdef __APPLE__
    pthread_set_qos_class_self_np(QOS_CLASS_USER_INITIATED, 0); /* which asks for a performance core */
#endif
    return serve((long)thread), NULL;
}

static int start_thread(long thread) {
    sigset_t all, before; /* signals stay with Python's threads */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t id;
    const int started = !pthread_create(&id, NULL, begin, (void *)thread);
    if (started) pthread_detach(id);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

#endif

/* In a virtual machine Linux often wakes a thread on the waker's processor though another is idle, and leaves the two
 * there for 10 or 20 ms. So that processor is barred to the sleeper until it runs. */
#ifdef __linux__
typedef struct {
    pthread_t id;
    int steered;
    cpu_set_t processors; /* that it may use, while it is steered */
} placement;

static void note_thread(placement *p) { p->id = pthread_self(); }
static void steer(placement *p) {
    if (pthread_getaffinity_np(p->id, sizeof p->processors, &p->processors)) return;
    cpu_set_t others = p->processors;
    CPU_CLR(sched_getcpu(), &others);
    p->steered = CPU_COUNT(&others) && !pthread_setaffinity_np(p->id, sizeof others, &others);
}
static void set_free(placement *p) {
    if (p->steered) pthread_setaffinity_np(p->id, sizeof p->processors, &p->processors);
}
#else
typedef int placement;
static void note_thread(placement *p) { (void)p; }
static void steer(placement *p) { (void)p; }
static void set_free(placement *p) { (void)p; }
#endif
