/* Running seeds in worker processes, which share a counter and are replaced if they crash. */
#include "sim/search/search.h"

#include <errno.h>
#include <ibway/cm.h>
#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* A seed takes milliseconds, so one that takes this long is going round in circles. */
enum { HANG_SECONDS = 20 };

struct worker {
    pid_t pid;
    bool busy;
    uint64_t seed;
};

struct shared {
    _Atomic uint64_t next_seed, seeds_run, paths, paths_judged, probes[SEARCH_MAX_PROBES];
    _Atomic uint32_t failure_count;
    uint64_t failed[SEARCH_MAX_FAILURES];
    uint64_t last_seed;
    unsigned max_failures;
    struct worker workers[];
};

size_t search_probe_count(void)
{
    return ibway_resolver_probe_count() + ibway_cm_probe_count();
}

const char *search_probe_name(size_t probe)
{
    size_t first_cm = ibway_resolver_probe_count();

    return probe < first_cm ? ibway_resolver_probe_name(probe)
                            : ibway_cm_probe_name(probe - first_cm);
}

static void *share(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (memory == MAP_FAILED)
        g_error("cannot share memory: %s", g_strerror(errno));
    return memory;
}

static pid_t spawn(void)
{
    fflush(NULL);

    pid_t pid = fork();

    if (pid < 0)
        g_error("cannot start a worker: %s", g_strerror(errno));
    if (pid == 0)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    return pid;
}

static struct verdict verdict_of(const char *rule, const char *message)
{
    struct verdict verdict;

    g_strlcpy(verdict.rule, rule, sizeof(verdict.rule));
    g_strlcpy(verdict.message, message, sizeof(verdict.message));
    return verdict;
}

/* Adds to the counts in `shared`, unless that is NULL. */
static struct verdict judge(const char *text, struct shared *shared)
{
    g_autoptr(GError) error = NULL;
    struct scenario *scenario = scenario_parse(text, strlen(text), "search", NULL, &error);
    struct verdict verdict = {0};

    if (!scenario)
        return verdict_of("input", error->message);

    struct run *run = run_new(scenario);

    alarm(HANG_SECONDS);
    if (!run_execute(run, &error)) {
        verdict = verdict_of("input", error->message);
    } else if (run->journal.failure_count) {
        const struct failure *first = &g_array_index(run->journal.failures, struct failure, 0);

        verdict = verdict_of(first->rule, first->message);
    }
    if (shared) {
        shared->paths += run->journal.paths;
        shared->paths_judged += run->journal.paths_judged;
        for (size_t i = 0; i < search_probe_count(); i++)
            shared->probes[i] += run->probes[i];
    }
    run_free(run);
    scenario_free(scenario);
    alarm(0);
    return verdict;
}

struct verdict search_try(const char *text)
{
    struct verdict *shared = share(sizeof(*shared));
    pid_t pid = spawn();
    int status = 0;

    if (pid == 0) {
        /* Shrinking repeats a crash many times. `run` shows its report once. */
        close(STDERR_FILENO);
        close(STDOUT_FILENO);
        *shared = judge(text, NULL);
        _exit(0);
    }
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
        ;

    bool hung = WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM;
    struct verdict verdict =
        status ? verdict_of("crash", hung ? "the run never ends" : "the run crashes") : *shared;

    munmap(shared, sizeof(*shared));
    return verdict;
}

static void note_failure(struct shared *shared, uint64_t seed)
{
    uint32_t index = shared->failure_count++;

    if (index < SEARCH_MAX_FAILURES)
        shared->failed[index] = seed;
}

static void work(struct shared *shared, struct worker *worker)
{
    while (shared->failure_count < shared->max_failures &&
           (worker->seed = shared->next_seed++) <= shared->last_seed) {
        g_autofree char *text = search_generate(worker->seed);

        worker->busy = true;
        shared->seeds_run++;
        if (judge(text, shared).rule[0])
            note_failure(shared, worker->seed);
        worker->busy = false;
    }
}

static void start_worker(struct shared *shared, struct worker *worker)
{
    worker->busy = false;

    pid_t pid = spawn();

    if (pid == 0) {
        work(shared, worker);
        exit(0);
    }
    worker->pid = pid;
}

static int compare_seeds(const void *a, const void *b)
{
    return *(const uint64_t *)a < *(const uint64_t *)b ? -1 : 1;
}

/* On a terminal it looks in ten times a second, to show how far the workers are. */
static pid_t wait_for_worker(const struct shared *shared, uint64_t total, int *status)
{
    bool watched = isatty(STDERR_FILENO);
    pid_t pid;

    while ((pid = waitpid(-1, status, watched ? WNOHANG : 0)) == 0) {
        fprintf(stderr, "%" PRIu64 " of %" PRIu64 " seeds, %u failed\r", shared->seeds_run, total,
                shared->failure_count);
        g_usleep(G_USEC_PER_SEC / 10);
    }
    if (watched)
        fputs("\033[K", stderr);
    return pid;
}

struct sweep *search_sweep(uint64_t first, uint64_t last, unsigned jobs, unsigned max_failures)
{
    size_t size = sizeof(struct shared) + jobs * sizeof(struct worker);
    struct shared *shared = share(size);
    bool unclean = false;
    int status;

    g_assert(search_probe_count() <= SEARCH_MAX_PROBES);
    shared->next_seed = first;
    shared->last_seed = last;
    shared->max_failures = max_failures;
    for (unsigned i = 0; i < jobs; i++)
        start_worker(shared, &shared->workers[i]);

    for (pid_t pid; (pid = wait_for_worker(shared, last - first + 1, &status)) > 0;) {
        for (struct worker *worker = shared->workers; worker < shared->workers + jobs; worker++) {
            if (worker->pid != pid || !status)
                continue;
            unclean |= !worker->busy;
            if (worker->busy) {
                note_failure(shared, worker->seed);
                start_worker(shared, worker);
            }
        }
    }

    struct sweep *sweep = g_new0(struct sweep, 1);

    sweep->unclean = unclean;
    sweep->paths = shared->paths;
    sweep->paths_judged = shared->paths_judged;
    sweep->seeds_run = shared->seeds_run;
    sweep->failure_count = MIN(shared->failure_count, SEARCH_MAX_FAILURES);
    memcpy(sweep->failed, shared->failed, sizeof(sweep->failed));
    qsort(sweep->failed, sweep->failure_count, sizeof(*sweep->failed), compare_seeds);
    for (size_t i = 0; i < search_probe_count(); i++)
        sweep->probes[i] = shared->probes[i];
    munmap(shared, size);
    return sweep;
}
