/* What a STATEMENT_CONNECTION holds in its `extra`. */
#ifndef IBWAY_SIM_CONNECTION_STATEMENTS_H
#define IBWAY_SIM_CONNECTION_STATEMENTS_H

#include "sim/scenario/scenario.h"

#include <ibway/endpoint.h>

enum connection_verb {
    CONNECTION_LISTEN,     /* hosts; service_id, listen */
    CONNECTION_UNLISTEN,   /* hosts; service_id */
    CONNECTION_CONNECT,    /* hosts, targets, label, resolve; service_id, connect */
    CONNECTION_DISCONNECT, /* label; disconnect */
    CONNECTION_SEND,       /* label */
    CONNECTION_REROUTE,    /* label */
    CONNECTION_MIGRATE,    /* label */
    CONNECTION_RESTART,    /* hosts */
    CONNECTION_ADAPTER,    /* hosts; adapter */
    CONNECTION_DELAY,      /* detour */
    CONNECTION_DUPLICATE,  /* detour */
    CONNECTION_EXPECT,     /* counter, of enum connection_counter */
};

/* Counted over all hosts. */
enum connection_counter {
    /* Events, by enum ibway_connection_event_type. */
    CONNECTION_COUNTER_EVENTS,
    /* Messages sent, from IBWAY_CM_REQ on. */
    CONNECTION_COUNTER_MESSAGES = CONNECTION_COUNTER_EVENTS + IBWAY_CONNECTION_LOCATED + 1,
    CONNECTION_COUNTER_CONNECTED = CONNECTION_COUNTER_MESSAGES + IBWAY_CM_KIND_COUNT,
    CONNECTION_COUNTER_REMEMBERED,
    CONNECTION_COUNTER_DUPLICATES,
    CONNECTION_COUNTER_REASON,
    CONNECTION_COUNTER_COUNT,
};

const char *connection_counter_name(enum connection_counter counter);

struct connection_statement {
    enum connection_verb verb;
    uint64_t service_id;
    union {
        struct {
            uint64_t mask;
            uint64_t after_ns;
            uint64_t hand_off_to;
            uint32_t backlog;
            bool hands_off;
            bool reject;
        } listen;
        struct {
            enum ibway_connect_mode mode;
            uint64_t timeout_ns;
            bool alternate;
        } connect;
        struct {
            bool active;
            bool passive;
            bool abrupt;
            bool free;
        } disconnect;
        struct {
            uint64_t delay_ns;
            uint32_t failures;
        } adapter;
        struct {
            enum ibway_cm_kind kind;
            uint64_t ns;
        } detour;
    };
};

#endif
