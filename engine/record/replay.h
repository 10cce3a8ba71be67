/* Feeds a recording's events to a new resolver, and compares what it does with what was recorded.
 */
#ifndef IBWAY_RECORD_REPLAY_H
#define IBWAY_RECORD_REPLAY_H

#include "engine/record/recording.h"

IBWAY_BEGIN_DECLS

struct ibway_replay {
    /* May be NULL. It sees each entry before the resolver does, the one that differs included. */
    void (*watch)(void *context, const struct ibway_recorded *entry);
    void *context;

    /* The outcome. Clear it with ibway_replay_clear(). */
    uint64_t events, actions;
    enum ibway_recorded_kind ending; /* of the last entry that was read */
    size_t offset;                   /* of that entry */
    uint64_t now_ns;
    /* NULL unless something differs: the last event, and what followed it then and now. */
    char *event, *recorded, *replayed;
};

/* Runs to the recording's end, or to the first difference. Returns whether there was none. */
bool ibway_replay_run(struct ibway_replay *replay, struct ibway_recording *recording);
void ibway_replay_clear(struct ibway_replay *replay);

IBWAY_END_DECLS

#endif
