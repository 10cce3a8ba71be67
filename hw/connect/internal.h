/* What the parts of the connection library share. */
#ifndef IBWAY_HW_CONNECT_INTERNAL_H
#define IBWAY_HW_CONNECT_INTERNAL_H

#include "hw/loop/loop.h"

#include <glib.h>
#include <ibway/agent.h>
#include <infiniband/verbs.h>

#define AGENT_HOP_LIMIT 64

/* The way that CM messages travel. Each kind starts its own structure with this. */
struct transport {
    struct ibway_agent *agent;
    uint32_t qpn;
    void (*send)(struct transport *transport, const struct ibway_cm_send *send);
    void (*close)(struct transport *transport);
};

/* The connection to ibwayd, made when it is first needed. */
struct lookups {
    char *socket_path;
    struct loop_watch watch;
    GByteArray *unsent;
    GByteArray *received;
    GHashTable *pending; /* tokens */
};

struct attachment {
    struct ibv_qp *qp;
    uint32_t qpn;
    ibway_handle endpoint;
};

struct ibway_agent {
    struct loop *loop;
    struct ibway_connector *connector;
    struct ibv_context *verbs;
    struct ibv_device_attr limits;
    struct transport *transport;
    struct lookups lookups;
    struct loop_watch async_events;
    struct loop_timer timer;
    GHashTable *by_endpoint; /* both to struct attachment */
    GHashTable *by_qpn;

    struct ibway_port_info port;
    GArray *gids;
    GByteArray *gid_indexes; /* where each of `gids` is in the adapter's table */
    GArray *pkeys;
    struct ibway_gid only_gid; /* zero for any */
    uint16_t pkey_index;
    uint64_t port_read_ns;
    uint64_t next_turn_ns; /* when a call must look for messages, whatever it came for */

    char address[IBWAY_ADDR_TEXT_SIZE + 16];
    char *error; /* the caller's buffer, while opening */
};

/* agent.c: passes an input. Its actions are performed before the call or the turn ends. */
void agent_step(struct ibway_agent *agent, struct ibway_connector_input input);
void agent_receive(struct ibway_agent *agent, uint16_t pkey_index, struct ibway_packet packet);
bool agent_watch(struct ibway_agent *agent, struct loop_watch *watch, int fd);
/* Sets errno and the message, and returns false. */
bool agent_fail(struct ibway_agent *agent, int error, const char *format, ...) IBWAY_PRINTF(3, 4);

/* port.c */
bool agent_open_port(struct ibway_agent *agent, const struct ibway_agent_config *config);
void agent_read_port(struct ibway_agent *agent);
size_t agent_nearest_gid(const struct ibway_agent *agent, const struct ibway_gid *peer);
struct ibv_ah_attr agent_ah_attributes(const struct ibway_agent *agent,
                                       const struct ibway_cm_route *route);

/* queue_pair.c: each gives 0 or an errno. */
int agent_init_qp(const struct ibway_agent *agent, struct ibv_qp *qp);
int agent_modify_qp(const struct ibway_agent *agent, struct ibv_qp *qp,
                    const struct ibway_connector_action *action);

/* lookups.c */
bool agent_parse_address(const char *address, struct ibway_addr *target, uint32_t *qpn);
bool agent_gid_of_address(const struct ibway_addr *address, struct ibway_gid *gid);
void agent_resolve(struct ibway_agent *agent, const struct ibway_connector_action *action);
void agent_close_lookups(struct ibway_agent *agent);

/* datagrams.c and gsi.c: both set agent->transport, even if they then fail. */
bool agent_open_datagrams(struct ibway_agent *agent);
bool agent_open_gsi(struct ibway_agent *agent);

#endif
