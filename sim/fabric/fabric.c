/* Builds the fabric from a topology, runs its clock, and tells watches and observers of changes. */
#include "engine/base/random.h"
#include "sim/fabric/model.h"

#include <string.h>

struct fabric_watch {
    struct fabric_host *host; /* NULL once it has ended */
    const struct fabric_watch_calls *calls;
    void *data;
};

struct observer {
    fabric_observer *call;
    void *data;
};

void index_lids(struct fabric *fabric, const struct fabric_port *port, struct fabric_port *owner)
{
    guint end = port->lid + (1U << port->lmc);
    GPtrArray *by_lid = fabric->by_lid;

    if (by_lid->len < end)
        g_ptr_array_set_size(by_lid, (gint)end);
    for (guint lid = port->lid; lid < end; lid++)
        by_lid->pdata[lid] = owner;
    /* The table ends at the highest LID, which is what switches report. */
    while (by_lid->len && !by_lid->pdata[by_lid->len - 1])
        g_ptr_array_set_size(by_lid, (gint)by_lid->len - 1);
}

uint16_t free_lid(const struct fabric *fabric, uint8_t lmc)
{
    uint32_t count = 1U << lmc;

    for (uint32_t base = count; base + count - 1 <= IBWAY_MAX_UNICAST_LID; base += count) {
        uint32_t lid = base;

        while (lid < base + count && lid != fabric->sm_lid &&
               !fabric_port_by_lid(fabric, (uint16_t)lid))
            lid++;
        if (lid == base + count)
            return (uint16_t)base;
    }
    return 0;
}

static struct fabric_port *add_port(struct fabric *fabric, const struct topology_node *node,
                                    const struct topology_port *cable)
{
    uint32_t index = fabric->port_count++;
    struct fabric_port *port = &fabric->ports[index];
    struct port_state *state = &fabric->port_states[index];

    *state = (struct port_state){.node = node, .cable = cable};
    state->guid = cable ? cable->guid : node->guid;
    /* A switch's management port is not a link, and has the least that the specification asks. */
    *port = (struct fabric_port){
        .index = index,
        .device = node->device,
        .device_guid = node->guid,
        .number = cable ? cable->number : 0,
        .device_port_count = node->port_count,
        .active = true,
        .lid = cable ? cable->lid : node->lid,
        .lmc = cable ? cable->lmc : 0,
        .mtu_code = cable ? fabric->topology->mtu_code : ibway_mtu_code(1024),
        .lanes = cable ? cable->lanes : 4,
        .speed = cable ? cable->speed : link_speed_find("SDR", NULL),
        .gid = ibway_gid_make(FABRIC_GID_PREFIX, state->guid),
        .pkeys = g_new(uint16_t, 1),
        .pkey_count = 1,
        .state = state,
    };
    port->rate_code = ibway_link_rate_code(port->lanes, port->speed->lane_mbps);
    port->pkeys[0] = IBWAY_PKEY_FULL | IBWAY_PKEY_DEFAULT;
    index_lids(fabric, port, port);
    g_hash_table_insert(fabric->by_guid, &state->guid, port);
    if (cable)
        g_hash_table_insert(fabric->by_cable, (void *)cable, port);
    return port;
}

static void add_host(struct fabric *fabric, uint32_t index)
{
    const struct topology_host *cabled = &fabric->topology->hosts[index];
    struct fabric_host *host = &fabric->hosts[index];

    *host = (struct fabric_host){
        .name = cabled->name,
        .index = index,
        .port_count = cabled->ports->len,
        .ports = &fabric->ports[fabric->port_count],
        .state = &fabric->host_states[index],
    };
    for (guint i = 0; i < cabled->ports->len; i++) {
        const struct topology_port *cable = cabled->ports->pdata[i];
        struct fabric_port *port = add_port(fabric, cable->node, cable);

        port->host = host;
        port->ordinal = i + 1;
    }
}

static void add_ports(struct fabric *fabric)
{
    const struct topology *topology = fabric->topology;
    size_t count = topology->switches->len;

    for (guint i = 0; i < topology->adapters->len; i++)
        count += ((struct topology_node *)topology->adapters->pdata[i])->ports->len;
    fabric->ports = g_new(struct fabric_port, count);
    fabric->port_states = g_new(struct port_state, count);
    for (uint32_t i = 0; i < topology->host_count; i++)
        add_host(fabric, i);
    for (guint i = 0; i < topology->adapters->len; i++) {
        const struct topology_node *node = topology->adapters->pdata[i];

        for (guint j = 0; !node->device && j < node->ports->len; j++)
            add_port(fabric, node, node->ports->pdata[j]);
    }
    for (guint i = 0; i < topology->switches->len; i++)
        add_port(fabric, topology->switches->pdata[i], NULL);
}

struct fabric *fabric_new(const struct topology *topology, uint64_t seed)
{
    struct fabric *fabric = g_new(struct fabric, 1);

    *fabric = (struct fabric){
        .topology = topology,
        .seed = seed,
        .hosts = g_new(struct fabric_host, topology->host_count),
        .host_states = g_new0(struct host_state, topology->host_count),
        .by_lid = g_ptr_array_new(),
        .by_guid = g_hash_table_new(g_int64_hash, g_int64_equal),
        .by_cable = g_hash_table_new(NULL, NULL),
        .in_guid_order = g_ptr_array_new(),
        .drop_rules = g_ptr_array_new_with_free_func(drop_rule_free),
        .listeners = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_queue_free),
        .observers = g_array_new(false, false, sizeof(struct observer)),
    };
    add_ports(fabric);
    /* The SM runs in the first switch, so that no host's faults take it along. */
    fabric->sm_lid = topology->switches->len ? port_of_switch(fabric, 0)->lid : free_lid(fabric, 0);
    addresses_init(fabric);
    routes_init(fabric);
    sa_init(fabric);
    return fabric;
}

static void event_free(struct event *event)
{
    if (event->packet)
        fabric_packet_release(&event->packet->visible);
    if (event->object)
        g_rc_box_release(event->object);
    g_free(event);
}

void fabric_free(struct fabric *fabric)
{
    if (!fabric)
        return;
    for (uint32_t i = 0; i < fabric->port_count; i++) {
        close_queue_pairs(&fabric->ports[i]);
        g_clear_pointer(&fabric->port_states[i].memberships, g_array_unref);
        g_free(fabric->ports[i].pkeys);
    }
    for (uint32_t i = 0; i < fabric_host_count(fabric); i++) {
        g_slist_free_full(fabric->host_states[i].watches, g_rc_box_release);
        g_free(fabric->host_states[i].device_names);
        g_free(fabric->hosts[i].addresses);
    }
    for (GList *link; (link = g_queue_pop_head_link(&fabric->events));)
        event_free(link->data);
    sa_clear(fabric);
    routes_clear(fabric);
    ibway_timers_clear(&fabric->timers);
    g_ptr_array_unref(fabric->by_lid);
    g_hash_table_unref(fabric->by_guid);
    g_hash_table_unref(fabric->by_cable);
    g_ptr_array_unref(fabric->in_guid_order);
    g_hash_table_unref(fabric->ip_owners);
    g_ptr_array_unref(fabric->drop_rules);
    g_hash_table_unref(fabric->listeners);
    g_clear_pointer(&fabric->taps, g_array_unref);
    g_array_unref(fabric->observers);
    g_free(fabric->hosts);
    g_free(fabric->host_states);
    g_free(fabric->ports);
    g_free(fabric->port_states);
    g_free(fabric);
}

const struct topology *fabric_topology(const struct fabric *fabric)
{
    return fabric->topology;
}

uint64_t fabric_now(const struct fabric *fabric)
{
    return fabric->now_ns;
}

void fabric_set_time(struct fabric *fabric, uint64_t now_ns)
{
    fabric->now_ns = MAX(fabric->now_ns, now_ns);
}

uint64_t fabric_deadline(const struct fabric *fabric)
{
    return ibway_timers_next(&fabric->timers);
}

bool fabric_run_one(struct fabric *fabric, uint64_t until_ns)
{
    uint64_t at_ns = fabric_deadline(fabric);

    if (at_ns == IBWAY_NEVER || at_ns > until_ns)
        return false;

    struct fabric_timer *timer =
        IBWAY_OWNER(ibway_timers_take(&fabric->timers, at_ns), struct fabric_timer, timer);

    fabric_set_time(fabric, at_ns);
    timer->fire(timer);
    return true;
}

void fabric_timer_set(struct fabric *fabric, struct fabric_timer *timer, uint64_t at_ns)
{
    ibway_timers_set(&fabric->timers, &timer->timer, at_ns);
}

static void event_fire(struct fabric_timer *timer)
{
    struct event *event = IBWAY_OWNER(timer, struct event, timer);

    g_queue_unlink(&event->fabric->events, &event->link);
    event->happen(event);
    event_free(event);
}

struct event *event_add(struct fabric *fabric, uint64_t at_ns, void (*happen)(struct event *event),
                        struct packet *packet, void *object)
{
    struct event *event = g_new(struct event, 1);

    *event = (struct event){
        .timer.fire = event_fire,
        .link.data = event,
        .fabric = fabric,
        .happen = happen,
        .packet = packet,
        .object = object ? g_rc_box_acquire(object) : NULL,
    };
    if (packet)
        packet->references++;
    g_queue_push_tail_link(&fabric->events, &event->link);
    fabric_timer_set(fabric, &event->timer, MAX(at_ns, fabric->now_ns));
    return event;
}

uint32_t fabric_host_count(const struct fabric *fabric)
{
    return fabric->topology->host_count;
}

struct fabric_host *fabric_host(const struct fabric *fabric, uint32_t index)
{
    return index < fabric_host_count(fabric) ? &fabric->hosts[index] : NULL;
}

struct fabric_host *fabric_find_host(const struct fabric *fabric, const char *name)
{
    uint32_t number = topology_find_host(fabric->topology, name);

    return number ? &fabric->hosts[number - 1] : NULL;
}

uint32_t fabric_port_count(const struct fabric *fabric)
{
    return fabric->port_count;
}

struct fabric_port *fabric_port(const struct fabric *fabric, uint32_t index)
{
    return index < fabric->port_count ? &fabric->ports[index] : NULL;
}

struct fabric_port *port_of_switch(const struct fabric *fabric, uint32_t index)
{
    return &fabric->ports[fabric->port_count - fabric->topology->switches->len + index];
}

struct fabric_port *port_by_guid(const struct fabric *fabric, uint64_t guid)
{
    return g_hash_table_lookup(fabric->by_guid, &guid);
}

struct fabric_port *fabric_port_by_gid(const struct fabric *fabric, const struct ibway_gid *gid)
{
    return ibway_gid_prefix(gid) == FABRIC_GID_PREFIX ? port_by_guid(fabric, ibway_gid_guid(gid))
                                                      : NULL;
}

struct fabric_port *fabric_port_by_lid(const struct fabric *fabric, uint16_t lid)
{
    return lid < fabric->by_lid->len ? fabric->by_lid->pdata[lid] : NULL;
}

uint16_t fabric_port_pkey(const struct fabric_port *port, uint16_t partition)
{
    uint16_t found = 0;

    /* A table may hold a partition twice, and then full membership counts. */
    for (size_t i = 0; i < port->pkey_count; i++)
        if (port->pkeys[i] & IBWAY_PKEY_DEFAULT && ibway_same_partition(port->pkeys[i], partition))
            found |= port->pkeys[i];
    return found;
}

void fabric_read_port(const struct fabric *fabric, const struct fabric_port *port,
                      struct ibway_port_info *info)
{
    *info = (struct ibway_port_info){
        .device_guid = port->device_guid,
        .number = port->number,
        .device_port_count = port->device_port_count,
        .active = port->active,
        .ethernet = port->ethernet,
        .lid = port->lid,
        .lmc = port->lmc,
        .sm_lid = port->ethernet ? 0 : fabric->sm_lid,
        .subnet_timeout = port->ethernet ? 0 : FABRIC_SUBNET_TIMEOUT,
        .mtu_code = port->mtu_code,
        .rate_code = port->rate_code,
        .gids = &port->gid,
        .gid_count = 1,
        .pkeys = port->pkeys,
        .pkey_count = port->pkey_count,
    };
    g_strlcpy(info->device, port->device ? port->device : "", sizeof info->device);
}

uint16_t fabric_sm_lid(const struct fabric *fabric)
{
    return fabric->sm_lid;
}

struct fabric_watch *fabric_watch(struct fabric *fabric, struct fabric_host *host,
                                  const struct fabric_watch_calls *calls, void *data)
{
    struct fabric_watch *watch = g_rc_box_new(struct fabric_watch);
    struct host_state *state = &fabric->host_states[host->index];

    *watch = (struct fabric_watch){host, calls, data};
    state->watches = g_slist_append(state->watches, watch);
    return watch;
}

void fabric_unwatch(struct fabric_watch *watch)
{
    struct host_state *state = watch->host->state;

    state->watches = g_slist_remove(state->watches, watch);
    watch->host = NULL;
    g_rc_box_release(watch);
}

static void *hold_watch(const void *watch, G_GNUC_UNUSED void *unused)
{
    return g_rc_box_acquire((void *)watch);
}

void tell_watches_of_address(struct fabric_host *host, const struct fabric_address *address,
                             bool added)
{
    /* A call may end any of them. */
    GSList *watches = g_slist_copy_deep(host->state->watches, hold_watch, NULL);

    for (GSList *item = watches; item; item = item->next) {
        const struct fabric_watch *watch = item->data;

        if (watch->host && watch->calls->address)
            watch->calls->address(watch->data, address, added);
    }
    g_slist_free_full(watches, g_rc_box_release);
}

static void deliver_port_event(struct event *event)
{
    const struct fabric_watch *watch = event->object;

    if (watch->host && watch->calls->port_event)
        watch->calls->port_event(watch->data, event->port, (enum ibway_port_prompt)event->detail);
}

void fabric_raise(struct fabric *fabric, struct fabric_port *port, enum ibway_port_prompt prompt)
{
    const struct fabric_weather *weather = &fabric->weather;
    uint64_t luck = ibway_mix(ibway_mix(~fabric->seed, port->index), port->state->events_raised++);
    unsigned copies = chance(luck, weather->event_duplicate_ppm) ? 2 : 1;

    for (unsigned copy = 0; port->host && copy < copies; copy++) {
        uint64_t at_ns = fabric->now_ns + FABRIC_EVENT_NS +
                         delay_within(ibway_mix(luck, copy), &weather->event_delay);

        for (GSList *item = port->host->state->watches; item; item = item->next) {
            struct event *event = event_add(fabric, at_ns, deliver_port_event, NULL, item->data);

            event->port = port;
            event->detail = prompt;
        }
    }
}

void fabric_observe(struct fabric *fabric, fabric_observer *observer, void *data)
{
    struct observer entry = {observer, data};

    g_array_append_val(fabric->observers, entry);
}

void tell_observers(struct fabric *fabric, const struct fabric_change *change)
{
    for (guint i = 0; i < fabric->observers->len; i++) {
        const struct observer *observer = &g_array_index(fabric->observers, struct observer, i);

        observer->call(observer->data, change);
    }
}
