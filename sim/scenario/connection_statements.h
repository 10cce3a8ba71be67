/* What a STATEMENT_CONNECTION holds in its `extra`. */
#ifndef IBWAY_SIM_CONNECTION_STATEMENTS_H
#define IBWAY_SIM_CONNECTION_STATEMENTS_H

#include "sim/scenario/scenario.h"

enum connection_verb {
    CONNECTION_LISTEN,     /* hosts; service_id, reject, after_ns */
    CONNECTION_CONNECT,    /* hosts, targets, label; service_id */
    CONNECTION_DISCONNECT, /* label */
};

struct connection_statement {
    enum connection_verb verb;
    uint64_t service_id;
    uint64_t after_ns;
    bool reject;
};

#endif
