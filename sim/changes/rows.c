/* Folds pairs of ports into rows: sources with the same destinations, and then partitions. */
#include "sim/changes/rows.h"

#include "sim/changes/host_lists.h"

#include <string.h>

/* A source, with a bit for each kind of destination. */
struct source {
    guint kind;
    uint8_t destinations[];
};

struct finding {
    struct change change; /* without its ports and partitions */
    uint16_t pkey;
    GPtrArray *sources;
};

struct rows {
    const GPtrArray *kinds;
    size_t set_size;
    GTree *findings; /* both by a text that sorts them */
    GTree *changes;
};

static void free_change(void *data)
{
    struct change *change = data;

    g_clear_pointer(&change->pkeys, g_array_unref);
    g_free(change->from);
    g_free(change->to);
    g_free(change->services);
    g_free(change->classes);
    g_free(change);
}

static void free_finding(void *data)
{
    g_ptr_array_unref(((struct finding *)data)->sources);
    free_change(data);
}

static gint compare_keys(const void *a, const void *b, G_GNUC_UNUSED void *data)
{
    return strcmp(a, b);
}

struct rows *rows_new(const GPtrArray *kinds)
{
    struct rows *rows = g_new(struct rows, 1);

    *rows = (struct rows){kinds, kinds->len / 8 + 1,
                          g_tree_new_full(compare_keys, NULL, g_free, free_finding),
                          g_tree_new_full(compare_keys, NULL, g_free, NULL)};
    return rows;
}

static char *key_of(const struct effect *effect, const char *first, const char *second,
                    const char *services, const char *classes)
{
    return g_strdup_printf("%u %s %s %s;%s;%u %u %u %u %u %u", effect->type, first, second,
                           services, classes, effect->sl[0], effect->sl[1], effect->mtu[0],
                           effect->mtu[1], effect->rate[0], effect->rate[1]);
}

struct finding *rows_finding(struct rows *rows, const struct effect *effect, uint16_t pkey,
                             const char *services, const char *classes)
{
    g_autofree char *partition = g_strdup_printf("%04x", pkey);
    g_autofree char *key = key_of(effect, partition, "", services, classes);
    struct finding *finding = g_tree_lookup(rows->findings, key);

    if (finding)
        return finding;
    finding = g_new(struct finding, 1);
    *finding =
        (struct finding){{*effect, .services = g_strdup(services), .classes = g_strdup(classes)},
                         pkey,
                         g_ptr_array_new_with_free_func(g_free)};
    g_tree_insert(rows->findings, g_steal_pointer(&key), finding);
    return finding;
}

static void add_kind(uint8_t *set, guint kind)
{
    set[kind / 8] |= 1U << kind % 8;
}

void rows_add_pair(struct rows *rows, struct finding *finding, guint from, guint to)
{
    GPtrArray *sources = finding->sources;
    struct source *source = sources->len ? sources->pdata[sources->len - 1] : NULL;

    if (!source || source->kind != from) {
        source = g_malloc0(sizeof(*source) + rows->set_size);
        source->kind = from;
        g_ptr_array_add(sources, source);
    }
    add_kind(source->destinations, to);
}

/* The ports of a set of kinds. */
static GPtrArray *ports_of(const struct rows *rows, const uint8_t *set)
{
    GPtrArray *ports = g_ptr_array_new();

    for (guint kind = 0; kind < rows->kinds->len; kind++)
        if (qos_ports_have(set, kind))
            g_ptr_array_extend(ports, rows->kinds->pdata[kind], NULL, NULL);
    return ports;
}

static void add_row(struct rows *rows, const struct finding *finding, const uint8_t *sources,
                    const uint8_t *destinations)
{
    g_autoptr(GPtrArray) from = ports_of(rows, sources);
    g_autoptr(GPtrArray) to = ports_of(rows, destinations);
    struct change *change = g_new(struct change, 1);

    *change = (struct change){finding->change.effect,
                              host_list_of(from),
                              host_list_of(to),
                              (uint64_t)from->len * to->len,
                              g_array_new(false, false, sizeof(uint16_t)),
                              g_strdup(finding->change.services),
                              g_strdup(finding->change.classes)};
    for (guint kind = 0; kind < rows->kinds->len; kind++)
        if (qos_ports_have(sources, kind) && qos_ports_have(destinations, kind))
            change->pairs -= ((const GPtrArray *)rows->kinds->pdata[kind])->len;

    g_autofree char *key =
        key_of(&change->effect, change->from, change->to, change->services, change->classes);
    struct change *earlier = g_tree_lookup(rows->changes, key);

    if (earlier)
        free_change(change);
    else
        g_tree_insert(rows->changes, g_steal_pointer(&key), change);
    g_array_append_val((earlier ? earlier : change)->pkeys, finding->pkey);
}

/* A row says nothing of a port's path to itself, so a lone port may be among its own destinations.
 */
static GBytes *destinations_with_self(const struct rows *rows, const struct source *source)
{
    uint8_t *set = g_memdup2(source->destinations, rows->set_size);

    if (((const GPtrArray *)rows->kinds->pdata[source->kind])->len == 1)
        add_kind(set, source->kind);
    return g_bytes_new_take(set, rows->set_size);
}

static gboolean add_rows(G_GNUC_UNUSED void *key, void *value, void *data)
{
    const struct finding *finding = value;
    struct rows *rows = data;
    GDestroyNotify unref = (GDestroyNotify)g_bytes_unref;
    g_autoptr(GHashTable) uses = g_hash_table_new_full(g_bytes_hash, g_bytes_equal, unref, NULL);
    g_autoptr(GHashTable) groups =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, unref, g_free);
    GHashTableIter each;
    void *destinations, *sources;

    for (guint i = 0; i < finding->sources->len; i++) {
        GBytes *set = destinations_with_self(rows, finding->sources->pdata[i]);

        g_hash_table_insert(uses, set, GUINT_TO_POINTER(g_hash_table_contains(uses, set) + 1));
    }
    for (guint i = 0; i < finding->sources->len; i++) {
        const struct source *source = finding->sources->pdata[i];
        g_autoptr(GBytes) with_self = destinations_with_self(rows, source);
        g_autoptr(GBytes) set = GPOINTER_TO_UINT(g_hash_table_lookup(uses, with_self)) > 1
                                    ? g_bytes_ref(with_self)
                                    : g_bytes_new(source->destinations, rows->set_size);

        if (!g_hash_table_contains(groups, set))
            g_hash_table_insert(groups, g_bytes_ref(set), g_malloc0(rows->set_size));
        add_kind(g_hash_table_lookup(groups, set), source->kind);
    }
    /* The rows are sorted as they are added, so the order here does not matter. */
    for (g_hash_table_iter_init(&each, groups);
         g_hash_table_iter_next(&each, &destinations, &sources);)
        add_row(rows, finding, sources, g_bytes_get_data(destinations, NULL));
    return FALSE;
}

static gboolean collect(G_GNUC_UNUSED void *key, void *change, void *changes)
{
    g_ptr_array_add(changes, change);
    return FALSE;
}

GPtrArray *rows_finish(struct rows *rows)
{
    GPtrArray *changes = g_ptr_array_new_with_free_func(free_change);

    g_tree_foreach(rows->findings, add_rows, rows);
    g_tree_foreach(rows->changes, collect, changes);
    g_tree_unref(rows->findings);
    g_tree_unref(rows->changes);
    g_free(rows);
    return changes;
}
