/* Sorts the hosts' ports into kinds. */
#include "sim/changes/port_kinds.h"

static gint compare_entries(const void *a, const void *b)
{
    return ((const struct entry_change *)a)->partition -
           ((const struct entry_change *)b)->partition;
}

static GArray *entries_of(const struct fabric_port *before, const struct fabric_port *after)
{
    GArray *entries = g_array_new(false, false, sizeof(struct entry_change));

    for (size_t i = 0; i < (size_t)before->pkey_count + after->pkey_count; i++) {
        bool is_old = i < before->pkey_count;
        uint16_t pkey = is_old ? before->pkeys[i] : after->pkeys[i - before->pkey_count];
        struct entry_change entry = {
            pkey & IBWAY_PKEY_DEFAULT,
            {fabric_port_pkey(before, pkey), fabric_port_pkey(after, pkey)}};

        if (is_old || !entry.pkeys[0])
            g_array_append_val(entries, entry);
    }
    g_array_sort(entries, compare_entries);
    return entries;
}

static GBytes *signature_of(const struct port_kind *kind, size_t rules_size, uint64_t route)
{
    GByteArray *bytes = g_byte_array_new();

    g_byte_array_append(bytes, (const void *)&route, sizeof route);
    g_byte_array_append(bytes, (const void *)kind->rules.as_source, (guint)rules_size);
    g_byte_array_append(bytes, (const void *)kind->rules.as_destination, (guint)rules_size);
    g_byte_array_append(bytes, (const void *)kind->entries->data,
                        kind->entries->len * sizeof(struct entry_change));
    return g_byte_array_free_to_bytes(bytes);
}

static void clear_kind(void *data)
{
    struct port_kind *kind = data;

    g_clear_pointer(&kind->ports, g_ptr_array_unref);
    g_array_unref(kind->entries);
    g_free(kind->rules.as_source);
    g_free(kind->rules.as_destination);
}

GArray *port_kinds_of(struct fabric *const fabrics[2], const GArray *policy_ports,
                      const struct questions *questions, bool by_route)
{
    g_autoptr(GHashTable) ports_by_signature =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
    const struct topology_host *hosts = fabric_topology(fabrics[0])->hosts;
    GArray *kinds = g_array_new(false, false, sizeof(struct port_kind));
    size_t size = questions_rules_size(questions);
    struct fabric_port *port;

    g_array_set_clear_func(kinds, clear_kind);
    for (uint32_t i = 0; (port = fabric_port(fabrics[0], i)) && port->host; i++) {
        const struct topology_port *cable =
            hosts[port->host->index].ports->pdata[port->ordinal - 1];
        struct port_kind kind = {
            NULL, {g_malloc(size), g_malloc(size)}, entries_of(port, fabric_port(fabrics[1], i))};
        uint32_t index = policy_ports_from(policy_ports, cable->guid);
        uint64_t route = (uint64_t)cable->peer->node->index << 8 | port->rate_code;

        questions_rules_of(questions, index, true, kind.rules.as_source);
        questions_rules_of(questions, index, false, kind.rules.as_destination);

        g_autoptr(GBytes) signature = signature_of(&kind, size, by_route ? route : 0);
        GPtrArray *ports = g_hash_table_lookup(ports_by_signature, signature);

        if (ports) {
            clear_kind(&kind);
        } else {
            ports = kind.ports = g_ptr_array_new();
            g_hash_table_insert(ports_by_signature, g_bytes_ref(signature), ports);
            g_array_append_val(kinds, kind);
        }
        g_ptr_array_add(ports, port);
    }
    return kinds;
}
