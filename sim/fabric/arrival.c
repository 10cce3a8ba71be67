/* A multicast's arrival at a port, whatever the port's groups and queue pairs. */
#include "sim/fabric/arrival.h"

#include "sim/fabric/model.h"

uint64_t fabric_arrival_at(const struct fabric_packet *packet, const struct fabric_port *port)
{
    struct journey journey = packet_journey(IBWAY_OWNER(packet, struct packet, public), port);

    return journey.fate == FABRIC_DELIVERED ? journey.arrival_ns : IBWAY_NEVER;
}
