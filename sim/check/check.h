/*
 * The checkers, which are on in every run. They are told what goes into and comes out of each
 * resolver, and judge it by the fabric model and the options. They change nothing but the journal.
 */
#ifndef IBWAY_SIM_CHECK_CHECK_H
#define IBWAY_SIM_CHECK_CHECK_H

#include "sim/record/requests.h"

struct checker *checker_new(struct journal *journal);
void checker_free(struct checker *checker);

/* The life of a host's daemon. The resolver and the options are borrowed. */
void check_started(struct checker *checker, const struct fabric_host *host,
                   struct ibway_resolver *resolver);
void check_options(struct checker *checker, const struct fabric_host *host,
                   const struct ibway_options *options);
void check_stopping(struct checker *checker, const struct fabric_host *host);
/* Its ports have all gone down, so it should hold nothing. */
void check_stopped(struct checker *checker, const struct fabric_host *host);

/* Each is called just before the thing happens. */
void check_statement(struct checker *checker, const struct statement *statement);
void check_lookup(struct checker *checker, const struct fabric_host *host);
void check_step(struct checker *checker, const struct fabric_host *host,
                const struct ibway_event *event);
void check_action(struct checker *checker, const struct fabric_host *host,
                  const struct ibway_action *action);
/* Marks the request if it is stale. False if the answer is for no request that is waiting. */
bool check_answer(struct checker *checker, const struct fabric_host *host, struct request *request,
                  const struct ibway_answer *answer);

/* By when every request so far must have been answered. */
uint64_t check_last_deadline(const struct checker *checker);
void check_end(struct checker *checker);

#endif
