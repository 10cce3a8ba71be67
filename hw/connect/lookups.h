/* The paths to peers: built from the port on Ethernet, and otherwise asked of ibwayd. */
#ifndef IBWAY_HW_CONNECT_LOOKUPS_H
#define IBWAY_HW_CONNECT_LOOKUPS_H

#include "hw/connect/port.h"

/* Set the first four, and leave the rest zero. It connects to the daemon when it first must. */
struct lookups {
    const struct agent_port *port;
    char *socket_path;
    void (*answered)(void *owner, const struct ibway_connector_input *input);
    void *owner;

    struct loop_watch watch;
    GByteArray *unsent;
    GByteArray *received;
    GTree *pending; /* tokens; NULL while there is no connection */
};

/* Performs IBWAY_CONNECTOR_RESOLVE. It is answered once, perhaps before this returns. */
void lookups_resolve(struct lookups *lookups, const struct ibway_connector_action *action);
/* Fails what waits, oldest first. The next lookup connects again, and so finds a new daemon. */
void lookups_disconnect(struct lookups *lookups);

#endif
