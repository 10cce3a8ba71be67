/* Saves a resolver's cache, and decides what of a saved one still applies. */
#include "engine/driver/saved_cache.h"

#include "engine/resolver/inspect.h"
#include "engine/resolver/saved.h"

#include <string.h>

static void record(void *context, const struct ibway_event *event)
{
    struct ibway_recorder *recorder = context;

    ibway_record_event(recorder, recorder->now_ns, event);
}

GByteArray *ibway_cache_save(const struct ibway_resolver *resolver,
                             const struct ibway_recording_header *header)
{
    struct ibway_recorder recorder = {g_byte_array_new()};

    ibway_record_header(&recorder, IBWAY_RECORDING_OF_A_CACHE, header);

    unsigned header_size = recorder.bytes->len;

    ibway_resolver_export(resolver, IBWAY_EXPORT_CACHE, header->began_ns, record, &recorder);
    if (recorder.bytes->len == header_size)
        g_clear_pointer(&recorder.bytes, g_byte_array_unref);
    else
        ibway_record_end(&recorder);
    return recorder.bytes;
}

static const char *why_it_cannot_apply(const struct ibway_recording_header *then,
                                       const struct ibway_recording_header *now)
{
    const struct ibway_resolver_options *old = &then->options, *new = &now->options;

    if (strcmp(then->boot_id, now->boot_id) != 0 || then->began_ns > now->began_ns)
        return "it is from another boot";
    if (now->began_ns - then->began_ns > IBWAY_SAVED_CACHE_LIFE_NS)
        return "it is more than 10 minutes old";
    if (old->route_prot != new->route_prot || old->min_mtu_code != new->min_mtu_code ||
        old->min_rate_code != new->min_rate_code || !ibway_gid_equal(&old->sa_gid, &new->sa_gid))
        return "route_prot, min_mtu, min_rate or sa_gid has changed";
    return NULL;
}

/* Any of these would have made a running daemon drop or doubt its paths. */
static bool is_as_it_was(const struct ibway_port_info *then, const struct ibway_port_info *now)
{
    return now->active && then->device_guid == now->device_guid && then->number == now->number &&
           then->ethernet == now->ethernet && then->lid == now->lid && then->lmc == now->lmc &&
           then->sm_lid == now->sm_lid && then->mtu_code == now->mtu_code &&
           then->rate_code == now->rate_code && then->gid_count == now->gid_count &&
           memcmp(then->gids, now->gids, now->gid_count * sizeof *now->gids) == 0 &&
           then->pkey_count == now->pkey_count &&
           memcmp(then->pkeys, now->pkeys, now->pkey_count * sizeof *now->pkeys) == 0;
}

/* Ports have other ids in each process. 0 if there is none like it. */
static uint32_t find_port(const struct ibway_resolver *resolver, const struct ibway_port_info *then)
{
    struct ibway_port_status port;

    for (size_t i = 0; ibway_resolver_port(resolver, i, &port); i++)
        if (is_as_it_was(then, port.info))
            return port.id;
    return 0;
}

static void restore_ports(struct ibway_driver *driver, uint64_t now_ns,
                          struct ibway_recording *recording, struct ibway_restored *restored)
{
    struct ibway_recorded entry;
    uint32_t port = 0;

    while (ibway_recording_next(recording, &entry)) {
        struct ibway_event *event = &entry.event;

        if (event->type == IBWAY_EVENT_PORT) {
            port = find_port(driver->resolver, event->reading.info);
            restored->ports += port != 0;
            restored->changed_ports += port == 0;
        } else if (port && event->type == IBWAY_EVENT_RESTORE &&
                   (event->saved->kind <= IBWAY_SAVED_PATH ||
                    event->saved->kind == IBWAY_SAVED_PATTERN)) {
            restored->peers += event->saved->kind == IBWAY_SAVED_PEER;
            restored->paths += event->saved->kind == IBWAY_SAVED_PATH;
            event->port = port;
            ibway_driver_step(driver, now_ns, event);
        }
    }
}

const char *ibway_cache_restore(struct ibway_driver *driver,
                                const struct ibway_recording_header *now, const uint8_t *bytes,
                                size_t size, struct ibway_restored *restored)
{
    struct ibway_recording recording;
    const char *why = ibway_recording_open(&recording, IBWAY_RECORDING_OF_A_CACHE, bytes, size);

    *restored = (struct ibway_restored){0};
    if (!why)
        why = why_it_cannot_apply(&recording.header, now);
    if (!why)
        restore_ports(driver, now->began_ns, &recording, restored);
    ibway_recording_close(&recording);
    return why;
}
