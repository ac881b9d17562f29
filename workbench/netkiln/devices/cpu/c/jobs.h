/* A phase is some jobs, and its tasks are theirs, one job after another. */

/* Runs that task if it has it, and returns how many it has. `k` tells it from the jobs that are alike. */
typedef struct {
    long (*run)(frame *f, long task, char *own, const long *k);
    const long *k;
} nk_job;

/* For jobs whose calls are so long that the time between them does not count, and the time to compile them does. */
#ifdef __clang__
#define NK_UNOPTIMISED __attribute__((optnone, noinline))
#else
#define NK_UNOPTIMISED __attribute__((optimize("O0")))
#endif

static __attribute__((noinline)) void nk_run_task(frame *f, long task, char *own, const nk_job *job) {
    while ((task -= job->run(f, task, own, job->k)) >= 0) job++;
}

static __attribute__((noinline)) void nk_run_phase(frame *f, nk_task *phase, const nk_job *job, long jobs,
                                                   long parallel) {
    long tasks = 0;
    for (long i = 0; i < jobs; i++) tasks += job[i].run(f, -1, NULL, job[i].k);
    f->phase(f, phase, tasks, parallel);
}
