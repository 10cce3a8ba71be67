/*
 * Compares the paths of two policies. Ports that both treat alike are one kind, and one port of
 * each kind is asked about, so the cost follows the policy and not the size of the fabric.
 */
#include "sim/changes/questions.h"
#include "sim/changes/rows.h"
#include "sim/fabric/faults.h"
#include "sim/fabric/sa.h"
#include "sim/input.h"

#include <string.h>

struct port_kind {
    GPtrArray *ports; /* of struct fabric_port, in the first fabric */
    struct port_rules rules;
};

struct comparison {
    const struct policy *policies[2];
    struct fabric *fabrics[2];
    struct questions *questions;
    GArray *kinds;
    struct rows *rows;
    GHashTable *findings; /* the struct finding of each table of levels with its effects */
    GByteArray *effects;
};

static bool limits_rates(const struct qos_policy *qos)
{
    for (guint i = 0; qos && i < qos->levels->len; i++)
        if (((const struct qos_level *)qos->levels->pdata[i])->rate_limit)
            return true;
    return false;
}

/* Everything about a port that can decide how its paths change. */
static GBytes *signature_of(const struct comparison *comparison, const struct fabric_port *port,
                            const struct topology_port *cable, const struct port_kind *kind,
                            bool routes_matter)
{
    GByteArray *bytes = g_byte_array_new();
    size_t size = questions_rules_size(comparison->questions);
    const uint32_t place[] = {routes_matter ? cable->peer->node->index : 0,
                              routes_matter ? port->rate_code : 0};

    g_byte_array_append(bytes, (const void *)place, sizeof place);
    g_byte_array_append(bytes, (const void *)kind->rules.as_source, (guint)size);
    g_byte_array_append(bytes, (const void *)kind->rules.as_destination, (guint)size);
    for (size_t i = 0; i < 2; i++) {
        const struct fabric_port *twin = fabric_port(comparison->fabrics[i], port->index);

        g_byte_array_append(bytes, (const void *)&twin->pkey_count, sizeof twin->pkey_count);
        g_byte_array_append(bytes, (const void *)twin->pkeys, twin->pkey_count * sizeof(uint16_t));
    }
    return g_byte_array_free_to_bytes(bytes);
}

static void clear_kind(void *data)
{
    struct port_kind *kind = data;

    g_clear_pointer(&kind->ports, g_ptr_array_unref);
    g_free(kind->rules.as_source);
    g_free(kind->rules.as_destination);
}

static void sort_into_kinds(struct comparison *comparison, const struct topology *topology)
{
    g_autoptr(GHashTable) ports_by_signature =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
    bool routes_matter =
        limits_rates(comparison->policies[0]->qos) || limits_rates(comparison->policies[1]->qos);
    size_t size = questions_rules_size(comparison->questions);
    struct fabric_port *port;

    for (uint32_t i = 0; (port = fabric_port(comparison->fabrics[0], i)) && port->host; i++) {
        const struct topology_port *cable =
            topology->hosts[port->host->index].ports->pdata[port->ordinal - 1];
        struct port_kind kind = {NULL, {g_malloc(size), g_malloc(size)}};
        uint32_t index = policy_ports_from(comparison->policies[0]->ports, cable->guid);

        questions_rules_of(comparison->questions, index, true, kind.rules.as_source);
        questions_rules_of(comparison->questions, index, false, kind.rules.as_destination);

        g_autoptr(GBytes) signature = signature_of(comparison, port, cable, &kind, routes_matter);
        GPtrArray *ports = g_hash_table_lookup(ports_by_signature, signature);

        if (ports) {
            clear_kind(&kind);
        } else {
            ports = kind.ports = g_ptr_array_new();
            g_hash_table_insert(ports_by_signature, g_bytes_ref(signature), ports);
            g_array_append_val(comparison->kinds, kind);
        }
        g_ptr_array_add(ports, port);
    }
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
    g_autofree bool *chosen = g_new(bool, table->levels->len);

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
    return findings;
}

/* Returns a bit for each type of change that it finds. */
static unsigned compare_in_partition(struct comparison *comparison, const guint kinds[2],
                                     const struct fabric_port *const ends[2], uint16_t pkey)
{
    const struct port_kind *all = (const void *)comparison->kinds->data;
    const struct level_table *table =
        questions_levels(comparison->questions, &all[kinds[0]].rules, &all[kinds[1]].rules, pkey);
    const struct levels *levels = (const void *)table->levels->data;
    GByteArray *effects = g_byte_array_set_size(comparison->effects, 0);
    unsigned types = 0;

    for (size_t i = 0; i < table->levels->len; i++) {
        struct effect effect =
            effect_on(comparison, ends[0]->index, ends[1]->index, pkey, &levels[i]);

        g_byte_array_append(effects, (const void *)&effect, sizeof effect);
        types |= 1U << effect.type;
    }
    if (types == 1U << CHANGE_NONE)
        return types;
    g_byte_array_append(effects, (const void *)&table, sizeof(void *));

    g_autoptr(GBytes) key = g_bytes_new(effects->data, effects->len);
    GPtrArray *findings = g_hash_table_lookup(comparison->findings, key);

    if (!findings) {
        findings = describe_effects(comparison, table, (const void *)effects->data, pkey);
        g_hash_table_insert(comparison->findings, g_bytes_ref(key), findings);
    }
    for (guint i = 0; i < findings->len; i++)
        rows_add_pair(comparison->rows, findings->pdata[i], kinds[0], kinds[1]);
    return types;
}

static bool share(const struct fabric *fabric, const struct fabric_port *const ends[2],
                  uint16_t pkey)
{
    return fabric_port_pkey(fabric_port(fabric, ends[0]->index), pkey) &&
           fabric_port_pkey(fabric_port(fabric, ends[1]->index), pkey);
}

static void compare_kinds(struct comparison *comparison, const guint kinds[2],
                          struct changes *changes)
{
    const GPtrArray *from = g_array_index(comparison->kinds, struct port_kind, kinds[0]).ports;
    const GPtrArray *to = g_array_index(comparison->kinds, struct port_kind, kinds[1]).ports;
    const struct fabric_port *const ends[] = {from->pdata[0], to->pdata[to->len - 1]};

    if (ends[0] == ends[1])
        return;

    unsigned types = compare_in_partition(comparison, kinds, ends, 0);

    for (size_t i = 0; i < 2; i++) {
        const struct fabric_port *port = fabric_port(comparison->fabrics[i], ends[0]->index);

        for (size_t j = 0; j < port->pkey_count; j++) {
            uint16_t pkey = port->pkeys[j] & IBWAY_PKEY_DEFAULT;

            if (share(comparison->fabrics[i], ends, pkey) &&
                (i == 0 || !share(comparison->fabrics[0], ends, pkey)))
                types |= compare_in_partition(comparison, kinds, ends, pkey);
        }
    }
    for (size_t type = CHANGE_LOST; type < CHANGE_TYPE_COUNT; type++)
        if (types >> type & 1)
            changes->pairs[type] += (uint64_t)from->len * (to->len - (from == to));
}

static struct changes *compare(struct comparison *comparison)
{
    g_autoptr(GPtrArray) ports = g_ptr_array_new();
    struct changes *changes = g_new0(struct changes, 1);

    for (guint i = 0; i < comparison->kinds->len; i++)
        g_ptr_array_add(ports, g_array_index(comparison->kinds, struct port_kind, i).ports);
    comparison->rows = rows_new(ports);
    for (guint from = 0; from < ports->len; from++)
        for (guint to = 0; to < ports->len; to++)
            compare_kinds(comparison, (guint[]){from, to}, changes);
    changes->rows = rows_finish(comparison->rows);
    return changes;
}

struct changes *changes_find(const struct topology *topology, const struct policy *before,
                             const struct policy *after, GError **error)
{
    g_autoptr(GArray) kinds = g_array_new(false, false, sizeof(struct port_kind));
    g_autoptr(GByteArray) effects = g_byte_array_new();
    g_autoptr(GHashTable) findings =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref,
                              (GDestroyNotify)g_ptr_array_unref);
    struct comparison comparison = {
        .policies = {before, after},
        .questions = questions_new(before->qos, after->qos),
        .kinds = kinds,
        .findings = findings,
        .effects = effects,
    };
    struct changes *changes = NULL;

    g_array_set_clear_func(kinds, clear_kind);
    for (size_t i = 0; i < 2; i++) {
        comparison.fabrics[i] = fabric_new(topology, 1);
        fabric_set_policy(fabric_subnet(comparison.fabrics[i], 0), comparison.policies[i]);
    }
    sort_into_kinds(&comparison, topology);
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
