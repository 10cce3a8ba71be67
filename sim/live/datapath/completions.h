/* Completion queues: writing to them, and what follows when the program has polled. */
#ifndef SIM_LIVE_DATAPATH_COMPLETIONS_H
#define SIM_LIVE_DATAPATH_COMPLETIONS_H

#include "sim/live/datapath/ring.h"

#include <rdma/ib_user_verbs.h>

/* An entry of a CQ's ring. The provider reads only `wc`. */
struct completion {
    struct ib_uverbs_wc wc;
    uint32_t work_ring; /* polling it frees that ring's slots up to `work_count`; or 0 */
    uint32_t work_count;
};

/* A CQ that is locked for writing. */
struct cq_writer {
    struct record cq;
    struct queue queue;
    enum arming wakes; /* the least arming that what was written so far answers; or ARMED_NOT */
};

/* False if the CQ is busy or gone. A program also gets false if there is no room. */
bool cq_begin(const struct engine *engine, uint32_t cq, struct cq_writer *writer);
bool cq_has_room(const struct cq_writer *writer);
/*
 * Adds a completion that ends the requests of `work` up to `count`. With `frees_now` their slots do
 * not wait for it to be polled. In a full CQ it is lost, and the CQ is overrun.
 */
void cq_write(const struct engine *engine, struct cq_writer *writer, const struct ib_uverbs_wc *wc,
              bool solicited, const struct queue *work, uint32_t count, bool frees_now);
/* Unlocks it, and raises an event if one is due. */
void cq_end(const struct engine *engine, struct cq_writer *writer);

/* Opens the ring of a CQ of the program's own. False if there is no such CQ. */
bool cq_open(const struct engine *engine, uint32_t cq, struct queue *queue);
void cq_arm(const struct queue *queue, bool solicited_only);
/* Frees the slots of all that was polled since the last call. False if nothing was. */
bool cq_follow_poll(const struct engine *engine, const struct queue *queue);
/* How many completions the program has yet to poll. */
uint32_t cq_unpolled(const struct queue *queue);

#endif
