/* What the plug-ins' lookups and SA queries need of the daemon. Only the loop may use it. */
#ifndef IBWAY_PROVIDER_LINK_H
#define IBWAY_PROVIDER_LINK_H

#include "hw/loop/loop.h"

#include <ibway/resolver.h>

struct provider_link {
    struct loop *loop;
    struct ibway_resolver_options options;
    /* Takes an ANSWER or a SEND_SA, as if the resolver had made it. */
    void (*perform)(void *owner, const struct ibway_action *action);
    /* The port's last reading, or NULL if it is gone. */
    const struct ibway_port_info *(*port)(void *owner, uint32_t id);
    void *owner;
};

#endif
