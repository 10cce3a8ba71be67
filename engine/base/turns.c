/* Round robin over one lane for each owner. */
#include "engine/base/turns.h"

struct ibway_lane {
    uint32_t owner;
    GQueue items[2]; /* the second holds the deferred ones */
    GList link;
};

static struct ibway_lane *lane_of(struct ibway_turns *turns, uint32_t owner)
{
    for (GList *link = turns->lanes.tail; link; link = link->prev)
        if (((struct ibway_lane *)link->data)->owner == owner)
            return link->data;

    struct ibway_lane *lane = g_new(struct ibway_lane, 1);

    *lane = (struct ibway_lane){owner, .link.data = lane};
    g_queue_push_tail_link(&turns->lanes, &lane->link);
    return lane;
}

void ibway_turns_add(struct ibway_turns *turns, struct ibway_turn *turn, void *item, uint32_t owner,
                     enum ibway_place place)
{
    g_assert(!turn->queue);
    *turn =
        (struct ibway_turn){turns, lane_of(turns, owner), {item}, place == IBWAY_PLACE_DEFERRED};
    if (place == IBWAY_PLACE_FIRST)
        g_queue_push_head_link(&turn->lane->items[0], &turn->link);
    else
        g_queue_push_tail_link(&turn->lane->items[turn->deferred], &turn->link);
    turns->length++;
}

void *ibway_turns_first(const struct ibway_turns *turns)
{
    const struct ibway_lane *lane = turns->lanes.head ? turns->lanes.head->data : NULL;

    return lane ? lane->items[!lane->items[0].length].head->data : NULL;
}

bool ibway_turns_has_other(const struct ibway_turns *turns, uint32_t owner)
{
    return turns->lanes.length > 1 ||
           (turns->lanes.head && ((struct ibway_lane *)turns->lanes.head->data)->owner != owner);
}

void ibway_turns_remove(struct ibway_turn *turn)
{
    struct ibway_turns *turns = turn->queue;
    struct ibway_lane *lane = turn->lane;

    if (!turns)
        return;

    bool had_the_turn = ibway_turns_first(turns) == turn->link.data;

    g_queue_unlink(&lane->items[turn->deferred], &turn->link);
    turn->queue = NULL;
    turns->length--;
    if (!lane->items[0].length && !lane->items[1].length) {
        g_queue_unlink(&turns->lanes, &lane->link);
        g_free(lane);
    } else if (had_the_turn) {
        g_queue_push_tail_link(&turns->lanes, g_queue_pop_head_link(&turns->lanes));
    }
}

void ibway_turns_hand_over(struct ibway_turn *turn, uint32_t owner)
{
    struct ibway_turns *turns = turn->queue;

    if (!turns || turn->lane->owner == owner)
        return;
    ibway_turns_remove(turn);
    ibway_turns_add(turns, turn, turn->link.data, owner,
                    turn->deferred ? IBWAY_PLACE_DEFERRED : IBWAY_PLACE_LAST);
}
