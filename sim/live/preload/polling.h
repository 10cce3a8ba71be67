/*
 * Following ibv_poll_cq(), which makes no system call. The rxe provider holds a spin lock while it
 * polls, so the release of that lock is the moment when slots of the work queues come free.
 */
#ifndef SIM_LIVE_PRELOAD_POLLING_H
#define SIM_LIVE_PRELOAD_POLLING_H

#include <stdint.h>

/* This thread has just made a CQ, so the next spin lock that it sets up is that CQ's. */
void polling_expect_lock(uint32_t cq, uint64_t user_handle);
void polling_forget(uint32_t cq);

#endif
