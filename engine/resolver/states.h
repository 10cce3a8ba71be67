/*
 * The state machine: from what is known of a destination, its state and a lookup's next step. It is
 * pure. No state is stored, and a lookup remembers nothing of its last step: whenever its query
 * ends, the facts are read afresh, so it is right however the peer or the port has changed.
 */
#ifndef IBWAY_RESOLVER_STATES_H
#define IBWAY_RESOLVER_STATES_H

#include <ibway/types.h>

IBWAY_BEGIN_DECLS

enum ibway_state {
    IBWAY_STATE_INIT,
    IBWAY_STATE_QUERY_ADDR,
    IBWAY_STATE_ADDR_RESOLVED,
    IBWAY_STATE_QUERY_ROUTE,
    IBWAY_STATE_READY,
};

/* How far a record is to be believed. */
enum ibway_proof {
    IBWAY_CONFIRMED,
    IBWAY_CHECKABLE,   /* a check is due, and the lookup can wait for its owner's answer */
    IBWAY_UNCHECKABLE, /* a check is due, but the owner is silent or cannot be asked */
};

enum ibway_path_fact {
    IBWAY_PATH_MISSING,
    IBWAY_PATH_SUSPECT, /* cached before a change to our port, the SM or its policy */
    IBWAY_PATH_CACHED,
};

struct ibway_facts {
    bool loopback;       /* the target is our own, and the path needs no SA */
    bool needs_address;  /* the target is a name or an IP address, with no binding that holds */
    bool address_asked;  /* a query for that is out */
    bool binding_is_due; /* it has one, which its owner must confirm first */
    bool peer_known;     /* a binding or a LID says that the peer exists */
    enum ibway_proof peer;
    enum ibway_path_fact path;
    bool path_asked;      /* a query for that is out */
    bool can_build_path;  /* a multicast group, or a pattern, can stand for the SA's answer */
    bool samples_are_out; /* enough other paths have been asked for to give a pattern */
    bool has_sa;
    bool sa_is_late;      /* it is away, or has kept the lookup waiting long, up to its deadline */
    bool sa_may_confirm;  /* `verify_rate` allows a check through the SA now */
    bool needs_certainty; /* the lookup takes a confirmed path or an error */
};

enum ibway_step {
    IBWAY_STEP_ASK_FOR_ADDRESS, /* these six start a query, or share one that is out */
    IBWAY_STEP_CHECK_ADDRESS,
    IBWAY_STEP_ASK_FOR_PATH,
    IBWAY_STEP_CHECK_PEER,
    IBWAY_STEP_CONFIRM_WITH_SA,
    IBWAY_STEP_AWAIT_SAMPLES,
    IBWAY_STEP_BUILD_PATH,        /* then decide again */
    IBWAY_STEP_ANSWER,            /* these end the lookup */
    IBWAY_STEP_ANSWER_UNVERIFIED, /* and have the SA asked in the background */
    IBWAY_STEP_FAIL_UNCONFIRMED,  /* likewise */
    IBWAY_STEP_ANSWER_LOOPBACK,
    IBWAY_STEP_FAIL_NO_PATH,
};

enum ibway_state ibway_state_of(const struct ibway_facts *facts);
enum ibway_step ibway_next_step(const struct ibway_facts *facts);

IBWAY_END_DECLS

#endif
