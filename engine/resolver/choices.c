/* Going round the endpoints that a lookup may use. */
#include "engine/resolver/choices.h"

#include "engine/resolver/port.h"

/* Time for a multicast and its first resend. It doubles with each round of the choices. */
#define PATIENCE_NS (200 * IBWAY_MS)
enum { MOST_DOUBLINGS = 4 };

/* For an address behind a gateway: on one endpoint, and on all of them together. */
#define OFF_LINK_NS (250 * IBWAY_MS)
#define ALL_OFF_LINK_NS (500 * IBWAY_MS)

static bool needs_address(const struct ibway_addr *target)
{
    return target->type == IBWAY_ADDR_NAME || ibway_addr_is_ip(target);
}

static const struct port *port_of(const struct endpoint *ep)
{
    return IBWAY_OWNER(ep->port, struct port, clients);
}

static struct ibway_addr target_on(const struct waiter *waiter, const struct endpoint *ep)
{
    const struct ibway_port_info *info = &ep->local.port->info;

    if (!waiter->link_local)
        return waiter->target;

    struct ibway_gid given = ibway_addr_gid(&waiter->target);
    struct ibway_gid gid = ibway_gid_make(ibway_gid_prefix(&info->gids[0]), ibway_gid_guid(&given));

    return ibway_addr_of_gid(&gid);
}

static bool may_reach(const struct waiter *waiter, const struct port *port)
{
    const struct ibway_port_info *info = port_info(port);
    struct ibway_gid gid = ibway_addr_gid(&waiter->target);

    return info->active && !info->ethernet && port->first_choice &&
           (needs_address(&waiter->target) || waiter->link_local ||
            ibway_gid_prefix(&gid) == ibway_gid_prefix(&info->gids[0]));
}

/*
 * Two subnets can have one prefix and one SM LID, so the only proof that two ports share a subnet
 * is that one has heard the other. Without it both are asked, which costs only packets.
 */
static bool has_heard(const struct port *port, const struct port *other)
{
    struct ibway_addr gid = ibway_addr_of_gid(&port_info(other)->gids[0]);

    for (unsigned i = 0; i < port->endpoints->len; i++) {
        const struct peer *peer = cache_peer_named(&endpoint_at(port, i)->local.cache, &gid);

        /* A preload file makes peers too, but gives no QPN. */
        if (peer && peer->qpn)
            return true;
    }
    return false;
}

/* Each subnet is asked through one port: the waiter's own, or else the first. */
static bool is_chosen_port(const struct waiter *waiter, const struct port *port)
{
    const GPtrArray *ports = waiter->ep->waiters->ports;
    const struct port *own = port_of(waiter->ep);

    if (port == own)
        return true;
    if (!may_reach(waiter, port) || has_heard(own, port) || has_heard(port, own))
        return false;
    for (unsigned i = 0; port_at(ports, i) != port; i++)
        if (may_reach(waiter, port_at(ports, i)) && has_heard(port, port_at(ports, i)))
            return false;
    return true;
}

/* The next endpoint of any kind, through each port's ring and then on to the next port. */
static struct endpoint *step(const struct waiter *waiter, const struct endpoint *ep)
{
    GPtrArray *ports = waiter->ep->waiters->ports;
    guint at = 0;

    if (!waiter->any_port || ep->next_choice != port_of(ep)->first_choice)
        return ep->next_choice;
    g_ptr_array_find(ports, port_of(ep), &at);
    do
        at = (at + 1) % ports->len;
    while (!port_at(ports, at)->first_choice);
    return port_at(ports, at)->first_choice;
}

/* Asking other hosts takes a queue pair, which comes with the first address. */
static bool suits(const struct waiter *waiter, const struct endpoint *ep)
{
    return (waiter->any_partition ||
            ibway_same_partition(ep->local.pkey, waiter->ep->local.pkey)) &&
           (!needs_address(&waiter->target) || ep->announcer.addresses->len);
}

struct endpoint *choices_next(const struct waiter *waiter, const struct endpoint *ep)
{
    struct endpoint *next = step(waiter, ep);

    while (next != waiter->ep && !(suits(waiter, next) && is_chosen_port(waiter, port_of(next))))
        next = step(waiter, next);
    return next;
}

static unsigned count_choices(const struct waiter *waiter)
{
    unsigned count = 1;

    if (!waiter->any_partition && !waiter->any_port)
        return 1;
    for (const struct endpoint *ep = waiter->ep; (ep = choices_next(waiter, ep)) != waiter->ep;)
        count++;
    return count;
}

static bool leads_there(const struct waiter *waiter, const struct endpoint *ep,
                        const struct ibway_addr *target)
{
    const struct cache *cache = &ep->local.cache;

    if (needs_address(target)) {
        const struct binding *binding = cache_binding(cache, target);

        return endpoint_owns(ep, target) ||
               (ep->announcer.addresses->len && binding && binding_holds(cache, binding) &&
                binding->origin != IBWAY_ORIGIN_PRELOAD);
    }

    struct peer *peer = cache_peer_named(cache, target);
    struct path_key key = waiter->key;

    if (!peer || !peer->first_shared)
        return false;
    key.service_id = endpoint_key_service(ep, waiter->service_id);

    const struct cached_path *path = cache_path(cache, peer, &key);

    /* After a change an earlier partition may be shared too, but only the SA can say so. */
    return path && (path->fetched_ns >= cache->distrust_ns || ep->local.port->sa_away);
}

static void move_to(struct waiter *waiter, struct endpoint *ep)
{
    struct ibway_addr target = target_on(waiter, ep);

    waiter_move(waiter, ep, &target);
}

void choices_start(struct waiter *waiter)
{
    struct endpoint *ep = waiter->ep;

    if ((!waiter->any_partition && !waiter->any_port) || step(waiter, ep) == ep ||
        leads_there(waiter, ep, &waiter->target))
        return;
    while ((ep = step(waiter, ep)) != waiter->ep) {
        if (!suits(waiter, ep) || !port_info(port_of(ep))->active)
            continue;

        struct ibway_addr target = target_on(waiter, ep);

        /* A name of our own on another port is no reason to send from that port. */
        if (leads_there(waiter, ep, &target) && is_chosen_port(waiter, port_of(ep)) &&
            (ep->port == waiter->ep->port || !endpoint_owns(ep, &target))) {
            move_to(waiter, ep);
            return;
        }
    }
}

void choices_on_silence(struct waiter *waiter)
{
    struct endpoint *next = choices_next(waiter, waiter->ep);

    probe(next->local.context,
          next->port == waiter->ep->port ? PROBE_NEXT_PARTITION : PROBE_NEXT_SUBNET);
    waiter->moves += waiter->moves < UINT16_MAX;
    move_to(waiter, next);
}

bool choices_on_failure(struct waiter *waiter, enum ibway_cause cause)
{
    if (time_now(&waiter->ep->local) >= waiter->deadline_ns)
        return false;
    /* An endpoint that is going away has left the ring, and points to its start. */
    if (cause == IBWAY_CAUSE_PARTITION_REMOVED && waiter->any_partition &&
        waiter->ep->next_choice) {
        waiter->refusals = 0;
        move_to(waiter, waiter->ep->next_choice);
        return true;
    }
    if ((cause != IBWAY_CAUSE_SA_NO_PATH && cause != IBWAY_CAUSE_NO_OWNER &&
         cause != IBWAY_CAUSE_OFF_LINK) ||
        ++waiter->refusals >= count_choices(waiter))
        return false;
    choices_on_silence(waiter);
    return true;
}

bool choices_all_tried(const struct waiter *waiter)
{
    return waiter->moves && waiter->moves + 1U >= count_choices(waiter);
}

uint64_t choices_patience_ns(const struct waiter *waiter)
{
    unsigned choices = count_choices(waiter);

    return choices > 1 ? PATIENCE_NS << MIN(waiter->moves / choices, MOST_DOUBLINGS) : IBWAY_NEVER;
}

uint64_t choices_off_link_ns(const struct waiter *waiter)
{
    return MIN(OFF_LINK_NS, ALL_OFF_LINK_NS / count_choices(waiter));
}
