/*
 * Compares the paths of two policies. One port of each kind is asked about, and pairs that must get
 * the same answers share them, so the cost follows the policy and not the size of the fabric.
 */
#include "sim/changes/memo.h"
#include "sim/changes/port_kinds.h"
#include "sim/changes/rows.h"
#include "sim/fabric/faults.h"
#include "sim/fabric/sa.h"
#include "sim/input.h"

#include <string.h>

#define MAX_SHARED (2 * POLICY_MAX_PKEYS)

struct comparison {
    struct fabric *fabrics[2];
    struct questions *questions;
    GArray *kinds;
    struct rows *rows;
    GHashTable *verdicts;
    bool heeds_routes;     /* some level limits the rate */
    bool heeds_partitions; /* some path's level, SL or existence may hang on which partition it is
                              in */
};

/* Two kinds of port, and what decides their paths besides the rules that admit them. */
struct pair {
    guint kinds[2];
    uint32_t ports[2];
    uint8_t rate;
    size_t shared_count;
    uint64_t shared[MAX_SHARED]; /* each is a partition << 2, with a bit for each policy in which it
                                    joins them */
};

/* What changes for the queries of one partition. */
struct verdict {
    unsigned types; /* a bit for each enum change_type */
    GPtrArray *findings;
};

static void note_what_matters(struct comparison *comparison, const struct qos_policy *qos)
{
    if (!qos)
        return;
    comparison->heeds_partitions |= !qos->default_level;
    for (guint i = 0; i < qos->levels->len; i++) {
        const struct qos_level *level = qos->levels->pdata[i];

        comparison->heeds_routes |= level->rate_limit != 0;
        comparison->heeds_partitions |= level->pkeys != NULL;
    }
    for (guint i = 0; i < qos->rules->len; i++)
        comparison->heeds_partitions |=
            ((const struct qos_match_rule *)qos->rules->pdata[i])->pkeys != NULL;
}

static void note_difference(struct effect *effect, uint8_t field[2], uint8_t before, uint8_t after)
{
    if (before == after)
        return;
    effect->type = CHANGE_ALTERED;
    field[0] = before;
    field[1] = after;
}

static struct effect effect_on(const struct comparison *comparison, uint32_t from, uint32_t to,
                               uint16_t pkey, const struct levels *levels)
{
    struct effect effect = {CHANGE_NONE};
    struct ibway_path paths[2];
    bool found[2];

    for (size_t i = 0; i < 2; i++) {
        struct fabric *fabric = comparison->fabrics[i];
        const struct fabric_port *near = fabric_port(fabric, from), *far = fabric_port(fabric, to);

        found[i] = (!levels->back[i] ||
                    fabric_path_at_level(fabric, far, near, pkey, levels->back[i], &paths[i])) &&
                   fabric_path_at_level(fabric, near, far, pkey, levels->there[i], &paths[i]);
    }
    if (found[0] != found[1])
        effect.type = found[0] ? CHANGE_LOST : CHANGE_GAINED;
    if (found[0] && found[1]) {
        note_difference(&effect, effect.sl, paths[0].sl, paths[1].sl);
        note_difference(&effect, effect.mtu, ibway_code_of(paths[0].mtu),
                        ibway_code_of(paths[1].mtu));
        note_difference(&effect, effect.rate, ibway_code_of(paths[0].rate),
                        ibway_code_of(paths[1].rate));
    }
    return effect;
}

/* Levels with one effect are described together, so that a loss is for "any" service. */
static GPtrArray *describe_effects(const struct comparison *comparison,
                                   const struct level_table *table, const struct effect *effects,
                                   uint16_t pkey)
{
    GPtrArray *findings = g_ptr_array_new();
    bool *chosen = g_new(bool, table->levels->len);

    for (guint i = 0; i < table->levels->len; i++) {
        for (guint j = 0; j < table->levels->len; j++)
            chosen[j] = memcmp(&effects[i], &effects[j], sizeof(*effects)) == 0;
        if (!effects[i].type || memchr(chosen, true, i))
            continue;

        g_auto(GStrv) texts = questions_describe(comparison->questions, table, chosen);

        for (char **text = texts; *text; text += 2)
            g_ptr_array_add(findings,
                            rows_finding(comparison->rows, &effects[i], pkey, text[0], text[1]));
    }
    g_free(chosen);
    return findings;
}

static struct verdict *make_verdict(const struct comparison *comparison, const struct pair *pair,
                                    const struct level_table *table, uint16_t pkey)
{
    struct effect *effects = g_new(struct effect, table->levels->len);
    struct verdict *verdict = g_new0(struct verdict, 1);

    for (guint i = 0; i < table->levels->len; i++) {
        effects[i] = effect_on(comparison, pair->ports[0], pair->ports[1], pkey,
                               &g_array_index(table->levels, struct levels, i));
        verdict->types |= effects[i].type ? 1U << effects[i].type : 0;
    }
    verdict->findings = describe_effects(comparison, table, effects, pkey);
    g_free(effects);
    return verdict;
}

static void free_verdict(void *verdict)
{
    g_ptr_array_unref(((struct verdict *)verdict)->findings);
    g_free(verdict);
}

/* `shared` holds the partitions that the query may end up in. Returns the verdict's types. */
static unsigned compare_queries(struct comparison *comparison, const struct pair *pair,
                                uint16_t pkey, const uint64_t *shared, size_t count)
{
    const struct port_kind *all = (const void *)comparison->kinds->data;
    const struct level_table *table = questions_levels(
        comparison->questions, &all[pair->kinds[0]].rules, &all[pair->kinds[1]].rules, pkey);
    uint64_t key[MAX_SHARED + 3];

    key[0] = count + 2;
    key[1] = (uintptr_t)table;
    key[2] = pair->rate;
    memcpy(key + 3, shared, count * sizeof(*shared));

    struct verdict *verdict = g_hash_table_lookup(comparison->verdicts, key);

    if (!verdict) {
        verdict = make_verdict(comparison, pair, table, pkey);
        memo_insert(comparison->verdicts, key, verdict);
    }
    for (guint i = 0; i < verdict->findings->len; i++)
        rows_add_pair(comparison->rows, verdict->findings->pdata[i], pair->kinds[0],
                      pair->kinds[1]);
    return verdict->types;
}

static uint64_t joins(uint16_t near, uint16_t far)
{
    return near && far && (near | far) & IBWAY_PKEY_FULL;
}

static void find_shared(struct pair *pair, const GArray *from, const GArray *to)
{
    const struct entry_change *near = (const void *)from->data, *near_end = near + from->len;
    const struct entry_change *far = (const void *)to->data, *far_end = far + to->len;

    pair->shared_count = 0;
    for (; near < near_end; near++) {
        while (far < far_end && far->partition < near->partition)
            far++;
        if (far == far_end || far->partition != near->partition)
            continue;

        uint64_t when = joins(near->pkeys[0], far->pkeys[0]) | joins(near->pkeys[1], far->pkeys[1])
                                                                   << 1;

        if (when)
            pair->shared[pair->shared_count++] = (uint64_t)near->partition << 2 | when;
    }
}

static unsigned compare_pair(struct comparison *comparison, const struct pair *pair)
{
    enum { IN_BOTH = 3 };
    uint64_t ever = 0;

    for (size_t i = 0; i < pair->shared_count; i++)
        ever |= pair->shared[i] & IN_BOTH;

    unsigned unnamed = comparison->heeds_partitions
                           ? compare_queries(comparison, pair, 0, pair->shared, pair->shared_count)
                           : compare_queries(comparison, pair, 0, &ever, 1);
    unsigned types = unnamed;

    /* Where the partition decides nothing, one that stays changes only as a query for none does. */
    for (size_t i = 0; i < pair->shared_count; i++)
        if (comparison->heeds_partitions || unnamed || (pair->shared[i] & IN_BOTH) != IN_BOTH)
            types |= compare_queries(comparison, pair, (uint16_t)(pair->shared[i] >> 2),
                                     &pair->shared[i], 1);
    return types;
}

static void compare_kinds(struct comparison *comparison, struct pair *pair, struct changes *changes)
{
    const struct port_kind *from =
        &g_array_index(comparison->kinds, struct port_kind, pair->kinds[0]);
    const struct port_kind *to =
        &g_array_index(comparison->kinds, struct port_kind, pair->kinds[1]);
    const struct fabric_port *near = from->ports->pdata[0],
                             *far = to->ports->pdata[to->ports->len - 1];

    if (near == far)
        return;
    pair->ports[0] = near->index;
    pair->ports[1] = far->index;
    pair->rate =
        comparison->heeds_routes ? fabric_route_rate(comparison->fabrics[0], near, far) : 0;
    find_shared(pair, from->entries, to->entries);

    unsigned types = compare_pair(comparison, pair);

    for (size_t type = CHANGE_LOST; type < CHANGE_TYPE_COUNT; type++)
        if (types >> type & 1)
            changes->pairs[type] += (uint64_t)from->ports->len * (to->ports->len - (from == to));
}

static struct changes *compare(struct comparison *comparison)
{
    g_autoptr(GPtrArray) ports = g_ptr_array_new();
    struct changes *changes = g_new0(struct changes, 1);
    struct pair pair;

    for (guint i = 0; i < comparison->kinds->len; i++)
        g_ptr_array_add(ports, g_array_index(comparison->kinds, struct port_kind, i).ports);
    comparison->rows = rows_new(ports);
    for (pair.kinds[0] = 0; pair.kinds[0] < ports->len; pair.kinds[0]++)
        for (pair.kinds[1] = 0; pair.kinds[1] < ports->len; pair.kinds[1]++)
            compare_kinds(comparison, &pair, changes);
    changes->rows = rows_finish(comparison->rows);
    return changes;
}

struct changes *changes_find(const struct topology *topology, const struct policy *before,
                             const struct policy *after, GError **error)
{
    g_autoptr(GHashTable) verdicts = memo_new(free_verdict);
    struct comparison comparison = {.questions = questions_new(before->qos, after->qos),
                                    .verdicts = verdicts};
    struct changes *changes = NULL;

    for (size_t i = 0; i < 2; i++) {
        const struct policy *policy = i ? after : before;

        comparison.fabrics[i] = fabric_new(topology, 1);
        fabric_set_policy(fabric_subnet(comparison.fabrics[i], 0), policy);
        note_what_matters(&comparison, policy->qos);
    }

    g_autoptr(GArray) kinds = port_kinds_of(comparison.fabrics, before->ports, comparison.questions,
                                            comparison.heeds_routes);

    comparison.kinds = kinds;
    if (kinds->len > CHANGES_MAX_KINDS)
        input_fail(error, "the policies tell %u kinds of port apart, which is past the limit of %d",
                   kinds->len, CHANGES_MAX_KINDS);
    else
        changes = compare(&comparison);
    fabric_free(comparison.fabrics[0]);
    fabric_free(comparison.fabrics[1]);
    questions_free(comparison.questions);
    return changes;
}

void changes_free(struct changes *changes)
{
    g_ptr_array_unref(changes->rows);
    g_free(changes);
}
