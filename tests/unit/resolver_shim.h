/* A one-port host around a resolver, whose far side a test plays by hand. */
#ifndef IBWAY_TESTS_RESOLVER_SHIM_H
#define IBWAY_TESTS_RESOLVER_SHIM_H

#include "engine/resolver/inspect.h"
#include "engine/wire/acm.h"
#include "engine/wire/sa.h"

IBWAY_BEGIN_DECLS

/* The host is "nodeA" of the recorded ibacm traffic. */
#define SHIM_GUID 0x100003
#define SHIM_LID 5
#define SHIM_QPN 0x2aaa
#define SHIM_MAX_ACTIONS 4096

struct shim {
    struct ibway_resolver *resolver;
    struct ibway_options options;
    struct ibway_port_info port;
    struct ibway_gid gid;
    uint16_t pkey;
    uint32_t qp;
    uint64_t now_ns;
    size_t action_count; /* since shim_forget() */
    struct ibway_action actions[SHIM_MAX_ACTIONS];
};

/* `options` is the text of an options file. The queue pair is open, and the join has been sent. */
struct shim *shim_new(const char *options, uint64_t seed, bool ethernet);
void shim_free(struct shim *shim);

/* Queue pairs open, and sends complete, by themselves. */
void shim_step(struct shim *shim, const struct ibway_event *event);
void shim_wait(struct shim *shim, uint64_t duration_ns);
void shim_read_port(struct shim *shim, enum ibway_port_prompt prompt);
/* Grants every join that is among the actions, waits out the announcements, and forgets all. */
void shim_settle(struct shim *shim);
void shim_lookup(struct shim *shim, const struct ibway_addr *target, uint64_t cookie);
void shim_packet(struct shim *shim, const struct ibway_acm_message *message, uint64_t guid,
                 uint16_t lid, uint32_t qpn, uint64_t age_ns);
/* Answers an IBWAY_ACTION_SEND_SA with a record. */
void shim_sa_reply(struct shim *shim, const struct ibway_action *request, uint16_t status,
                   const uint8_t *record, size_t size);

void shim_forget(struct shim *shim);
size_t shim_count(const struct shim *shim, enum ibway_action_type type);
/* The newest of that type, or NULL. */
const struct ibway_action *shim_last(const struct shim *shim, enum ibway_action_type type);
uint64_t shim_counter(const struct shim *shim, enum ibway_counter counter);

IBWAY_END_DECLS

#endif
