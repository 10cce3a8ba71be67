/* Changes to ports, each told to the observers and raised as a port event. */
#include "sim/fabric/addresses.h"
#include "sim/fabric/clock.h"
#include "sim/fabric/groups.h"
#include "sim/fabric/port_changes.h"
#include "sim/fabric/ports.h"
#include "sim/fabric/watch.h"
#include "sim/input.h"

#include <string.h>

#define DEVICE_NAME_SIZE 16

struct fabric_impairments *fabric_impairments(struct fabric *fabric)
{
    return &fabric->impairments;
}

void fabric_fail_sends(struct fabric_host *host, uint64_t count)
{
    host->state->failing_sends = count;
}

void fabric_fail_handles(struct fabric_host *host, uint64_t count)
{
    host->state->failing_handles = count;
}

void fabric_fail_mads(struct fabric_host *host, uint64_t count)
{
    host->state->failing_mads = count;
}

/* The SM cannot reach a port that is down: it learns everything when it returns. */
static void publish(struct fabric *fabric, const struct fabric_change *change,
                    enum ibway_port_prompt prompt)
{
    tell_observers(fabric, change);
    if (change->port->active || prompt == IBWAY_PROMPT_PORT_ERROR)
        fabric_raise(fabric, change->port, prompt);
}

/* Returns whether the port's state changed. */
static bool set_one_down(struct fabric *fabric, struct fabric_port *port, enum down_reason reason,
                         bool down)
{
    port->state->down = down ? port->state->down | reason : port->state->down & ~reason;
    if (down && port->cut_off && port->physical == port)
        port->state->down |= DOWN_CABLE;
    if (port->active == !port->state->down)
        return false;
    port->active = !port->state->down;
    groups_leave_all(fabric, port);
    publish(fabric, &(struct fabric_change){.type = FABRIC_CHANGE_STATE, .port = port},
            port->active ? IBWAY_PROMPT_PORT_ACTIVE : IBWAY_PROMPT_PORT_ERROR);
    return true;
}

void port_set_down(struct fabric *fabric, struct fabric_port *port, enum down_reason reason,
                   bool down)
{
    if (set_one_down(fabric, port, reason, down))
        for (GSList *item = port->state->sharers; item; item = item->next)
            set_one_down(fabric, item->data, DOWN_WITH_PHYSICAL, down);
}

void fabric_set_port_active(struct fabric *fabric, struct fabric_port *port, bool active)
{
    port_set_down(fabric, port, DOWN_DISABLED, !active);
}

static void end_retraining(struct event *event)
{
    if (event->port->state->retrained_ns <= event->fabric->now_ns)
        port_set_down(event->fabric, event->port, DOWN_RETRAINING, false);
}

static void set_one_link(struct fabric_port *port, const struct link_speed *speed, uint8_t lanes)
{
    port->speed = speed;
    port->lanes = lanes ? lanes : port->lanes;
    port->rate_code = ibway_link_rate_code(port->lanes, speed->lane_mbps);
}

void fabric_retrain(struct fabric *fabric, struct fabric_port *port, const struct link_speed *speed,
                    uint8_t lanes)
{
    port = port->physical;
    port_set_down(fabric, port, DOWN_RETRAINING, true);
    set_one_link(port, speed, lanes);
    for (GSList *item = port->state->sharers; item; item = item->next)
        set_one_link(item->data, speed, lanes);
    tell_observers(fabric, &(struct fabric_change){.type = FABRIC_CHANGE_LINK, .port = port});
    port->state->retrained_ns = fabric->now_ns + FABRIC_RETRAIN_NS;
    event_add(fabric, port->state->retrained_ns, end_retraining, NULL, NULL)->port = port;
}

static void publish_lid(struct fabric *fabric, struct fabric_port *port, uint16_t old_lid)
{
    struct fabric_change change = {FABRIC_CHANGE_LID, port, .old_lid = old_lid};

    if (port->lid != old_lid)
        publish(fabric, &change, IBWAY_PROMPT_LID_CHANGE);
}

void ports_renumber(struct fabric *fabric, struct fabric_port *const *ports, const uint16_t *lids,
                    size_t count)
{
    uint16_t *old_lids = g_new(uint16_t, count);

    for (size_t i = 0; i < count; i++) {
        old_lids[i] = ports[i]->lid;
        index_lids(ports[i], NULL);
    }
    for (size_t i = 0; i < count; i++) {
        ports[i]->lid = lids[i];
        index_lids(ports[i], ports[i]);
        for (GSList *item = ports[i]->state->sharers; item; item = item->next)
            ((struct fabric_port *)item->data)->lid = lids[i];
    }
    for (size_t i = 0; i < count; i++) {
        publish_lid(fabric, ports[i], old_lids[i]);
        for (GSList *item = ports[i]->state->sharers; item; item = item->next)
            publish_lid(fabric, item->data, old_lids[i]);
    }
    g_free(old_lids);
}

static bool check_infiniband(const struct fabric_port *port, GError **error)
{
    return !port->ethernet ||
           input_fail(error, "port %u of %s is an Ethernet port", port->ordinal, port_name(port));
}

bool fabric_set_lid(struct fabric *fabric, struct fabric_port *port, uint16_t lid, GError **error)
{
    unsigned count = 1U << port->lmc;

    if (!check_infiniband(port, error))
        return false;
    if (lid == 0 || lid > IBWAY_MAX_UNICAST_LID || lid % count != 0)
        return input_fail(error, "with LMC %u, a LID is a multiple of %u, up to %u", port->lmc,
                          count, IBWAY_MAX_UNICAST_LID);
    for (unsigned each = lid; each < lid + count; each++) {
        const struct fabric_port *owner = fabric_port_by_lid(port->subnet, (uint16_t)each);

        if (owner ? owner != port->physical : each == port->subnet->sm_lid)
            return input_fail(error, "LID %u is in use by %s", each,
                              owner ? port_name(owner) : "the SM");
    }
    ports_renumber(fabric, &port->physical, &lid, 1);
    return true;
}

bool fabric_swap_lids(struct fabric *fabric, struct fabric_port *a, struct fabric_port *b,
                      GError **error)
{
    if (!check_infiniband(a, error) || !check_infiniband(b, error))
        return false;
    if (a->subnet != b->subnet)
        return input_fail(error, "%s and %s are in different subnets", port_name(a), port_name(b));
    if (a->lmc != b->lmc)
        return input_fail(error, "%s and %s differ in LMC", port_name(a), port_name(b));
    ports_renumber(fabric, (struct fabric_port *[]){a->physical, b->physical},
                   (uint16_t[]){b->lid, a->lid}, 2);
    return true;
}

bool fabric_set_guid(struct fabric *fabric, struct fabric_port *port, uint64_t guid, GError **error)
{
    const struct fabric_port *owner = port_by_guid(fabric, guid);
    struct fabric_change change = {FABRIC_CHANGE_GID, port, .old_gid = port->gid};

    if (!check_infiniband(port, error))
        return false;
    if (owner)
        return guid == port->state->guid ||
               input_fail(error, "the GUID 0x%016" G_GINT64_MODIFIER "x is in use by %s", guid,
                          port_name(owner));
    groups_leave_all(fabric, port);
    g_hash_table_remove(fabric->by_guid, &port->state->guid);
    port->state->guid = guid;
    port_set_gid(port, ibway_gid_prefix(&port->gid), guid);
    g_hash_table_insert(fabric->by_guid, &port->state->guid, port);
    g_ptr_array_set_size(fabric->in_guid_order, 0);
    publish(fabric, &change, IBWAY_PROMPT_GID_CHANGE);
    return true;
}

void fabric_set_pkeys(struct fabric *fabric, struct fabric_port *port, const uint16_t *pkeys,
                      size_t count)
{
    if (port->ethernet ||
        (count == port->pkey_count && memcmp(pkeys, port->pkeys, count * sizeof *pkeys) == 0))
        return;
    g_free(port->pkeys);
    port->pkeys = g_memdup2(pkeys, count * sizeof *pkeys);
    port->pkey_count = (uint16_t)count;
    publish(fabric, &(struct fabric_change){.type = FABRIC_CHANGE_PKEYS, .port = port},
            IBWAY_PROMPT_PKEY_CHANGE);
    addresses_follow_pkeys(fabric, port);
}

/* The count of entries if there is none. A partition of 0 finds a hole. */
static size_t pkey_index(const struct fabric_port *port, uint16_t partition)
{
    size_t index = 0;

    while (index < port->pkey_count && !ibway_same_partition(port->pkeys[index], partition))
        index++;
    return index;
}

static void set_pkey_at(struct fabric *fabric, struct fabric_port *port, size_t index,
                        uint16_t pkey)
{
    uint16_t pkeys[FABRIC_MAX_PKEYS];

    memcpy(pkeys, port->pkeys, port->pkey_count * sizeof *pkeys);
    pkeys[index] = pkey;
    fabric_set_pkeys(fabric, port, pkeys, MAX(port->pkey_count, index + 1));
}

bool fabric_add_pkey(struct fabric *fabric, struct fabric_port *port, uint16_t pkey)
{
    size_t index = pkey_index(port, fabric_port_pkey(port, pkey));

    if (index < FABRIC_MAX_PKEYS)
        set_pkey_at(fabric, port, index, pkey);
    return index < FABRIC_MAX_PKEYS;
}

void fabric_remove_pkey(struct fabric *fabric, struct fabric_port *port, uint16_t partition)
{
    while (!port->ethernet && fabric_port_pkey(port, partition))
        set_pkey_at(fabric, port, pkey_index(port, partition), 0);
}

bool fabric_make_ethernet(struct fabric *fabric, struct fabric_port *port, GError **error)
{
    if (port->ethernet)
        return true;
    if (port->physical != port || port->state->sharers || port->state->gids)
        return input_fail(error, "port %u of %s shares its LID, so it cannot be Ethernet",
                          port->ordinal, port_name(port));
    fabric_set_pkeys(fabric, port, (uint16_t[]){IBWAY_PKEY_FULL | IBWAY_PKEY_DEFAULT}, 1);
    index_lids(port, NULL);
    g_hash_table_remove(fabric->by_guid, &port->state->guid);
    port->ethernet = true;
    port->lid = 0;
    port->lmc = 0;
    port->mtu_code = ibway_mtu_code(1024);
    return true;
}

void fabric_share_guid(struct fabric *fabric, struct fabric_host *host)
{
    char **names = &fabric->host_states[host->index].device_names;

    *names = g_realloc_n(*names, host->port_count, DEVICE_NAME_SIZE);
    for (size_t i = 0; i < host->port_count; i++) {
        struct fabric_port *port = &host->ports[i];
        char *name = *names + i * DEVICE_NAME_SIZE;

        g_snprintf(name, DEVICE_NAME_SIZE, "mlx5_%zu", i);
        port->device = name;
        port->device_guid = host->ports[0].device_guid;
        port->number = 1;
        port->device_port_count = 1;
    }
}
