/* Takes a management packet to its node, by LID or by directed route, and has it answered there. */
#include "sim/fabric/agents.h"

#include "engine/base/bytes.h"
#include "sim/fabric/attributes.h"
#include "sim/fabric/port_counters.h"
#include "sim/fabric/ports.h"

#include <infiniband/umad_sm.h>
#include <string.h>

#define PERMISSIVE_LID 0xffff
/* The local and base headers, and the invariant CRC. */
#define CONNECTED_OVERHEAD 24

struct agents {
    struct fabric *fabric;
    struct port_counters *counters;
    agents_collect *collect;
    void *data;
};

struct agents *agents_new(struct fabric *fabric, agents_collect *collect, void *data)
{
    struct agents *agents = g_new(struct agents, 1);

    *agents = (struct agents){fabric, port_counters_new(fabric), collect, data};
    return agents;
}

void agents_free(struct agents *agents)
{
    port_counters_free(agents->counters);
    g_free(agents);
}

void agents_count(struct agents *agents, const struct fabric_port *from, uint16_t dlid,
                  uint64_t packets, uint64_t payload_bytes)
{
    port_counters_add(agents->counters, from, dlid, packets,
                      payload_bytes + packets * CONNECTED_OVERHEAD);
}

bool agents_serve(const uint8_t mad[IBWAY_MAD_SIZE])
{
    uint8_t class = mad[offsetof(struct umad_hdr, mgmt_class)];

    return class == UMAD_CLASS_SUBN_LID_ROUTED || class == UMAD_CLASS_SUBN_DIRECTED_ROUTE ||
           class == UMAD_CLASS_PERF_MGMT;
}

/* A directed route may begin, and end, with a part that goes by LID. Only switches pass it on. */
static struct place follow_directed(struct fabric *fabric, const struct fabric_port *from,
                                    uint16_t dlid, struct umad_smp *smp)
{
    struct place place = {from->state->node, from->state->cable->number};
    bool starts_here = be16toh(smp->dr_slid) == PERMISSIVE_LID || dlid == PERMISSIVE_LID;

    if (smp->hop_cnt >= UMAD_SMP_MAX_HOPS)
        return (struct place){0};
    if (!starts_here)
        place = forwarding_follow(fabric, from, dlid, NULL, NULL);
    for (unsigned hop = 1; place.node && hop <= smp->hop_cnt; hop++) {
        const struct topology_port *out = topology_find_port(place.node, smp->initial_path[hop]);
        bool may_leave = place.node->is_switch || (hop == 1 && out == from->state->cable);

        if (!out || !may_leave || !cable_is_up(fabric, out))
            return (struct place){0};
        place = (struct place){out->peer->node, out->peer->number};
        smp->return_path[hop] = place.port_number;
    }
    if (place.node && place.node->is_switch && be16toh(smp->dr_dlid) != PERMISSIVE_LID)
        place = forwarding_follow(fabric, port_of_switch(fabric, place.node->index),
                                  be16toh(smp->dr_dlid), NULL, NULL);
    return place;
}

/* SMPs are in no partition. Performance packets are, and two limited members cannot talk. */
static struct place find_place(struct fabric *fabric, const struct fabric_port *from, uint16_t dlid,
                               struct umad_smp *smp)
{
    const struct fabric_port *target = forwarding_target(from->subnet, dlid);

    if (smp->mgmt_class == UMAD_CLASS_SUBN_DIRECTED_ROUTE)
        return follow_directed(fabric, from, dlid, smp);
    if (smp->mgmt_class == UMAD_CLASS_PERF_MGMT && target && !ports_see_each_other(from, target))
        return (struct place){0};
    return forwarding_follow(fabric, from, dlid, NULL, NULL);
}

/* A performance packet has its attribute where an SMP has, and it runs to the end. */
static uint16_t respond(struct agents *agents, struct place place, struct umad_smp *smp)
{
    uint16_t id = be16toh(smp->attr_id);
    bool set = smp->method == UMAD_METHOD_SET;

    if (smp->base_version != UMAD_BASE_VERSION || smp->class_version != 1)
        return MAD_BAD_VERSION;
    if (smp->mgmt_class != UMAD_CLASS_PERF_MGMT)
        return set ? MAD_UNSUPPORTED
                   : attribute_get(agents->fabric, place, id, be32toh(smp->attr_mod), smp->data);
    if (agents->collect)
        agents->collect(agents->data);
    return port_counters_answer(agents->counters, place, id, set,
                                (uint8_t *)smp + offsetof(struct umad_smp, data));
}

bool agents_answer(struct agents *agents, const struct fabric_port *from, uint16_t dlid,
                   uint8_t mad[IBWAY_MAD_SIZE])
{
    struct umad_smp smp;

    G_STATIC_ASSERT(sizeof smp == IBWAY_MAD_SIZE);
    memcpy(&smp, mad, sizeof smp);
    if (!agents_serve(mad) || from->ethernet || from->remote ||
        (smp.method != UMAD_METHOD_GET && smp.method != UMAD_METHOD_SET))
        return false;

    struct place place = find_place(agents->fabric, from->physical, dlid, &smp);
    /* It is the SM itself that gives its SMInfo, and not the agent of its port. */
    bool asks_sm =
        smp.mgmt_class != UMAD_CLASS_PERF_MGMT && be16toh(smp.attr_id) == ATTRIBUTE_SM_INFO;

    if (!place.node || (asks_sm && from->subnet->sa_down))
        return false;

    uint16_t direction = smp.mgmt_class == UMAD_CLASS_SUBN_DIRECTED_ROUTE ? UMAD_SMP_DIRECTION : 0;

    smp.status = htobe16(direction | respond(agents, place, &smp));
    smp.method = UMAD_METHOD_GET_RESP;
    memcpy(mad, &smp, sizeof smp);
    return true;
}
