/* ibwayctl's commands. */
#ifndef IBWAY_CTL_COMMANDS_H
#define IBWAY_CTL_COMMANDS_H

#include "hw/ctl/channel.h"

#include <ibway/types.h>

/* What the command line asks for. */
struct invocation {
    struct channel channel;
    bool timeout_given;
    char **words;    /* after the command's name, up to a NULL */
    GArray *targets; /* of struct ibway_addr: the words, for a command that takes targets */
    bool json;
    struct ibway_addr source;
    /* These are 0 unless they were given. */
    uint64_t pkey;
    uint64_t rate;
    uint64_t service_id;
    uint64_t qos_class;
    uint64_t max_mib;
    bool query_sa;
};

/* Each returns whether it succeeded. A failure that it has explained itself sets no error. */
bool command_status(struct invocation *invocation, GError **error);
bool command_health(struct invocation *invocation, GError **error);
bool command_resolve(struct invocation *invocation, GError **error);
bool command_cache(struct invocation *invocation, GError **error);
bool command_check(struct invocation *invocation, GError **error);
bool command_flush(struct invocation *invocation, GError **error);
bool command_warm(struct invocation *invocation, GError **error);
bool command_reload(struct invocation *invocation, GError **error);
bool command_record(struct invocation *invocation, GError **error);
bool command_metrics(struct invocation *invocation, GError **error);

#endif
