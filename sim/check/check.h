/*
 * The checkers, which are on in every run. They watch what goes into and comes out of each
 * resolver, and judge it by the fabric model and the options, never by the engine's own account.
 */
#ifndef IBWAY_SIM_CHECK_H
#define IBWAY_SIM_CHECK_H

#include "sim/run/daemon.h"
#include "sim/run/workload.h"

struct checker *checker_new(struct run *run);
void checker_free(struct checker *checker);

/* Each is called just before the thing happens. */
void check_statement(struct checker *checker, const struct statement *statement);
void check_lookup(struct checker *checker, const struct daemon *daemon);
void check_step(struct checker *checker, const struct daemon *daemon,
                const struct ibway_event *event);
void check_action(struct checker *checker, const struct daemon_port *port,
                  const struct ibway_action *action);
/* Marks the request if it is stale. False if the answer is for no request that is waiting. */
bool check_answer(struct checker *checker, const struct daemon *daemon, struct request *request,
                  const struct ibway_answer *answer);

/* For a daemon whose ports have all gone down, so that it should hold nothing. */
void check_stopped(struct checker *checker, const struct daemon *daemon);
/* By when every request so far must have been answered. */
uint64_t check_last_deadline(const struct checker *checker);
void check_end(struct checker *checker);

#endif
