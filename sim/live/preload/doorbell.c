/*
 * Only success is handled here. At any error, timeout or change of state the request is left as it
 * was posted, and the server does it over.
 */
#include "sim/live/preload/doorbell.h"

#include "sim/live/datapath/transfer.h"
#include "sim/live/preload/link.h"
#include "sim/live/preload/mappings.h"

#include <sched.h>

/* A receiver that is only a little behind catches up if it is given the processor. */
#define RECEIVE_TRIES 16

static enum attempt visit_peer(const struct sender *sender, struct work *work,
                               const struct datagram_route *route)
{
    const struct engine *engine = sender->engine;
    enum attempt outcome = ATTEMPT_BUSY;
    struct receiver peer;

    if (!route_open(engine, &route->route, &peer))
        return ATTEMPT_SILENT;

    struct context_page *page = context_page_open(engine, &peer.context);
    _Atomic uint64_t *visit = page ? visit_begin(engine, page) : NULL;

    /* Only what is read from here on is safe from being revoked. */
    if (visit && route_open(engine, &route->route, &peer))
        outcome = sender->qp.qp.type == IBV_QPT_UD
                      ? transfer_datagram(sender, work, route, &peer)
                      : transfer_connected(sender, work, &route->route, &peer);
    if (visit)
        visit_end(visit);
    return outcome;
}

static enum attempt start_one(const struct sender *sender)
{
    struct record found = {.datagram.route = sender->qp.qp.route};
    struct work work;

    if (work_read(sender, sender->queue.ring->started, &work) != ATTEMPT_DONE ||
        work.effects & EFFECTS_OF_SERVER)
        return ATTEMPT_BUSY;

    uint64_t size = work.local.size;

    if (sender->qp.qp.type == IBV_QPT_UD) {
        struct destination destination = destination_of(sender, &work);

        if (!table_read_route(sender->engine->tables, &destination, &found) ||
            !table_has(sender->engine->tables, destination.ah) || size > found.datagram.route.mtu)
            return ATTEMPT_BUSY;
    }

    enum attempt outcome = visit_peer(sender, &work, &found.datagram);

    if (outcome == ATTEMPT_DONE)
        work_finish(sender, IBV_WC_SUCCESS, size);
    return outcome;
}

static bool start_all(struct sender *sender)
{
    const struct ring *ring = sender->queue.ring;
    int tries = RECEIVE_TRIES;

    /* The queue pair may have changed while this waited for the lock. */
    if (atomic_load(&ring->delegated) || !sender_open(sender->engine, sender->qp.handle, sender) ||
        sender->qp.qp.state != IBV_QPS_RTS)
        return false;
    while (ring->started != queue_posted(&sender->queue)) {
        enum attempt outcome = start_one(sender);

        if (outcome == ATTEMPT_NO_RECEIVE && tries-- > 0)
            sched_yield();
        else if (outcome != ATTEMPT_DONE || work_complete(sender, ring->started) != COMPLETED_ALL)
            return false;
    }
    return true;
}

int doorbell_ring(uint32_t qp)
{
    struct engine engine = engine_begin();
    struct sender sender;
    bool done = false;

    if (sender_open(&engine, qp, &sender) && sender.context.space.process == engine.process &&
        queue_lock(&engine, &sender.queue)) {
        struct queue locked = sender.queue;

        done = start_all(&sender);
        queue_unlock(&locked);
    }
    engine_end();
    return done ? 0 : link_call(LIVE_DOORBELL, qp, NULL, 0, NULL, NULL);
}
