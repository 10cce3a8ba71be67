/* ibwayctl's commands. */
#ifndef IBWAY_CTL_COMMANDS_H
#define IBWAY_CTL_COMMANDS_H

#include "hw/ctl/channel.h"

#include <ibway/types.h>

struct invocation {
    struct channel channel;
    char **words; /* after the command's name, up to a NULL */
    bool json;
    struct ibway_addr source;
    uint16_t pkey;
    unsigned rate;
};

/* Each returns whether it succeeded. A failure that it has explained itself sets no error. */
bool command_status(struct invocation *invocation, GError **error);
bool command_resolve(struct invocation *invocation, GError **error);
bool command_cache(struct invocation *invocation, GError **error);
bool command_flush(struct invocation *invocation, GError **error);
bool command_warm(struct invocation *invocation, GError **error);
bool command_reload(struct invocation *invocation, GError **error);
bool command_metrics(struct invocation *invocation, GError **error);

#endif
