/* Going round a port's endpoints. */
#include "engine/resolver/partitions.h"

/* Time for a multicast and its first resend. It doubles with each round of the partitions. */
#define PATIENCE_NS (200 * IBWAY_MS)
enum { MOST_DOUBLINGS = 4 };

static bool needs_address(const struct ibway_addr *target)
{
    return target->type == IBWAY_ADDR_NAME || ibway_addr_is_ip(target);
}

/* Asking other hosts takes a queue pair, which comes with the first address. */
static struct endpoint *next_for(struct endpoint *ep, const struct ibway_addr *target)
{
    struct endpoint *next = ep->next_choice;

    while (next != ep && needs_address(target) && !next->announcer.addresses->len)
        next = next->next_choice;
    return next;
}

/* The waiter's own endpoint may have lost its last address, and so be passed over by the others. */
static unsigned count_choices(const struct waiter *waiter)
{
    unsigned count = 1;

    for (const struct endpoint *ep = waiter->ep->next_choice; ep != waiter->ep;
         ep = ep->next_choice)
        count += !needs_address(&waiter->target) || ep->announcer.addresses->len;
    return count;
}

static bool leads_there(const struct endpoint *ep, const struct ibway_addr *target)
{
    const struct cache *cache = &ep->local.cache;

    if (needs_address(target)) {
        const struct binding *binding = cache_binding(cache, target);

        return endpoint_owns(ep, target) ||
               (ep->announcer.addresses->len && binding && binding_holds(cache, binding) &&
                binding->origin != IBWAY_ORIGIN_PRELOAD);
    }

    const struct peer *peer = cache_peer_named(cache, target);

    return peer && peer->first_shared && peer->path.fetched_ns >= cache->distrust_ns;
}

struct endpoint *partitions_start(struct endpoint *first, const struct ibway_addr *target)
{
    struct endpoint *ep = first;

    while (ep->next_choice != ep && !leads_there(ep, target))
        if ((ep = ep->next_choice) == first)
            break;
    return ep;
}

void partitions_on_silence(struct waiter *waiter)
{
    probe(waiter->ep->local.context, PROBE_NEXT_PARTITION);
    waiter->moves += waiter->moves < UINT16_MAX;
    waiter_move(waiter, next_for(waiter->ep, &waiter->target));
}

bool partitions_on_failure(struct waiter *waiter, enum ibway_cause cause)
{
    if (!waiter->any_partition || time_now(&waiter->ep->local) >= waiter->deadline_ns)
        return false;
    /* An endpoint that is going away has left the ring, and points to its start. */
    if (cause == IBWAY_CAUSE_PARTITION_REMOVED && waiter->ep->next_choice) {
        waiter->refusals = 0;
        waiter_move(waiter, waiter->ep->next_choice);
        return true;
    }
    if ((cause != IBWAY_CAUSE_SA_NO_PATH && cause != IBWAY_CAUSE_NO_OWNER &&
         cause != IBWAY_CAUSE_OFF_LINK) ||
        ++waiter->refusals >= count_choices(waiter))
        return false;
    partitions_on_silence(waiter);
    return true;
}

uint64_t partitions_patience_ns(const struct waiter *waiter)
{
    unsigned choices = waiter->any_partition ? count_choices(waiter) : 1;

    return choices > 1 ? PATIENCE_NS << MIN(waiter->moves / choices, MOST_DOUBLINGS) : IBWAY_NEVER;
}
