/* Passes the CM's sends to the driver, and its events to the connections that they are about. */
#ifndef IBWAY_CONNECT_DISPATCH_H
#define IBWAY_CONNECT_DISPATCH_H

#include "engine/connect/objects.h"

/* Every public call ends here, so the CM's queue is empty when the next begins. Returns `error`. */
enum ibway_cm_error connector_finish_call(struct ibway_connector *connector,
                                          enum ibway_cm_error error);

#endif
