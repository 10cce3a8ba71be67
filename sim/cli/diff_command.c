/* ibway-sim diff: lists the paths that a new partitions.conf or qos-policy.conf would change. */
#include "sim/changes/changes.h"
#include "sim/commands.h"
#include "sim/terminal.h"

#include <jansson.h>
#include <stdio.h>
#include <string.h>

static const char *const type_names[] = {
    [CHANGE_LOST] = "lost", [CHANGE_GAINED] = "gained", [CHANGE_ALTERED] = "changed"};

static char *partition_name(const struct change *change, guint index)
{
    uint16_t pkey = g_array_index(change->pkeys, uint16_t, index);

    return pkey ? g_strdup_printf("0x%04x", pkey) : g_strdup("unnamed");
}

static void add_field(json_t *row, const char *key, json_int_t before, json_int_t after)
{
    if (before != after)
        json_object_set_new(row, key, json_pack("{s:I, s:I}", "old", before, "new", after));
}

static void print_json(const struct changes *changes)
{
    json_t *rows = json_array();

    for (guint i = 0; i < changes->rows->len; i++) {
        const struct change *change = changes->rows->pdata[i];
        const struct effect *effect = &change->effect;
        json_t *partitions = json_array();
        json_t *row = json_pack("{s:s, s:s, s:s, s:I, s:o, s:s, s:s}", "change",
                                type_names[effect->type], "from", change->from, "to", change->to,
                                "pairs", (json_int_t)change->pairs, "partitions", partitions,
                                "service_ids", change->services, "qos_classes", change->classes);

        for (guint j = 0; j < change->pkeys->len; j++) {
            g_autofree char *name = partition_name(change, j);

            json_array_append_new(partitions, json_string(name));
        }
        add_field(row, "sl", effect->sl[0], effect->sl[1]);
        add_field(row, "mtu", ibway_mtu_bytes(effect->mtu[0]), ibway_mtu_bytes(effect->mtu[1]));
        add_field(row, "rate_mbps", ibway_rate_mbps(effect->rate[0]),
                  ibway_rate_mbps(effect->rate[1]));
        json_array_append_new(rows, row);
    }

    json_t *whole =
        json_pack("{s:I, s:I, s:I, s:o}", "lost", (json_int_t)changes->pairs[CHANGE_LOST], "gained",
                  (json_int_t)changes->pairs[CHANGE_GAINED], "changed",
                  (json_int_t)changes->pairs[CHANGE_ALTERED], "changes", rows);

    json_dumpf(whole, stdout, 0);
    putchar('\n');
    json_decref(whole);
}

static void print_change(const struct change *change)
{
    const struct effect *effect = &change->effect;

    printf("%-8s %s -> %s\n         partition ", type_names[effect->type], change->from,
           change->to);
    for (guint i = 0; i < change->pkeys->len; i++) {
        g_autofree char *name = partition_name(change, i);

        printf("%s%s", i ? ", " : "", name);
    }
    if (strcmp(change->services, "any") != 0)
        printf("; service ID %s", change->services);
    if (strcmp(change->classes, "any") != 0)
        printf("; QoS class %s", change->classes);
    if (effect->sl[0] != effect->sl[1])
        printf("; SL %u to %u", effect->sl[0], effect->sl[1]);
    if (effect->mtu[0])
        printf("; MTU %u to %u", ibway_mtu_bytes(effect->mtu[0]), ibway_mtu_bytes(effect->mtu[1]));
    if (effect->rate[0])
        printf("; rate %g to %g Gb/s", ibway_rate_mbps(effect->rate[0]) / 1e3,
               ibway_rate_mbps(effect->rate[1]) / 1e3);
    putchar('\n');
}

static void print_text(const struct changes *changes)
{
    for (guint i = 0; i < changes->rows->len; i++)
        print_change(changes->rows->pdata[i]);
    if (changes->rows->len)
        printf("\nPairs of ports: %" G_GUINT64_FORMAT " lose a path, %" G_GUINT64_FORMAT
               " gain one, %" G_GUINT64_FORMAT " have one changed.\n",
               changes->pairs[CHANGE_LOST], changes->pairs[CHANGE_GAINED],
               changes->pairs[CHANGE_ALTERED]);
    else
        puts("No path changes.");
}

struct settings {
    char *partitions[2];
    char *qos[2];
    char *sm;
    gboolean json;
};

static int compare(struct topology *topology, const struct settings *settings, GError **error)
{
    if (settings->sm && !topology_place_sm(topology, settings->sm, error))
        return STATUS_BAD_INPUT;

    struct policy *before = policy_load(topology, settings->partitions[0], settings->qos[0], error);
    /* The old QoS policy is read again, since its groups may follow the partitions. */
    struct policy *after =
        before ? policy_load(topology, settings->partitions[settings->partitions[1] != NULL],
                             settings->qos[settings->qos[1] != NULL], error)
               : NULL;
    struct changes *changes = after ? changes_find(topology, before, after, error) : NULL;
    int status = !changes                      ? STATUS_BAD_INPUT
                 : changes->pairs[CHANGE_LOST] ? STATUS_FAILED
                                               : STATUS_OK;

    if (changes) {
        (settings->json ? print_json : print_text)(changes);
        changes_free(changes);
    }
    policy_free(before);
    policy_free(after);
    return status;
}

static int run(const char *path, const struct settings *settings)
{
    g_autoptr(GError) error = NULL;
    struct topology *topology = topology_load(path, &error);
    int status = topology ? compare(topology, settings, &error) : STATUS_BAD_INPUT;

    if (error)
        terminal_print(stderr, "%s\n", error->message);
    topology_free(topology);
    return status;
}

int diff_command(int argc, char **argv)
{
    struct settings settings = {0};
    const GOptionEntry flags[] = {
        {"old-partitions", 0, 0, G_OPTION_ARG_FILENAME, &settings.partitions[0],
         "Today's partitions.conf, if there is one", "FILE"},
        {"new-partitions", 0, 0, G_OPTION_ARG_FILENAME, &settings.partitions[1],
         "The one to try; by default the old one", "FILE"},
        {"old-qos", 0, 0, G_OPTION_ARG_FILENAME, &settings.qos[0],
         "Today's qos-policy.conf, if QoS is on", "FILE"},
        {"new-qos", 0, 0, G_OPTION_ARG_FILENAME, &settings.qos[1],
         "The one to try; by default the old one", "FILE"},
        {"sm", 0, 0, G_OPTION_ARG_FILENAME, &settings.sm,
         "The host or switch that runs the SM, and is SELF", "NAME"},
        {"json", 0, 0, G_OPTION_ARG_NONE, &settings.json, "Print one JSON object", NULL},
        {0},
    };
    int status;

    if (!command_parse(&argc, &argv, flags))
        status = STATUS_BAD_INPUT;
    else if (argc != 2)
        status = command_misused("name one topology");
    else if (!settings.partitions[1] && !settings.qos[1])
        status = command_misused("give --new-partitions, --new-qos or both");
    else
        status = run(argv[1], &settings);
    for (size_t i = 0; i < 2; i++) {
        g_free(settings.partitions[i]);
        g_free(settings.qos[i]);
    }
    g_free(settings.sm);
    return status;
}
