/* Decides which ports, and so which lookups, belong to a plug-in. */
#include "hw/provider/providers.h"

#include "hw/loop/log.h"
#include "hw/provider/library.h"
#include "hw/provider/lookups.h"
#include "hw/provider/sa.h"
#include "hw/provider/services.h"
#include "hw/provider/threads.h"

#include <errno.h>

struct port_address {
    struct ibway_addr addr;
    uint16_t pkey;
};

/* Every port is followed, because its prefix is known only once it is active. */
struct port {
    uint32_t id;
    GArray *addresses; /* of struct port_address */
    const char *name;  /* of the plug-in that has it, or had it when it went down */
    struct opened_port *opened;
};

struct providers {
    struct provider_link link;
    struct ibway_options options; /* with only the rules whose plug-ins were loaded */
    const struct acm_provider *loaded[IBWAY_MAX_PROVIDERS]; /* by rule; NULL for the built-in */
    GPtrArray *ports;
    uint64_t lookups;
    uint64_t endpoint_counters[UINT8_MAX]; /* as many as a plug-in can say that it has */
};

static bool is_plug_in(const struct ibway_provider_rule *rule)
{
    return g_ascii_strcasecmp(rule->name, IBWAY_BUILT_IN_PROVIDER) != 0;
}

static bool names_a_plug_in(const struct ibway_providers *named)
{
    for (uint32_t i = 0; i < named->count; i++)
        if (is_plug_in(&named->rules[i]))
            return true;
    return false;
}

static void load_plug_ins(struct providers *providers, const struct ibway_providers *named)
{
    struct ibway_providers *kept = &providers->options.providers;

    kept->count = 0;
    for (uint32_t i = 0; i < named->count; i++) {
        const struct ibway_provider_rule *rule = &named->rules[i];
        g_autoptr(GError) error = NULL;

        providers->loaded[kept->count] =
            is_plug_in(rule) ? library_load(library_folder(&providers->options), rule->name, &error)
                             : NULL;
        if (error)
            log_error("cannot load the provider %s, so the default serves in its place: %s",
                      rule->name, error->message);
        else
            kept->rules[kept->count++] = *rule;
    }
}

static void free_port(void *data)
{
    struct port *port = data;

    g_array_unref(port->addresses);
    g_free(port);
}

struct providers *providers_new(const struct ibway_options *options, const char *options_file,
                                const struct provider_link *link)
{
    if (!names_a_plug_in(&options->providers))
        return NULL;
    if (!threads_start(link->loop)) {
        log_error("cannot load providers: %s", g_strerror(errno));
        return NULL;
    }

    struct providers *providers = g_new0(struct providers, 1);

    providers->link = *link;
    providers->options = *options;
    providers->ports = g_ptr_array_new_with_free_func(free_port);
    services_set_options_file(options_file);
    services_set_log_level(options->log_level);
    provider_sa_start(&providers->link);
    provider_lookups_start(&providers->link);
    load_plug_ins(providers, &options->providers);
    return providers;
}

void providers_free(struct providers *providers)
{
    threads_stop();
    provider_sa_stop();
    g_ptr_array_unref(providers->ports);
    g_free(providers);
}

void providers_check(const struct ibway_options *options, GPtrArray *report)
{
    for (uint32_t i = 0; i < options->providers.count; i++) {
        const struct ibway_provider_rule *rule = &options->providers.rules[i];

        if (is_plug_in(rule) && !library_may_exist(library_folder(options)))
            g_ptr_array_add(report,
                            g_strdup_printf("%s:1: there is no plug-in here for provider %s",
                                            library_folder(options), rule->name));
    }
}

bool providers_are_the_same(const struct ibway_options *a, const struct ibway_options *b)
{
    if (!names_a_plug_in(&a->providers) && !names_a_plug_in(&b->providers))
        return true;
    for (uint32_t i = 0; i < IBWAY_MAX_PROVIDERS; i++) {
        const struct ibway_provider_rule *one = &a->providers.rules[i];
        const struct ibway_provider_rule *other = &b->providers.rules[i];

        if (!g_str_equal(one->name, other->name) || one->is_default != other->is_default ||
            one->prefix != other->prefix)
            return false;
    }
    return g_str_equal(a->provider_lib_path, b->provider_lib_path);
}

void providers_set_log_level(int level)
{
    services_set_log_level(level);
}

static struct port *find_port(const struct providers *providers, uint32_t id)
{
    for (unsigned i = 0; providers && i < providers->ports->len; i++)
        if (((struct port *)providers->ports->pdata[i])->id == id)
            return providers->ports->pdata[i];
    return NULL;
}

static void close_port(struct port *port)
{
    if (!port->opened)
        return;
    opened_port_close(g_steal_pointer(&port->opened));
    provider_lookups_fail(port->id, IBWAY_CAUSE_PORT_DOWN);
}

static void open_port(const struct providers *providers, struct port *port,
                      const struct ibway_port_info *info)
{
    const struct ibway_providers *named = &providers->options.providers;
    const char *name = ibway_options_provider(&providers->options, ibway_gid_prefix(info->gids));

    port->name = NULL;
    for (uint32_t i = 0; i < named->count && !port->opened; i++) {
        if (named->rules[i].name != name || !providers->loaded[i])
            continue;
        log_notice("%s port %u: served by the provider %s", info->device, info->number, name);
        port->name = name;
        port->opened = opened_port_new(providers->loaded[i], port->id, info);
    }
    for (unsigned i = 0; port->opened && i < port->addresses->len; i++) {
        const struct port_address *own = &g_array_index(port->addresses, struct port_address, i);

        opened_port_add_address(port->opened, &own->addr, own->pkey);
    }
}

static bool is_unchanged(const struct ibway_port_info *old, const struct ibway_port_info *now)
{
    return now->active && old->lid == now->lid && old->lmc == now->lmc &&
           old->gid_count == now->gid_count && old->pkey_count == now->pkey_count &&
           memcmp(old->gids, now->gids, now->gid_count * sizeof *now->gids) == 0 &&
           (!now->pkey_count ||
            memcmp(old->pkeys, now->pkeys, now->pkey_count * sizeof *now->pkeys) == 0);
}

/* As ibacm does, it closes and reopens a port whose LID, GIDs or partitions have changed. */
static bool take_reading(struct providers *providers, const struct ibway_event *event)
{
    const struct ibway_port_info *info = event->reading.info;
    struct port *port = find_port(providers, event->port);

    if (!port) {
        port = g_new(struct port, 1);
        *port = (struct port){event->port, g_array_new(FALSE, FALSE, sizeof(struct port_address))};
        g_ptr_array_add(providers->ports, port);
    }
    /* What the plug-in has refused is tried again, unless that would fail lookups that it serves.
     */
    if (port->opened && (!is_unchanged(&port->opened->info, info) ||
                         (port->opened->failed && !provider_lookups_wait_on(port->id))))
        close_port(port);
    if (!port->opened && info->active && info->gid_count && !info->ethernet)
        open_port(providers, port, info);
    /* Unless the port stayed up, the SM has dropped its memberships, and a plug-in may not know. */
    if (port->opened && event->reading.prompt != IBWAY_PROMPT_NONE)
        opened_port_reregister(port->opened);
    return port->opened;
}

static void follow_address(struct port *port, const struct ibway_event *event)
{
    const struct port_address given = {event->address.addr, event->address.pkey};

    if (event->type == IBWAY_EVENT_ADDRESS_ADDED) {
        g_array_append_val(port->addresses, given);
        if (port->opened)
            opened_port_add_address(port->opened, &given.addr, given.pkey);
        return;
    }
    for (unsigned i = port->addresses->len; i-- > 0;) {
        const struct port_address *own = &g_array_index(port->addresses, struct port_address, i);

        if (own->pkey == given.pkey && ibway_addr_equal(&own->addr, &given.addr))
            g_array_remove_index(port->addresses, i);
    }
    if (port->opened)
        opened_port_remove_address(port->opened, &given.addr, given.pkey);
}

static bool has_address(const struct port *port, const struct ibway_addr *addr)
{
    for (unsigned i = 0; i < port->addresses->len; i++)
        if (ibway_addr_equal(addr, &g_array_index(port->addresses, struct port_address, i).addr))
            return true;
    return false;
}

/* Whether the lookup leaves from this port, by all that it says of its source and its target. */
static bool port_fits(const struct port *port, const struct ibway_port_info *info,
                      const struct ibway_lookup *lookup)
{
    const struct ibway_path *hint = &lookup->hint;
    struct ibway_gid dgid =
        lookup->target.type == IBWAY_ADDR_GID ? ibway_addr_gid(&lookup->target) : hint->dgid;

    if (!info || !info->active || !info->gid_count || (lookup->port && lookup->port != port->id))
        return false;
    if (lookup->source.type)
        return has_address(port, &lookup->source);
    for (size_t i = 0; i < info->gid_count; i++)
        if (ibway_gid_guid(&info->gids[i]) == ibway_gid_guid(&hint->sgid))
            return true;
    if (!ibway_gid_is_zero(&hint->sgid))
        return false;
    if (hint->slid)
        return hint->slid >> info->lmc == info->lid >> info->lmc;
    return lookup->port || ibway_gid_is_zero(&dgid) ||
           ibway_gid_prefix(&dgid) == ibway_gid_prefix(info->gids);
}

/* The first port that fits decides, whether it is a plug-in's or the resolver's. */
static bool take_lookup(struct providers *providers, const struct ibway_lookup *lookup)
{
    for (unsigned i = 0; i < providers->ports->len; i++) {
        const struct port *port = providers->ports->pdata[i];

        if (!port_fits(port, providers->link.port(providers->link.owner, port->id), lookup))
            continue;
        if (!port->opened)
            return false;

        struct opened_address *source =
            opened_port_find_address(port->opened, &lookup->source, lookup->hint.pkey);

        if (source) {
            providers->lookups++;
            provider_look_up(source, lookup);
            return true;
        }
    }
    return false;
}

bool providers_take(struct providers *providers, const struct ibway_event *event)
{
    struct port *port = find_port(providers, event->port);

    if (event->type == IBWAY_EVENT_LOOKUP)
        return take_lookup(providers, event->lookup);
    if (event->type == IBWAY_EVENT_PORT)
        return take_reading(providers, event);
    if (event->type == IBWAY_EVENT_OPTIONS)
        providers->link.options = *event->options;
    if (!port)
        return false;
    if (event->type == IBWAY_EVENT_SA_RESPONSE && port->opened) {
        provider_sa_receive(event);
        return true;
    }
    if (event->type == IBWAY_EVENT_ADDRESS_ADDED || event->type == IBWAY_EVENT_ADDRESS_REMOVED)
        follow_address(port, event);
    if (event->type == IBWAY_EVENT_PORT_REMOVED) {
        close_port(port);
        g_ptr_array_remove(providers->ports, port);
    }
    return false;
}

const char *providers_name(const struct providers *providers, uint32_t id, bool *failed)
{
    const struct port *port = find_port(providers, id);

    *failed = port && port->opened && port->opened->failed;
    return port ? port->name : NULL;
}

static void describe_endpoint(struct providers *providers, const struct opened_endpoint *endpoint,
                              struct ibway_endpoint_status *status)
{
    const struct acm_provider *provider = endpoint->port->provider;
    uint8_t count = 0;

    memset(providers->endpoint_counters, 0, sizeof providers->endpoint_counters);
    if (endpoint->open && provider->query_counters)
        provider->query_counters(endpoint->context, providers->endpoint_counters, &count);
    for (uint8_t i = 0; i < count; i++)
        providers->endpoint_counters[i] = be64toh(providers->endpoint_counters[i]);
    *status = (struct ibway_endpoint_status){
        .port = endpoint->port->id,
        .info = &endpoint->port->info,
        .pkey = endpoint->abi.pkey,
        .addresses = (const struct ibway_addr *)(void *)endpoint->addrs->data,
        .address_count = endpoint->addrs->len,
        .counters = providers->endpoint_counters,
    };
}

bool providers_endpoint(struct providers *providers, size_t index,
                        struct ibway_endpoint_status *status)
{
    for (unsigned i = 0; providers && i < providers->ports->len; i++) {
        const struct opened_port *port = ((struct port *)providers->ports->pdata[i])->opened;

        if (port && index < port->endpoints->len) {
            describe_endpoint(providers, port->endpoints->pdata[index], status);
            return true;
        }
        index -= port ? port->endpoints->len : 0;
    }
    return false;
}

void providers_add_counters(const struct providers *providers,
                            uint64_t counters[IBWAY_ACM_COUNTERS])
{
    for (unsigned i = 0; providers && i < IBWAY_ACM_COUNTERS; i++)
        counters[i] += i == IBWAY_COUNTER_RESOLVES ? providers->lookups : services_counter(i);
}
