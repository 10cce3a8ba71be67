/* The check command: asks the SA about cached paths, and has the daemon correct those that differ.
 */
#include "hw/ctl/batch.h"
#include "hw/ctl/cache.h"
#include "hw/ctl/table.h"
#include "hw/ctl/targets.h"

#include <unistd.h>

/* A thousand hosts that check at once then take less than half of one SA. */
#define CHECK_RATE 20
#define CHECK_BURST 4

/* What picks one path out of those to a peer. */
static const char *const key_fields[] = {"slid", "pkey", "service_id", "qos_class"};

static const struct compared {
    const char *key;
    const char *name;
    enum { EXACTLY, GROUP_MAY_BE_LOWER, NOT_FOR_A_GROUP } rule;
} compared[] = {
    {"dlid", "DLID"},
    {"sl", "SL"},
    {"mtu_bytes", "MTU", GROUP_MAY_BE_LOWER},
    {"rate_mbps", "rate", GROUP_MAY_BE_LOWER},
    {"traffic_class", "traffic class"},
    {"hop_limit", "hop limit", NOT_FOR_A_GROUP},
    {"packet_life", "packet lifetime", NOT_FOR_A_GROUP},
};

struct check {
    json_t *paths;     /* from the cache */
    json_t *wrong;     /* each has "cached", "sa", "difference" and "corrected" */
    json_t *unchecked; /* paths on which the SA gave no verdict */
};

/* The GIDs' entries have each path once. With no LID there is no SA to ask, as on RoCE. */
static json_t *paths_among(const json_t *entries)
{
    json_t *paths = json_array();

    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_t *entry = json_array_get(entries, i);

        if (number_at(entry, "slid") &&
            g_str_equal(text_at(entry, "address"), text_at(entry, "dgid")))
            json_array_append(paths, entry);
    }
    return paths;
}

static json_t *gid_for_daemon(const json_t *path, const char *key)
{
    struct ibway_addr gid = {0};

    ibway_addr_parse(&gid, text_at(path, key));
    gid.type = IBWAY_ADDR_GID;
    return target_for_daemon(&gid);
}

static json_t *request_about(const json_t *path, const char *flag)
{
    json_t *request = json_pack("{sssbsoso}", "command", "check", flag, true, "target",
                                gid_for_daemon(path, "dgid"), "sgid", gid_for_daemon(path, "sgid"));

    for (size_t i = 0; i < G_N_ELEMENTS(key_fields); i++)
        json_object_set(request, key_fields[i], json_object_get(path, key_fields[i]));
    json_object_set(request, "traffic_class", json_object_get(path, "asked_traffic_class"));
    return request;
}

static bool is_absent(const json_t *answer)
{
    return g_str_equal(text_at(answer, "cause"), "no-path");
}

/* NULL if there is none. A path that is built from a multicast group is slower on purpose. */
static char *difference(const json_t *path, const json_t *truth)
{
    bool of_group = g_str_equal(text_at(path, "origin"), "group");
    GString *text = g_string_new(is_absent(truth) ? "the SA has no such path" : NULL);

    for (size_t i = 0; result_is_ok(truth) && i < G_N_ELEMENTS(compared); i++) {
        long long ours = number_at(path, compared[i].key),
                  theirs = number_at(truth, compared[i].key);

        if (ours == theirs || (of_group && compared[i].rule == NOT_FOR_A_GROUP) ||
            (of_group && compared[i].rule == GROUP_MAY_BE_LOWER && ours < theirs))
            continue;
        g_string_append_printf(text, "%s%s %lld, but the SA says %lld", text->len ? "; " : "",
                               compared[i].name, ours, theirs);
    }
    return g_string_free(text, text->len == 0);
}

static json_t *ask_the_sa(void *context, unsigned index)
{
    return request_about(json_array_get(((struct check *)context)->paths, index), "query_sa");
}

static void compare_with_the_sa(void *context, unsigned index, json_t *truth)
{
    const struct check *check = context;
    json_t *path = json_array_get(check->paths, index);
    g_autofree char *text = difference(path, truth);

    if (text)
        json_array_append_new(check->wrong, json_pack("{sOsOsssb}", "cached", path, "sa", truth,
                                                      "difference", text, "corrected", false));
    else if (!result_is_ok(truth))
        json_array_append_new(check->unchecked, json_pack("{sOsO}", "cached", path, "sa", truth));
}

static json_t *ask_for_a_correction(void *context, unsigned index)
{
    const json_t *wrong = json_array_get(((struct check *)context)->wrong, index);

    return request_about(json_object_get(wrong, "cached"), "confirm");
}

static void note_correction(void *context, unsigned index, json_t *answer)
{
    json_t *wrong = json_array_get(((struct check *)context)->wrong, index);
    const json_t *truth = json_object_get(wrong, "sa");
    g_autofree char *left = result_is_ok(answer) ? difference(answer, truth) : NULL;

    json_object_set_new(wrong, "corrected",
                        json_boolean(result_is_ok(answer) ? !left : is_absent(answer)));
}

static void print_findings(const struct check *check, unsigned checked)
{
    for (size_t i = 0; i < json_array_size(check->wrong); i++) {
        const json_t *wrong = json_array_get(check->wrong, i);
        const json_t *path = json_object_get(wrong, "cached");

        printf("%s (%s port %lld, pkey 0x%04llx, origin %s): %s: %s\n", text_at(path, "dgid"),
               text_at(path, "device"), number_at(path, "port"), number_at(path, "pkey"),
               text_at(path, "origin"), text_at(wrong, "difference"),
               flag_at(wrong, "corrected") ? "corrected" : "NOT corrected");
    }
    for (size_t i = 0; i < json_array_size(check->unchecked); i++) {
        const json_t *unchecked = json_array_get(check->unchecked, i);

        printf("%s: not checked: %s\n", text_at(json_object_get(unchecked, "cached"), "dgid"),
               text_at(json_object_get(unchecked, "sa"), "reason"));
    }
    printf("Checked %u of %zu paths against the SA; %zu differed.\n", checked,
           json_array_size(check->paths), json_array_size(check->wrong));
}

bool command_check(struct invocation *invocation, GError **error)
{
    json_auto_t *entries = cache_entries(invocation, error);

    if (!entries)
        return false;

    json_auto_t *paths = paths_among(entries), *wrong = json_array(), *unchecked = json_array();
    struct check check = {paths, wrong, unchecked};
    struct batch asking = {.count = (unsigned)json_array_size(paths),
                           .rate = invocation->rate ? (unsigned)invocation->rate : CHECK_RATE,
                           .burst = CHECK_BURST,
                           .show_progress = isatty(STDERR_FILENO),
                           .request = ask_the_sa,
                           .result = compare_with_the_sa,
                           .context = &check};

    if (batch_run(&asking, invocation, error))
        batch_run(&(struct batch){.count = (unsigned)json_array_size(wrong),
                                  .rate = asking.rate,
                                  .burst = CHECK_BURST,
                                  .request = ask_for_a_correction,
                                  .result = note_correction,
                                  .context = &check},
                  invocation, error);
    if (*error && asking.done == 0)
        return false;

    unsigned checked = asking.done - (unsigned)json_array_size(unchecked);
    json_auto_t *output = json_pack("{sisisOsO}", "count", (int)asking.count, "checked",
                                    (int)checked, "differences", wrong, "unchecked", unchecked);

    if (invocation->json)
        print_json(output);
    else
        print_findings(&check, checked);
    return !*error && checked == asking.count && json_array_size(wrong) == 0;
}
