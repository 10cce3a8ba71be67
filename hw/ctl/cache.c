/* The commands that list and forget cache entries: cache and flush. */
#include "hw/ctl/cache.h"

#include "hw/ctl/table.h"
#include "hw/ctl/targets.h"

/* With no targets there is one request, about the whole cache. */
static json_t *ask_about(struct invocation *invocation, const char *command, size_t index,
                         GError **error)
{
    const GArray *targets = invocation->targets;
    json_t *request = json_pack("{ss}", "command", command);

    if (targets->len > 0)
        json_object_set_new(request, "target",
                            target_for_daemon(&g_array_index(targets, struct ibway_addr, index)));
    return channel_ask(&invocation->channel, request, error);
}

/* Two targets may name one peer, and each then brings the same entries. */
static bool is_new(GHashTable *seen, const json_t *entry)
{
    json_auto_t *key = json_deep_copy(entry);

    json_object_del(key, "age_ns");
    json_object_del(key, "path_age_ns");
    return g_hash_table_add(seen, json_dumps(key, JSON_COMPACT));
}

json_t *cache_entries(struct invocation *invocation, GError **error)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
    json_auto_t *entries = json_array();

    for (size_t i = 0; i < MAX(invocation->targets->len, 1); i++) {
        json_t *line = ask_about(invocation, "cache", i, error);

        for (; line && !json_object_get(line, "entries");
             line = channel_receive(&invocation->channel, -1, error)) {
            if (invocation->targets->len < 2 || is_new(seen, line))
                json_array_append(entries, line);
            json_decref(line);
        }
        if (!line)
            return NULL;
        json_decref(line);
    }
    return json_incref(entries);
}

bool command_cache(struct invocation *invocation, GError **error)
{
    static const struct column columns[] = {
        {"ADDRESS", "address", as_is},
        {"STATE", "state", as_is},
        {"AGE", "age_ns", as_duration},
        {"PATH-AGE", "path_age_ns", as_duration},
        {"ORIGIN", "origin", as_is},
        {"DEVICE", "device", as_is},
        {"PORT", "port", as_is},
        {"PKEY", "pkey", as_pkey},
        {"DGID", "dgid", as_is},
        {"DLID", "dlid", as_is},
        {"SL", "sl", as_is},
        {"MTU", "mtu_bytes", as_is},
        {"RATE", "rate_mbps", as_rate},
        {"SERVICE", "service_id", as_hex},
        {"QOS", "qos_class", as_hex},
        {0},
    };
    json_auto_t *entries = cache_entries(invocation, error);
    json_auto_t *listing = json_pack("{sO}", "entries", entries);

    if (!entries)
        return false;
    if (invocation->json)
        print_json(listing);
    else if (json_array_size(entries) > 0)
        print_table(columns, entries);
    else if (invocation->targets->len == 0)
        puts("The cache is empty.");
    else
        puts(invocation->targets->len == 1 ? "That target is not in the cache."
                                           : "Those targets are not in the cache.");
    return true;
}

bool command_flush(struct invocation *invocation, GError **error)
{
    json_int_t count = 0;

    for (size_t i = 0; i < MAX(invocation->targets->len, 1); i++) {
        json_auto_t *reply = ask_about(invocation, "flush", i, error);

        if (!reply)
            return false;
        count += number_at(reply, "flushed");
    }

    json_auto_t *output = json_pack("{sI}", "flushed", count);

    if (invocation->json)
        print_json(output);
    else
        printf("Forgot %lld %s.\n", count, count == 1 ? "entry" : "entries");
    return true;
}
