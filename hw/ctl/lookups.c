/* The commands that look up many targets at once: resolve and warm. */
#include "hw/ctl/batch.h"
#include "hw/ctl/table.h"
#include "hw/ctl/targets.h"

#include <unistd.h>

#define WARM_RATE 200
#define WARM_BURST 64
#define WARM_FAILURES_SHOWN 20

struct lookups {
    struct invocation *invocation;
    const char *command;
    bool keep_paths;
    /* In the order of the targets, and NULL where there is none. Text is a fifth of a tree's size.
     */
    GPtrArray *results;
};

static const struct ibway_addr *target_at(const struct lookups *lookups, size_t index)
{
    return &g_array_index(lookups->invocation->targets, struct ibway_addr, index);
}

static json_t *make_request(void *context, unsigned index)
{
    const struct lookups *lookups = context;
    const struct invocation *invocation = lookups->invocation;
    json_t *request =
        json_pack("{sssosisIsisb}", "command", lookups->command, "target",
                  target_for_daemon(target_at(lookups, index)), "pkey", (int)invocation->pkey,
                  "service_id", (json_int_t)invocation->service_id, "qos_class",
                  (int)invocation->qos_class, "query_sa", invocation->query_sa);

    if (invocation->source.type)
        json_object_set_new(request, "source", target_for_daemon(&invocation->source));
    return request;
}

static void keep_result(void *context, unsigned index, json_t *reply)
{
    struct lookups *lookups = context;

    if (result_is_ok(reply) && !lookups->keep_paths)
        return;

    json_auto_t *result = json_pack("{so}", "target", target_for_people(target_at(lookups, index)));

    json_object_update(result, reply);
    free(lookups->results->pdata[index]);
    lookups->results->pdata[index] = json_dumps(result, JSON_COMPACT);
}

/* Returns whether there is anything to report: what was found before a time limit still counts. */
static bool look_up(struct lookups *lookups, struct batch *batch, GError **error)
{
    batch->count = lookups->invocation->targets->len;
    batch->request = make_request;
    batch->result = keep_result;
    batch->context = lookups;
    g_ptr_array_set_size(lookups->results, (int)batch->count);
    return batch_run(batch, lookups->invocation, error) || batch->done > 0;
}

static json_t *result_at(const struct lookups *lookups, size_t index)
{
    const char *text = lookups->results->pdata[index];

    return text ? json_loads(text, 0, NULL) : NULL;
}

static void print_json_results(const struct lookups *lookups, const char *key)
{
    const char *separator = "";

    printf("\"%s\":[", key);
    for (size_t i = 0; i < lookups->results->len; i++) {
        if (!lookups->results->pdata[i])
            continue;
        printf("%s%s", separator, (const char *)lookups->results->pdata[i]);
        separator = ",";
    }
    puts("]}");
}

/* A run of failures with one cause gets its advice once, after the last of them. */
static void explain_failures(const struct lookups *lookups, unsigned failed, unsigned most)
{
    json_auto_t *last = NULL;
    unsigned shown = 0;

    fflush(stdout);
    for (size_t i = 0; i < lookups->results->len && shown < MIN(failed, most); i++) {
        json_auto_t *result = result_at(lookups, i);

        if (!result || result_is_ok(result))
            continue;
        if (last && !g_str_equal(text_at(last, "cause"), text_at(result, "cause")))
            fprintf(stderr, "    %s\n", text_at(last, "advice"));
        fprintf(stderr, "%s: failed at the %s stage (%s): %s\n", text_at(result, "target"),
                text_at(result, "stage"), text_at(result, "status"), text_at(result, "reason"));
        json_decref(last);
        last = json_incref(result);
        shown++;
    }
    if (last)
        fprintf(stderr, "    %s\n", text_at(last, "advice"));
    if (shown < failed)
        fprintf(stderr, "and %u more; --json lists them all\n", failed - shown);
}

static void print_paths(const struct lookups *lookups)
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
    struct table *table = table_new(columns);
    g_autoptr(GString) remarks = g_string_new(NULL);

    for (size_t i = 0; i < lookups->results->len; i++) {
        json_auto_t *result = result_at(lookups, i);

        if (result_is_ok(result))
            table_add(table, result);
        if (flag_at(result, "unverified"))
            g_string_append_printf(
                remarks, "%s: unverified: a check of this path was due, and gave no verdict\n",
                text_at(result, "target"));
    }
    table_print(table);
    table_free(table);
    fputs(remarks->str, stdout);
}

bool command_resolve(struct invocation *invocation, GError **error)
{
    g_autoptr(GPtrArray) results = g_ptr_array_new_with_free_func(free);
    struct lookups lookups = {invocation, "resolve", .keep_paths = true, .results = results};
    struct batch batch = {0};

    if (!look_up(&lookups, &batch, error))
        return false;
    if (invocation->json) {
        putchar('{');
        print_json_results(&lookups, "results");
    } else {
        print_paths(&lookups);
        explain_failures(&lookups, batch.failed, UINT_MAX);
    }
    return !*error && batch.failed == 0;
}

bool command_warm(struct invocation *invocation, GError **error)
{
    g_autoptr(GPtrArray) results = g_ptr_array_new_with_free_func(free);
    struct lookups lookups = {invocation, "warm", .results = results};
    /* A prolog gives every host the same list, and they should not all ask one peer at once. */
    struct batch batch = {.first = g_random_int() % invocation->targets->len,
                          .rate = invocation->rate ? (unsigned)invocation->rate : WARM_RATE,
                          .burst = WARM_BURST,
                          .show_progress = isatty(STDERR_FILENO)};

    if (!look_up(&lookups, &batch, error))
        return false;

    json_auto_t *ns = json_integer((g_get_monotonic_time() - invocation->channel.began_us) * 1000);
    g_autofree char *took = as_duration(ns);
    unsigned warmed = batch.done - batch.failed;

    if (invocation->json) {
        printf("{\"count\":%u,\"ok\":%u,\"cached\":%u,\"failed\":%u,\"ns\":%lld,", batch.count,
               warmed, batch.cached, batch.failed, json_integer_value(ns));
        print_json_results(&lookups, "failures");
    } else {
        printf("Warmed %u of %u in %s; %u were cached already.\n", warmed, batch.count, took,
               batch.cached);
        explain_failures(&lookups, batch.failed, WARM_FAILURES_SHOWN);
    }
    return !*error && batch.failed == 0;
}
