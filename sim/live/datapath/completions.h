/* Completion queues: writing to them, and what follows when the program has polled. */
#ifndef SIM_LIVE_DATAPATH_COMPLETIONS_H
#define SIM_LIVE_DATAPATH_COMPLETIONS_H

#include "sim/live/datapath/ring.h"

#include <rdma/ib_user_verbs.h>

/* An entry of a CQ's ring. The provider reads only `wc`. */
struct completion {
    struct ib_uverbs_wc wc;
    uint32_t work_ring; /* it ends that ring's requests up to `work_count` */
    uint32_t work_count;
    bool frees_on_poll; /* their slots are free when it is polled, and not when it is written */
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
/*
 * Finishes a write that a dead process had begun, so that no receive is lost or used twice. True if
 * an event may be due. The server calls it before anyone may take that process's locks.
 */
bool cq_repair(const struct engine *engine, const struct queue *queue, uint32_t process);

/* Opens the ring of a CQ of the program's own. False if there is no such CQ. */
bool cq_open(const struct engine *engine, uint32_t cq, struct queue *queue);
void cq_arm(const struct queue *queue, bool solicited_only);
/* Frees the slots of all that was polled since the last call. False if nothing was. */
bool cq_follow_poll(const struct engine *engine, const struct queue *queue);
/* How many completions the program has yet to poll. */
uint32_t cq_unpolled(const struct queue *queue);

#endif
