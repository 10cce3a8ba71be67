/* An rdma_cm_id, its event channel, and the commands that rdma_cm.c hands to the other files. */
#ifndef SIM_LIVE_KERNEL_CM_ID_H
#define SIM_LIVE_KERNEL_CM_ID_H

#include "sim/live/kernel/file.h"

#include <ibway/cm.h>
#include <netinet/in.h>
#include <rdma/rdma_user_cm.h>

#define UDP_QKEY 0x01234567

/* The values are librdmacm's, whose header cannot be included with the kernel's. */
enum cm_event_type {
    CM_ADDR_RESOLVED,
    CM_ADDR_ERROR,
    CM_ROUTE_RESOLVED,
    CM_ROUTE_ERROR,
    CM_CONNECT_REQUEST,
    CM_CONNECT_RESPONSE,
    CM_CONNECT_ERROR,
    CM_UNREACHABLE,
    CM_REJECTED,
    CM_ESTABLISHED,
    CM_DISCONNECTED,
    CM_DEVICE_REMOVAL,
    CM_MULTICAST_JOIN,
    CM_MULTICAST_ERROR,
    CM_ADDR_CHANGE,
    CM_TIMEWAIT_EXIT,
};

/* A struct sockaddr_ib. Its numbers are in network order. */
struct ib_socket_address {
    uint16_t family;
    uint16_t pkey;
    uint32_t flow;
    struct ibway_gid gid;
    uint64_t service_id;
    uint64_t service_mask;
    uint64_t scope;
};

union socket_address {
    sa_family_t family;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
    struct ib_socket_address ib;
};

enum cm_id_state {
    ID_IDLE,
    ID_BOUND,
    ID_LISTENING,
    ID_FINDING_ADDRESS,
    ID_HAS_ADDRESS,
    ID_FINDING_PATH,
    ID_HAS_PATH,
    ID_CONNECTING, /* or connected */
    ID_DISCONNECTING,
    ID_ENDED,
};

struct cm_channel {
    struct file file;
    GQueue events; /* of struct cm_event */
};

struct cm_id {
    uint32_t number;
    uint64_t user_handle; /* 0 for a request that has not been accepted, which gets no events */
    struct cm_channel *channel;
    uint32_t events_read;
    enum cm_id_state state;
    uint16_t port_space;
    uint8_t qp_type;
    bool holds_port; /* false for a request, which shares its listener's */

    union socket_address source, destination;
    struct fabric_port *port; /* NULL until it is bound to a device */
    struct ibway_path path;   /* before it is found: only the GIDs and the partition */
    bool has_path;
    ibway_handle connection;
    bool was_established;
    uint32_t qkey;
    GSList *groups; /* of struct cm_group */

    bool reuses_address, one_family, has_family_option, has_ack_timeout;
    uint8_t type_of_service, ack_timeout;

    struct fabric_timer timer; /* these three are for resolving */
    uint64_t give_up_ns;
    struct sa_request *query;
};

struct cm_event {
    struct rdma_ucm_event_resp response;
    struct cm_id *id;      /* for a request, the listener */
    uint32_t *events_read; /* a group's count, or NULL */
};

static inline struct live_host *cm_host(const struct cm_id *id)
{
    return id->channel->file.process->host;
}

static inline struct adapter *cm_adapter(const struct cm_id *id)
{
    return id->port ? id->port->driver : NULL;
}

/* NULL if the host has too many. */
struct cm_id *cm_id_new(struct cm_channel *channel, uint16_t port_space, uint8_t qp_type);
/* NULL if there is none. */
struct cm_id *cm_id_find(const struct live_host *host, uint32_t number);
/* Queues an event, whose parameters the caller may then fill in. */
struct cm_event *cm_raise(struct cm_id *id, enum cm_event_type type, int status);

/* The address vector that a path needs, from the id's port. */
struct ib_uverbs_ah_attr cm_address_of(const struct cm_id *id, const struct ibway_path *path);

struct cm_command {
    struct cm_channel *channel;
    struct cm_id *id; /* that the request names */
    const void *request;
    void *response; /* zeroed */
};

/* Returns 0 or an errno. */
typedef int cm_handler(const struct cm_command *command);

#endif
