/* The commands that take one request: cache, flush and reload. */
#include "hw/ctl/commands.h"

#include "hw/ctl/table.h"
#include "hw/ctl/targets.h"
#include "hw/daemon/failure.h"

static json_t *ask_about_target(struct invocation *invocation, const char *command, GError **error)
{
    json_auto_t *request = json_pack("{ss}", "command", command);
    const char *word = invocation->words[0];
    struct ibway_addr target;

    if (word && strpbrk(word, "[],")) {
        fail_input(error, "%s takes one target, and not a host list", command);
        return NULL;
    }
    if (word && !target_parse(&target, word, error))
        return NULL;
    if (word)
        json_object_set_new(request, "target", target_for_daemon(&target));
    return channel_ask(&invocation->channel, json_incref(request), error);
}

bool command_cache(struct invocation *invocation, GError **error)
{
    static const struct column columns[] = {
        {"ADDRESS", "address", as_is},
        {"STATE", "state", as_is},
        {"AGE", "age_ns", as_duration},
        {"ORIGIN", "origin", as_is},
        {"DEVICE", "device", as_is},
        {"PORT", "port", as_is},
        {"PKEY", "pkey", as_pkey},
        {"DGID", "dgid", as_is},
        {"DLID", "dlid", as_is},
        {"SL", "sl", as_is},
        {"MTU", "mtu_bytes", as_is},
        {"RATE", "rate_mbps", as_rate},
        {0},
    };
    json_auto_t *listing = json_pack("{s[]}", "entries");
    json_t *entries = json_object_get(listing, "entries");
    json_auto_t *line = ask_about_target(invocation, "cache", error);

    while (line && !json_object_get(line, "entries")) {
        json_array_append_new(entries, line);
        line = channel_expect(&invocation->channel, error);
    }
    if (!line)
        return false;
    if (invocation->json)
        print_json(listing);
    else if (json_array_size(entries) > 0)
        print_table(columns, entries);
    else
        puts(invocation->words[0] ? "That target is not in the cache." : "The cache is empty.");
    return true;
}

bool command_flush(struct invocation *invocation, GError **error)
{
    json_auto_t *reply = ask_about_target(invocation, "flush", error);
    long long count = number_at(reply, "flushed");

    if (reply && invocation->json)
        print_json(reply);
    else if (reply)
        printf("Forgot %lld %s.\n", count, count == 1 ? "entry" : "entries");
    return reply;
}

bool command_reload(struct invocation *invocation, GError **error)
{
    json_auto_t *reply = ask_about_target(invocation, "reload", error);
    const json_t *problems = json_object_get(reply, "problems");
    bool reloaded = flag_at(reply, "reloaded");

    if (!reply)
        return false;
    for (size_t i = 0; !invocation->json && i < json_array_size(problems); i++)
        fprintf(stderr, "%s\n", json_string_value(json_array_get(problems, i)));
    if (invocation->json)
        print_json(reply);
    else if (reloaded)
        puts("Reloaded.");
    return reloaded || fail_input(error, "not reloaded: the old settings stay in force");
}
