/*
 * Feeds a resolver that has lookups waiting with packets from peers and from the SA. The input is
 * a run of records: a byte that says what each is, then as much of a datagram as is left.
 */
#include "tests/unit/resolver_shim.h"

#include <glib.h>
#include <string.h>

enum { LOOKUPS = 40, AS_SA = 1, MATCH_ID = 2, THEN_WAIT = 4 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A fuzzer would never guess a transaction id, so it may borrow the last one that was sent. */
static void borrow_id(const struct shim *shim, bool sa, uint8_t *bytes)
{
    const struct ibway_action *sent =
        shim_last(shim, sa ? IBWAY_ACTION_SEND_SA : IBWAY_ACTION_SEND);

    if (sent)
        memcpy(bytes + 8, (sa ? sent->sa.bytes : sent->send.bytes) + 8, 8);
}

static void feed(struct shim *shim, uint8_t how, const uint8_t *data, size_t size)
{
    g_autofree uint8_t *bytes = g_memdup2(data, size);
    struct ibway_event event = {IBWAY_EVENT_PACKET, 1, shim->qp};

    if ((how & MATCH_ID) && size >= 16)
        borrow_id(shim, how & AS_SA, bytes);
    if (how & AS_SA) {
        event.type = IBWAY_EVENT_SA_RESPONSE;
        event.mad.bytes = bytes;
        event.mad.size = size;
    } else {
        event.packet = (struct ibway_packet){bytes, size, ibway_gid_make(1, how >> 6),
                                             2 + (how & 8), how >> 4};
    }
    shim_step(shim, &event);
    shim_wait(shim, how & THEN_WAIT ? 300 * IBWAY_MS : IBWAY_US);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct shim *shim = shim_new("cache_size 4", 1, false);
    struct ibway_addr target;

    shim_settle(shim);
    ibway_addr_parse(&target, "b");
    shim_lookup(shim, &target, 0);
    for (unsigned lid = 1; lid < LOOKUPS; lid++) {
        target = ibway_addr_of_lid((uint16_t)lid);
        shim_lookup(shim, &target, lid);
    }
    for (size_t at = 0; at + 1 < size && at < 4096; at += 1 + IBWAY_MAD_SIZE)
        feed(shim, data[at], data + at + 1, MIN(size - at - 1, IBWAY_MAD_SIZE));

    shim_wait(shim, 10 * IBWAY_SECOND);
    g_assert(shim_count(shim, IBWAY_ACTION_ANSWER) == LOOKUPS);
    shim_free(shim);
    return 0;
}
