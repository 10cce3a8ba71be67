/* Questions to the routing table, and a cache of the source address for each target. */
#include "engine/base/bytes.h"
#include "engine/base/random.h"
#include "hw/host/internal.h"

#include <netlink/attr.h>
#include <netlink/msg.h>
#include <string.h>

#define FIRST_CAPACITY 64
#define MAX_TARGETS 196608 /* past either limit the cache starts again */
#define MAX_SOURCES 256

/* An open table of these takes a third of the memory that GHashTable would for each target. */
struct source_entry {
    uint8_t type; /* IBWAY_ADDR_NONE in a free slot */
    uint8_t source;
    uint8_t bytes[16];
};

struct route {
    struct ibway_addr source;
    enum reach reach;
};

static void read_route(struct nlmsghdr *reply, void *context)
{
    const struct rtmsg *header = nlmsg_data(reply);
    struct nlattr *attributes[RTA_MAX + 1];
    struct route *route = context;

    if (nlmsg_parse(reply, sizeof(*header), attributes, RTA_MAX, NULL) < 0)
        return;
    if (header->rtm_type == RTN_UNICAST)
        route->reach =
            attributes[RTA_GATEWAY] || attributes[RTA_VIA] ? REACH_BY_GATEWAY : REACH_ON_LINK;
    if (attributes[RTA_PREFSRC] &&
        (header->rtm_type == RTN_UNICAST || header->rtm_type == RTN_LOCAL))
        rtnetlink_address(&route->source, header->rtm_family, nla_data(attributes[RTA_PREFSRC]),
                          (size_t)nla_len(attributes[RTA_PREFSRC]));
}

static struct route ask_route(struct host *host, const struct ibway_addr *target,
                              int interface_index)
{
    struct rtmsg header = {
        .rtm_family = (uint8_t)rtnetlink_family(target),
        .rtm_dst_len = (uint8_t)(8 * target->length),
    };
    struct nl_msg *request = rtnetlink_request(RTM_GETROUTE, 0, &header, sizeof(header));
    struct route route = {0};

    nla_put(request, RTA_DST, target->length, target->bytes);
    if (interface_index)
        nla_put_u32(request, RTA_OIF, (uint32_t)interface_index);
    host->counters.route_queries++;
    rtnetlink_ask(host, request, read_route, &route);
    return route;
}

enum reach routes_reach(struct host *host, const struct ibway_addr *target, int interface_index)
{
    return ask_route(host, target, interface_index).reach;
}

static bool is_link_local(const struct ibway_addr *addr)
{
    return addr->type == IBWAY_ADDR_IPV6 && (ibway_get16(addr->bytes) & 0xffc0) == 0xfe80;
}

/* Every interface has a route to fe80::/64, and a request does not say which one it means. */
static struct ibway_addr find_source(struct host *host, const struct ibway_addr *target)
{
    if (is_link_local(target)) {
        foreach(struct served_address, served, host->served) {
            if (is_link_local(&served->addr))
                return served->addr;
        }
    }
    return ask_route(host, target, 0).source;
}

void routes_forget(struct host *host)
{
    struct source_cache *cache = &host->source_cache;

    g_free(cache->entries);
    if (cache->sources)
        g_array_unref(cache->sources);
    *cache = (struct source_cache){0};
}

/* The slot that holds the target, or the free one where it belongs. */
static struct source_entry *slot_for(const struct source_cache *cache, uint8_t type,
                                     const uint8_t *bytes)
{
    size_t at = ibway_mix(ibway_mix(cache->seed, ibway_get64(bytes)), ibway_get64(bytes + 8));

    for (;; at++) {
        struct source_entry *entry = &cache->entries[at & (cache->capacity - 1)];

        if (!entry->type ||
            (entry->type == type && memcmp(entry->bytes, bytes, sizeof(entry->bytes)) == 0))
            return entry;
    }
}

static void grow(struct source_cache *cache)
{
    g_autofree struct source_entry *old = cache->entries;
    size_t old_capacity = cache->capacity;

    cache->capacity = MAX(2 * old_capacity, FIRST_CAPACITY);
    cache->entries = g_new0(struct source_entry, cache->capacity);
    /* Any local user chooses the targets, and must not be able to make them collide. */
    cache->seed = (uint64_t)g_random_int() << 32;
    cache->seed |= g_random_int();
    for (size_t i = 0; i < old_capacity; i++) {
        if (old[i].type)
            *slot_for(cache, old[i].type, old[i].bytes) = old[i];
    }
}

static uint8_t intern(GArray *sources, const struct ibway_addr *source)
{
    unsigned index = 0;

    while (index < sources->len &&
           !ibway_addr_equal(&g_array_index(sources, struct ibway_addr, index), source))
        index++;
    if (index == sources->len)
        g_array_append_vals(sources, source, 1);
    return (uint8_t)index;
}

static void remember(struct host *host, const struct ibway_addr *target,
                     const struct ibway_addr *source)
{
    struct source_cache *cache = &host->source_cache;
    struct source_entry *entry;

    if (cache->count == MAX_TARGETS || (cache->sources && cache->sources->len == MAX_SOURCES))
        routes_forget(host);
    if (!cache->sources)
        cache->sources = g_array_new(FALSE, FALSE, sizeof(struct ibway_addr));
    if (4 * cache->count >= 3 * cache->capacity)
        grow(cache);
    entry = slot_for(cache, target->type, target->bytes);
    entry->type = target->type;
    entry->source = intern(cache->sources, source);
    memcpy(entry->bytes, target->bytes, sizeof(entry->bytes));
    cache->count++;
}

bool host_select_source(struct host *host, const struct ibway_addr *target,
                        struct ibway_addr *source)
{
    const struct source_cache *cache = &host->source_cache;
    const struct source_entry *entry =
        cache->count ? slot_for(cache, target->type, target->bytes) : NULL;

    if (entry && entry->type) {
        *source = g_array_index(cache->sources, struct ibway_addr, entry->source);
    } else if (ibway_addr_is_ip(target)) {
        *source = find_source(host, target);
        remember(host, target, source);
    } else {
        return false;
    }
    return source->type != IBWAY_ADDR_NONE;
}
