/*
 * The subnet and performance management agents of every switch and adapter, which diagnostics such
 * as ibnetdiscover, ibtracert and perfquery ask.
 *
 * They answer at once, and only read: the one Set that they take is that which clears counters.
 * Their own packets are not counted, and no fault but a dead link stops them.
 */
#ifndef IBWAY_SIM_AGENTS_H
#define IBWAY_SIM_AGENTS_H

#include "sim/fabric/fabric.h"

IBWAY_BEGIN_DECLS

/* What an adapter says of itself. The capabilities are extended speeds, the second mask and CM. */
#define AGENTS_VENDOR_ID 0x0002c9
#define AGENTS_ADAPTER_DEVICE_ID 0x101b
#define AGENTS_PORT_CAPABILITIES 0x0001c000U

/* Called before counters are read, so that a driver can report its traffic by agents_count(). */
typedef void agents_collect(void *data);

/* `collect` may be NULL. Free them just before the fabric. */
struct agents *agents_new(struct fabric *fabric, agents_collect *collect, void *data);
void agents_free(struct agents *agents);

/* Whether the MAD is of a class that they serve: SMPs, by LID or directed, and performance. */
bool agents_serve(const uint8_t mad[IBWAY_MAD_SIZE]);
/* Overwrites a request with its response. False, and the MAD is unchanged, if it gets none. */
bool agents_answer(struct agents *agents, const struct fabric_port *from, uint16_t dlid,
                   uint8_t mad[IBWAY_MAD_SIZE]);
/* Counts packets that did not pass through the model; those that do are counted already. */
void agents_count(struct agents *agents, const struct fabric_port *from, uint16_t dlid,
                  uint64_t packets, uint64_t payload_bytes);

IBWAY_END_DECLS

#endif
