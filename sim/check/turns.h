/*
 * Users take turns. A user with one lookup is never refused for want of room, and however much
 * other users have asked, only a few of their questions leave the port before that lookup's.
 *
 * It counts packets and not time, so it holds under every fault and option.
 */
#ifndef IBWAY_SIM_CHECK_TURNS_H
#define IBWAY_SIM_CHECK_TURNS_H

#include "sim/check/checker.h"

/* One daemon's state. Every function here takes NULL, for a scenario that has only root. */
struct turns *turns_new(struct checker *checker, const struct watched_host *daemon);
void turns_free(struct turns *turns);

void turns_on_event(struct turns *turns, const struct ibway_event *event);
void turns_on_action(struct turns *turns, const struct ibway_action *action);
void turns_on_answer(struct turns *turns, const struct request *request,
                     const struct ibway_answer *answer);

#endif
