/* The fabric's subnet administrator: how to reach it, what it answers, and what that costs. */
#ifndef IBWAY_SIM_SA_H
#define IBWAY_SIM_SA_H

#include "engine/wire/sa.h"
#include "sim/fabric/datagram.h"
#include "sim/policy/policy.h"

IBWAY_BEGIN_DECLS

#define FABRIC_SA_GUID UINT64_C(0x0200000000000002) /* the well-known one */

/* Gets each response, reassembled, with its request's whole transaction id. There is no timeout. */
typedef void fabric_sa_receive(void *data, const uint8_t *bytes, size_t size);

struct fabric_sa_client *fabric_sa_open(struct fabric *fabric, struct fabric_port *port,
                                        fabric_sa_receive *receive, void *data);
/* Responses still on their way are dropped. */
void fabric_sa_close(struct fabric_sa_client *client);
/*
 * Lost unless the DLID is the SM's, and the entry at `pkey_index` is of the default partition. A
 * DGID that is not zero adds a GRH, and must be the subnet's prefix and FABRIC_SA_GUID.
 */
void fabric_sa_send_to(struct fabric_sa_client *client, const struct ibway_route *to,
                       uint16_t pkey_index, const uint8_t *bytes, size_t size);
/* The same as the kernel sends it: with a GRH if the port requires one. */
void fabric_sa_send(struct fabric_sa_client *client, uint16_t dlid, uint16_t pkey_index,
                    const uint8_t *bytes, size_t size);

/* A request takes query_ns, and record_ns for each record; a table also segment_ns a segment. */
struct sa_costs {
    uint64_t query_ns;
    uint64_t record_ns;
    uint64_t segment_ns;
    uint64_t queue_ns; /* a request that has waited longer is dropped */
    bool drops_tables; /* table, link and switch queries get no response, and cost nothing */
};

/* Over all subnets. */
struct sa_stats {
    uint64_t requests;     /* received, even while it is silent; of any kind */
    uint64_t path_queries; /* received; resends and tables included */
    uint64_t tables;       /* received */
    uint64_t joins;        /* received */
    uint64_t answered;     /* of any kind */
    uint64_t records;      /* path records sent */
    uint64_t dropped;      /* for having waited too long */
    uint64_t busy_ns;
    uint64_t queued; /* waiting now */
    bool down;       /* in any subnet */
};

struct sa_costs *fabric_sa_costs(struct fabric *fabric);
const struct sa_stats *fabric_sa_stats(const struct fabric *fabric);
/* How long the oldest request in any queue has waited. */
uint64_t fabric_sa_backlog_ns(const struct fabric *fabric);

/*
 * Answers at once, as OpenSM does, with no queue, cost or fault; only a join or a leave changes
 * anything. Replaces the contents of `response`, which is left empty if the request gets none.
 * Returns the number of records in it.
 */
size_t sa_answer(struct fabric *fabric, const struct fabric_port *requester, const uint8_t *request,
                 size_t size, GByteArray *response);

/* What chooses among the paths between two ports. 0 leaves a field out. */
struct path_question {
    uint16_t pkey;
    uint16_t qos_class;
    uint64_t service_id;
};

/* The path between the base LIDs, even if a port is down. False if no partition joins them. */
bool fabric_true_path(struct fabric *fabric, const struct fabric_port *from,
                      const struct fabric_port *to, const struct path_question *question,
                      struct ibway_path *path);
/* One way alone, for any query that the QoS policy gives this level. NULL is no policy. */
bool fabric_path_at_level(struct fabric *fabric, const struct fabric_port *from,
                          const struct fabric_port *to, uint16_t pkey,
                          const struct qos_level *level, struct ibway_path *path);
/* The rate code of the slowest link on the best of the shortest routes. */
uint8_t fabric_route_rate(struct fabric *fabric, const struct fabric_port *from,
                          const struct fabric_port *to);
/* A group's parameters, or NULL if the SA has no such group now. */
const struct ibway_member *fabric_group(const struct fabric_subnet *subnet,
                                        const struct ibway_gid *mgid);

/* An SA elsewhere. */

/* Gets each request that reaches the SA's port, in place of the model's queue and answers. */
typedef void fabric_sa_relay(void *data, uint64_t ticket, const struct fabric_packet *request);

void fabric_sa_redirect(struct fabric *fabric, fabric_sa_relay *relay, void *data);
/*
 * Ends a ticket, sending its response unless `size` is 0. The fabric learns its groups from the
 * responses to joins and leaves.
 */
void fabric_sa_reply(struct fabric *fabric, uint64_t ticket, const uint8_t *bytes, size_t size);

IBWAY_END_DECLS

#endif
