/* A one-port host around a resolver, whose far side a test plays by hand. */
#include "tests/unit/resolver_shim.h"

#include <glib.h>
#include <string.h>

#define PORT 1
#define PREFIX UINT64_C(0xfe80000000000000)

void shim_step(struct shim *shim, const struct ibway_event *event)
{
    struct ibway_action action;

    ibway_resolver_step(shim->resolver, shim->now_ns, event);
    while (ibway_resolver_take(shim->resolver, &action)) {
        struct ibway_event done = {IBWAY_EVENT_TICK, PORT, action.qp};

        g_assert(shim->action_count < SHIM_MAX_ACTIONS);
        shim->actions[shim->action_count++] = action;
        if (action.type == IBWAY_ACTION_OPEN_QP) {
            shim->qp = action.qp;
            done.type = IBWAY_EVENT_QP_OPENED;
            done.qpn = SHIM_QPN;
        } else if (action.type == IBWAY_ACTION_SEND) {
            done.type = IBWAY_EVENT_SENT;
            done.sent.token = action.send.token;
            done.sent.ok = true;
        }
        ibway_resolver_step(shim->resolver, shim->now_ns, &done);
    }
}

void shim_wait(struct shim *shim, uint64_t duration_ns)
{
    uint64_t until_ns = shim->now_ns + duration_ns;

    while (ibway_resolver_deadline(shim->resolver) <= until_ns) {
        shim->now_ns = ibway_resolver_deadline(shim->resolver);
        shim_step(shim, &(struct ibway_event){IBWAY_EVENT_TICK});
    }
    shim->now_ns = until_ns;
}

void shim_read_port(struct shim *shim, enum ibway_port_prompt prompt)
{
    shim_step(shim,
              &(struct ibway_event){IBWAY_EVENT_PORT, PORT, .reading = {&shim->port, prompt}});
}

struct shim *shim_new(const char *options, uint64_t seed, bool ethernet)
{
    struct shim *shim = g_new0(struct shim, 1);
    struct ibway_event address = {IBWAY_EVENT_ADDRESS_ADDED, PORT};
    struct ibway_problems problems = {0};

    ibway_options_init(&shim->options);
    ibway_options_read(&shim->options, options, strlen(options), &problems);
    g_assert(!problems.errors);
    ibway_problems_clear(&problems);

    shim->resolver = ibway_resolver_new(&shim->options.resolver, seed);
    shim->now_ns = IBWAY_SECOND;
    shim->gid = ibway_gid_make(PREFIX, SHIM_GUID);
    shim->pkey = 0xffff;
    shim->port = (struct ibway_port_info){
        .number = 1,
        .active = true,
        .ethernet = ethernet,
        .lid = ethernet ? 0 : SHIM_LID,
        .sm_lid = 2,
        .subnet_timeout = 18,
        .mtu_code = 5,
        .rate_code = 7,
        .gids = &shim->gid,
        .gid_count = 1,
        .pkeys = &shim->pkey,
        .pkey_count = 1,
    };
    shim_read_port(shim, IBWAY_PROMPT_NONE);
    ibway_addr_parse(&address.address.addr, "nodeA");
    shim_step(shim, &address);
    return shim;
}

void shim_free(struct shim *shim)
{
    ibway_resolver_free(shim->resolver);
    g_free(shim);
}

void shim_sa_reply(struct shim *shim, const struct ibway_action *request, uint16_t status,
                   const uint8_t *record, size_t size)
{
    uint8_t bytes[IBWAY_MAD_SIZE];
    struct ibway_sa_header header;

    ibway_sa_header_decode(&header, request->sa.bytes, IBWAY_MAD_SIZE);
    header.method = IBWAY_SA_GET | IBWAY_SA_RESPONSE;
    header.status = status;
    header.tid |= UINT64_C(0x1234) << 32; /* as the kernel does */
    ibway_sa_header_encode(&header, bytes);
    memcpy(bytes + IBWAY_SA_HEADER_SIZE, record, size);
    shim_step(shim, &(struct ibway_event){IBWAY_EVENT_SA_RESPONSE, request->port,
                                          .mad = {bytes, IBWAY_SA_HEADER_SIZE + size}});
}

static void grant(struct shim *shim, const struct ibway_action *request)
{
    uint8_t record[IBWAY_MEMBER_SIZE] = {0};
    struct ibway_sa_header header;
    struct ibway_member member;

    ibway_sa_header_decode(&header, request->sa.bytes, IBWAY_MAD_SIZE);
    if (header.attribute == IBWAY_SA_MEMBER) {
        ibway_member_decode(&member, request->sa.bytes + IBWAY_SA_HEADER_SIZE);
        member.mlid = 0xc001;
        member.packet_life = ibway_exactly(0);
        ibway_member_encode(&member, record);
    }
    shim_sa_reply(shim, request, 0, record, sizeof(record));
}

/* The joins go at once, and the question whether the SA has QoS within 400 ms. It has none. */
void shim_settle(struct shim *shim)
{
    for (size_t i = 0, waits = 0; waits < 2; waits++) {
        shim_wait(shim, waits * 400 * IBWAY_MS);
        for (; i < shim->action_count; i++)
            if (shim->actions[i].type == IBWAY_ACTION_SEND_SA)
                grant(shim, &shim->actions[i]);
    }
    shim_wait(shim, 30 * IBWAY_SECOND);
    shim_forget(shim);
}

void shim_lookup(struct shim *shim, const struct ibway_addr *target, uint64_t cookie)
{
    struct ibway_lookup lookup = {.cookie = cookie, .target = *target};

    shim_step(shim, &(struct ibway_event){IBWAY_EVENT_LOOKUP, .lookup = &lookup});
}

void shim_packet(struct shim *shim, const struct ibway_acm_message *message, uint64_t guid,
                 uint16_t lid, uint32_t qpn, uint64_t age_ns)
{
    uint8_t bytes[IBWAY_MAD_SIZE];
    struct ibway_packet packet = {bytes, sizeof(bytes), ibway_gid_make(PREFIX, guid),
                                  qpn,   lid,           .age_ns = age_ns};

    ibway_acm_encode(message, bytes);
    shim_step(shim, &(struct ibway_event){IBWAY_EVENT_PACKET, PORT, shim->qp, .packet = packet});
}

void shim_forget(struct shim *shim)
{
    shim->action_count = 0;
}

size_t shim_count(const struct shim *shim, enum ibway_action_type type)
{
    size_t count = 0;

    for (size_t i = 0; i < shim->action_count; i++)
        count += shim->actions[i].type == type;
    return count;
}

const struct ibway_action *shim_last(const struct shim *shim, enum ibway_action_type type)
{
    for (size_t i = shim->action_count; i-- > 0;)
        if (shim->actions[i].type == type)
            return &shim->actions[i];
    return NULL;
}

uint64_t shim_counter(const struct shim *shim, enum ibway_counter counter)
{
    struct ibway_resolver_status status;

    ibway_resolver_status(shim->resolver, &status);
    return status.counters[counter];
}
