/* Send queues: reading a request, checking its own end, and completing it. */
#ifndef SIM_LIVE_DATAPATH_WORK_H
#define SIM_LIVE_DATAPATH_WORK_H

#include "sim/live/datapath/buffers.h"

/* What came of trying a request. Whatever is not done has consumed nothing, unless it says so. */
enum attempt {
    ATTEMPT_DONE,
    ATTEMPT_BUSY,       /* a lock is held; for a program also anything that the server must do */
    ATTEMPT_NO_RECEIVE, /* none is posted */
    ATTEMPT_SILENT,     /* the peer does not answer */
    /* The rest are errors. */
    ATTEMPT_LOCAL_OPERATION,
    ATTEMPT_LOCAL_LENGTH,
    ATTEMPT_LOCAL_PROTECTION,
    ATTEMPT_BAD_BIND,
    ATTEMPT_INVALID_REQUEST,
    ATTEMPT_REMOTE_ACCESS,
    ATTEMPT_RECEIVE_TOO_SHORT, /* under the server, these two have failed the peer's receive */
    ATTEMPT_RECEIVE_PROTECTION,
};

/* What an opcode does. */
enum effect {
    EFFECT_SEND = 1 << 0,
    EFFECT_WRITE = 1 << 1,
    EFFECT_READ = 1 << 2,
    EFFECT_ATOMIC = 1 << 3,
    EFFECT_IMMEDIATE = 1 << 4,
    EFFECT_INVALIDATE = 1 << 5,
    EFFECT_BIND = 1 << 6,
    EFFECTS_ON_PEER = EFFECT_SEND | EFFECT_WRITE | EFFECT_READ | EFFECT_ATOMIC,
    /* These change the tables, or must not overlap, so the server alone has them. */
    EFFECTS_OF_SERVER = EFFECT_ATOMIC | EFFECT_INVALIDATE | EFFECT_BIND,
};

/* A private copy of a request. `local` may point into it, so it must not be moved. */
struct work {
    struct rxe_send_wr wr;
    unsigned effects;
    struct buffers local;
    unsigned part_count; /* 0 for inline data */
    union {
        struct rxe_sge parts[MAX_SGE];
        uint8_t inline_data[MAX_INLINE];
    };
};

/* A queue pair with what is needed to work on its send queue. */
struct sender {
    const struct engine *engine;
    struct record qp;
    struct context_record context;
    struct queue queue;
};

/* The address handle of a datagram. */
uint32_t work_address_handle(const struct work *work);
bool sender_open(const struct engine *engine, uint32_t qp, struct sender *sender);
/* Reads the request of that count, and checks all that does not depend on the peer. */
enum attempt work_read(const struct sender *sender, uint32_t count, struct work *work);
/* Notes how the oldest request that was not started has ended, and goes on to the next. */
void work_finish(const struct sender *sender, enum ibv_wc_status status, uint64_t size);
void work_set_status(const struct sender *sender, uint32_t count, enum ibv_wc_status status);
bool work_is_signaled(const struct sender *sender, uint32_t count);

enum completing { COMPLETED_ALL, COMPLETED_SOME, COMPLETED_AN_ERROR };

/* Completes finished requests up to `count`. It stops after an error, or where the CQ is busy. */
enum completing work_complete(const struct sender *sender, uint32_t count);

#endif
