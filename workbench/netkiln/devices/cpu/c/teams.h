/* Chooses how many threads take a short step, by trying.
 *
 * Threads hand each other their data at every phase. Whether that repays depends on where the system has put them, and on
 * what else is running, and both change. So now and then the next larger or smaller team gets a short trial.
 */

#define SETTLING_NANOSECONDS 200000 /* of a trial, not counted: threads wake, and data moves to their caches */
#define TRIAL_NANOSECONDS 400000
#define STAY_NANOSECONDS 4000000 /* at least, between two trials */
#define STAY_FOR_LOSS 100        /* and so many times what the last trial cost */
#define LARGER_MUST_GAIN 1.05

static void field_team(frame *f) {
    const nk_team *team = f->team + f->trials.running;
    if (f->size != team->size || f->threads != team->threads) f->size = team->size, f->threads = team->threads;
}

static void begin_turn(nk_trials *t, long team) { t->running = team, t->spent = t->counted = t->steps = 0; }

static void note_step(frame *f, long nanoseconds) {
    nk_trials *t = &f->trials;
    if (t->spent >= SETTLING_NANOSECONDS) t->counted += nanoseconds, t->steps++;
    t->spent += nanoseconds;
    if (t->running == t->chosen) {
        if (t->counted < nk_max(t->stay, STAY_NANOSECONDS)) return;
        t->usual = t->counted / t->steps;
        t->larger = t->chosen == f->teams - 1 || (t->chosen > 0 && !t->larger);
        begin_turn(t, t->chosen + (t->larger ? -1 : 1));
    } else if (t->counted >= TRIAL_NANOSECONDS) {
        const double gain = (double)t->usual * t->steps / t->counted;
        const int is_better = gain > (t->larger ? LARGER_MUST_GAIN : 1 / LARGER_MUST_GAIN);
        /* A trial that the system interrupted says little, so only its intended length counts. */
        t->stay = is_better ? 0 : STAY_FOR_LOSS * (1 - gain) * (SETTLING_NANOSECONDS + TRIAL_NANOSECONDS);
        if (is_better) t->chosen = t->running, t->larger = !t->larger; /* the next trial goes on the same way */
        begin_turn(t, t->chosen);
    }
}
