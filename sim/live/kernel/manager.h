/* An adapter's connection manager: the engine of <ibway/cm.h>, on QP 1 of each port. */
#ifndef SIM_LIVE_KERNEL_MANAGER_H
#define SIM_LIVE_KERNEL_MANAGER_H

#include "sim/live/kernel/adapter.h"

#include <ibway/cm.h>

struct manager_calls {
    /* Gets every event, and every request for any service. */
    void (*event)(struct adapter *adapter, const struct ibway_cm_record *record);
    /* While this is true, a program may take QP 1 for a CM of its own, through umad. */
    bool (*is_idle)(void *adapter);
};

struct connection_manager {
    struct ibway_cm *engine;
    struct adapter *adapter;
    const struct manager_calls *calls;
    struct manager_port *ports;
    struct fabric_timer timer;
};

/* Sets adapter->cm, unless it is set. */
void manager_start(struct adapter *adapter, const struct manager_calls *calls);
void manager_stop(struct adapter *adapter);
/* Call after each call on the engine. Its actions are then performed, but not from within. */
void manager_wake(struct connection_manager *manager);
/* Does nothing if the adapter has no manager. */
void manager_read_ports(struct adapter *adapter);
/* Whether a program's own CM gets the messages of that port, or for 0 of every port. */
bool manager_is_displaced(const struct connection_manager *manager, unsigned port);

#endif
