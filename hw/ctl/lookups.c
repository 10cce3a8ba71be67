/* The commands that look up many targets at once: resolve and warm. */
#include "hw/ctl/commands.h"
#include "hw/ctl/table.h"
#include "hw/ctl/targets.h"
#include "hw/daemon/sockets.h"

#include <unistd.h>

/* Enough at once for the daemon to see that one table would be cheaper than single queries. */
#define BURST 64
#define BAR_WIDTH 30
#define BAR_INTERVAL_US 100000
#define MAX_FAILURES_SHOWN 20

struct batch {
    struct invocation *invocation;
    const char *command;
    GArray *targets;
    json_t *results;     /* in the order of the targets */
    unsigned first;      /* the target to start from */
    int64_t interval_us; /* between lookups that miss the cache */
    bool show_progress;

    unsigned sent, done, failed, cached;
    int64_t next_send_us, next_bar_us;
};

static const struct ibway_addr *target_at(const struct batch *batch, size_t index)
{
    return &g_array_index(batch->targets, struct ibway_addr, index);
}

static bool send_next(struct batch *batch, GError **error)
{
    struct invocation *invocation = batch->invocation;
    unsigned index = (batch->first + batch->sent++) % batch->targets->len;
    json_t *request =
        json_pack("{sssisiso}", "command", batch->command, "id", (int)index, "pkey",
                  invocation->pkey, "target", target_for_daemon(target_at(batch, index)));

    if (invocation->source.type)
        json_object_set_new(request, "source", target_for_daemon(&invocation->source));
    batch->next_send_us =
        MAX(batch->next_send_us, g_get_monotonic_time() - BURST * batch->interval_us) +
        batch->interval_us;
    return channel_send(&invocation->channel, request, error);
}

static bool is_ok(const json_t *result)
{
    return g_str_equal(text_at(result, "status"), "ok");
}

static void take_result(struct batch *batch, json_t *reply)
{
    size_t index = (size_t)number_at(reply, "id") % batch->targets->len;
    json_t *result = json_pack("{so}", "target", target_for_people(target_at(batch, index)));

    json_object_del(reply, "id");
    json_object_update_new(result, reply);
    json_array_set_new(batch->results, index, result);
    batch->done++;
    batch->failed += !is_ok(result);
    if (flag_at(result, "cached")) {
        batch->cached++;
        batch->next_send_us -= batch->interval_us;
    }
}

static void draw_progress(struct batch *batch)
{
    unsigned total = batch->targets->len;
    uint64_t filled = (uint64_t)batch->done * BAR_WIDTH / total;
    char bar[BAR_WIDTH + 1] = "";

    if (!batch->show_progress ||
        (g_get_monotonic_time() < batch->next_bar_us && batch->done < total))
        return;
    batch->next_bar_us = g_get_monotonic_time() + BAR_INTERVAL_US;
    for (size_t i = 0; i < BAR_WIDTH; i++)
        bar[i] = i < filled ? '#' : '.';
    fprintf(stderr, "\r[%s] %u/%u, %u failed%s", bar, batch->done, total, batch->failed,
            batch->done == total ? "\n" : "");
}

/* How long until the next lookup may go, or -1 if that takes an answer. */
static int wait_ms(const struct batch *batch)
{
    if (batch->sent == batch->targets->len || batch->sent - batch->done == CONTROL_MAX_WAITING)
        return -1;
    return (int)(MAX(batch->next_send_us - g_get_monotonic_time() + 999, 0) / 1000);
}

static bool run_batch(struct batch *batch, GError **error)
{
    for (unsigned i = 0; i < batch->targets->len; i++)
        json_array_append_new(batch->results, json_null());

    while (batch->done < batch->targets->len) {
        if (wait_ms(batch) == 0 && !send_next(batch, error))
            return false;

        int timeout_ms = wait_ms(batch);
        json_t *reply =
            channel_receive(&batch->invocation->channel,
                            timeout_ms < 0 ? BAR_INTERVAL_US / 1000 : timeout_ms, error);

        if (*error)
            return false;
        if (reply)
            take_result(batch, reply);
        draw_progress(batch);
    }
    return true;
}

static json_t *results_that(const json_t *results, bool succeeded)
{
    json_t *chosen = json_array();

    for (size_t i = 0; i < json_array_size(results); i++)
        if (is_ok(json_array_get(results, i)) == succeeded)
            json_array_append(chosen, json_array_get(results, i));
    return chosen;
}

/* A run of failures with one cause gets its advice once. */
static void explain(const json_t *failures, size_t most)
{
    size_t count = MIN(json_array_size(failures), most);

    fflush(stdout);
    for (size_t i = 0; i < count; i++) {
        const json_t *failure = json_array_get(failures, i);
        const json_t *next = i + 1 < count ? json_array_get(failures, i + 1) : NULL;

        fprintf(stderr, "%s: failed at the %s stage (%s): %s\n", text_at(failure, "target"),
                text_at(failure, "stage"), text_at(failure, "status"), text_at(failure, "reason"));
        if (!g_str_equal(text_at(failure, "cause"), text_at(next, "cause")))
            fprintf(stderr, "    %s\n", text_at(failure, "advice"));
    }
    if (count < json_array_size(failures))
        fprintf(stderr, "and %zu more; --json lists them all\n", json_array_size(failures) - count);
}

bool command_resolve(struct invocation *invocation, GError **error)
{
    static const struct column columns[] = {
        {"TARGET", "target", as_is},
        {"DGID", "dgid", as_is},
        {"DLID", "dlid", as_is},
        {"DEVICE", "device", as_is},
        {"PORT", "port", as_is},
        {"SLID", "slid", as_is},
        {"PKEY", "pkey", as_pkey},
        {"SL", "sl", as_is},
        {"MTU", "mtu_bytes", as_is},
        {"RATE", "rate_mbps", as_rate},
        {"ORIGIN", "origin", as_is},
        {"TOOK", "ns", as_duration},
        {0},
    };
    g_autoptr(GArray) targets = targets_parse(invocation->words, error);
    json_auto_t *output = json_pack("{s[]}", "results");
    struct batch batch = {invocation, "resolve", targets, json_object_get(output, "results")};

    if (!targets || !run_batch(&batch, error))
        return false;
    if (invocation->json) {
        print_json(output);
        return batch.failed == 0;
    }

    json_auto_t *paths = results_that(batch.results, true);
    json_auto_t *failures = results_that(batch.results, false);

    if (json_array_size(paths) > 0)
        print_table(columns, paths);
    for (size_t i = 0; i < json_array_size(paths); i++)
        if (flag_at(json_array_get(paths, i), "unverified"))
            printf("%s: unverified: a check of this path was due, and gave no verdict\n",
                   text_at(json_array_get(paths, i), "target"));
    explain(failures, SIZE_MAX);
    return batch.failed == 0;
}

bool command_warm(struct invocation *invocation, GError **error)
{
    g_autoptr(GArray) targets = targets_parse(invocation->words, error);
    json_auto_t *results = json_array();
    int64_t began_us = g_get_monotonic_time();

    if (!targets)
        return false;

    /* A prolog gives every host the same list, and they should not all ask one peer at once. */
    struct batch batch = {invocation,
                          "warm",
                          targets,
                          results,
                          .first = g_random_int() % MAX(targets->len, 1),
                          .interval_us = G_USEC_PER_SEC / invocation->rate,
                          .show_progress = isatty(STDERR_FILENO)};

    if (!run_batch(&batch, error))
        return false;

    json_auto_t *summary =
        json_pack("{sisisisisIso}", "count", (int)batch.done, "ok",
                  (int)(batch.done - batch.failed), "cached", (int)batch.cached, "failed",
                  (int)batch.failed, "ns", (json_int_t)(g_get_monotonic_time() - began_us) * 1000,
                  "failures", results_that(results, false));
    g_autofree char *took = as_duration(json_object_get(summary, "ns"));

    if (invocation->json) {
        print_json(summary);
    } else {
        printf("Warmed %u of %u in %s; %u were cached already.\n", batch.done - batch.failed,
               batch.done, took, batch.cached);
        explain(json_object_get(summary, "failures"), MAX_FAILURES_SHOWN);
    }
    return batch.failed == 0;
}
