/*
 * A queue in which owners take turns. Each owner's items keep their order, and once the first item
 * is removed, its owner goes behind the others. So however much one owner queues, another waits for
 * only one of its items.
 */
#ifndef IBWAY_BASE_TURNS_H
#define IBWAY_BASE_TURNS_H

#include <glib.h>
#include <ibway/types.h>

IBWAY_BEGIN_DECLS

/* Where an item goes among those of its owner. */
enum ibway_place {
    IBWAY_PLACE_FIRST,
    IBWAY_PLACE_LAST,
    IBWAY_PLACE_DEFERRED, /* behind all that are placed otherwise, even later */
};

/* All zero is an empty queue. Only `length` is for callers to read. */
struct ibway_turns {
    GQueue lanes; /* one for each owner that has an item */
    uint32_t length;
};

/* An item's place. All zero is in no queue. Only `queue` is for callers to read. */
struct ibway_turn {
    struct ibway_turns *queue;
    struct ibway_lane *lane;
    GList link;
    bool deferred;
};

/* `turn` must be in no queue. */
void ibway_turns_add(struct ibway_turns *turns, struct ibway_turn *turn, void *item, uint32_t owner,
                     enum ibway_place place);
/* The item whose turn it is, or NULL. */
void *ibway_turns_first(const struct ibway_turns *turns);
/* Whether it holds an item of some other owner. */
bool ibway_turns_has_other(const struct ibway_turns *turns, uint32_t owner);
/* These two do nothing to an item that is in no queue. */
void ibway_turns_remove(struct ibway_turn *turn);
void ibway_turns_hand_over(struct ibway_turn *turn, uint32_t owner);

IBWAY_END_DECLS

#endif
