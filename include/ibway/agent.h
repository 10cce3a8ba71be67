/*
 * libibway-connect: connects real RC queue pairs. An agent runs the endpoints of <ibway/endpoint.h>
 * on one port, behind one descriptor. See ibway-connect(3).
 *
 * One thread may use an agent at a time, and nothing happens between calls: poll the descriptor,
 * and call ibway_agent_event() until it returns false, for as long as there are connections.
 */
#ifndef IBWAY_AGENT_H
#define IBWAY_AGENT_H

#include <ibway/endpoint.h>

IBWAY_BEGIN_DECLS

#define IBWAY_AGENT_ERROR_SIZE 256

struct ibv_context;
struct ibv_qp;
struct ibway_agent;

enum ibway_transport {
    IBWAY_TRANSPORT_UD,  /* a queue pair of its own: no privilege, and other agents as peers */
    IBWAY_TRANSPORT_QP1, /* any CM as a peer, where the ib_cm module is not loaded */
};

/* All zero is the default. */
struct ibway_agent_config {
    const char *device; /* the first that has an active port */
    uint8_t port;       /* its first active one */
    const char *source; /* a GID or IP address of the port, to use no other */
    uint16_t pkey;      /* the partition at index 0 */
    enum ibway_transport transport;
    const char *daemon_socket;         /* /run/ibacm-unix.sock */
    const struct ibway_cm_options *cm; /* its ACK delay is always the adapter's */
};

/* NULL on failure, with errno set and the cause in `error`. */
struct ibway_agent *ibway_agent_open(const struct ibway_agent_config *config,
                                     char error[IBWAY_AGENT_ERROR_SIZE]);
/*
 * Detaches what is left, telling each peer once, and closes the verbs context: destroy what you
 * made on it first.
 */
void ibway_agent_close(struct ibway_agent *agent);

/* Make queue pairs on this context. The agent reads its asynchronous events. */
struct ibv_context *ibway_agent_verbs(const struct ibway_agent *agent);
/* What a peer passes to ibway_agent_connect(): "gid:GID", and "@QPN" unless it is QP 1. */
const char *ibway_agent_address(const struct ibway_agent *agent);
/*
 * The GIDs, or IP addresses in a GID's form, at both ends of a connection to this address. The
 * peer's is zero for a name. Ours is an IP address if the peer's is. False if the address is
 * malformed.
 */
bool ibway_agent_ends(const struct ibway_agent *agent, const char *address, struct ibway_gid *local,
                      struct ibway_gid *peer);
/* Readable whenever ibway_agent_event() has work. */
int ibway_agent_fd(const struct ibway_agent *agent);
/* Does the work that is due, and takes the oldest event. Those of a detached endpoint are left out.
 */
bool ibway_agent_event(struct ibway_agent *agent, struct ibway_connection_event *event);
const struct ibway_cm_status *ibway_agent_inspect(const struct ibway_agent *agent);

enum ibway_cm_error ibway_agent_listen(struct ibway_agent *agent,
                                       const struct ibway_service *service,
                                       ibway_handle *service_point);
enum ibway_cm_error ibway_agent_unlisten(struct ibway_agent *agent, ibway_handle service_point);

/*
 * Makes an endpoint of an RC queue pair in RESET, and moves that to INIT, so that receives can be
 * posted. `offer` may be NULL, for depths of 1 and 7 retries of each kind; its QPN and SRQ flag are
 * not read. A UD queue pair is left as it is, and serves only to locate.
 */
enum ibway_cm_error ibway_agent_attach(struct ibway_agent *agent, struct ibv_qp *qp,
                                       const struct ibway_cm_qp *offer, uint64_t context,
                                       ibway_handle *endpoint);
/* Frees the endpoint in any state, and tells the peer. Destroy the queue pair after this. */
enum ibway_cm_error ibway_agent_detach(struct ibway_agent *agent, ibway_handle endpoint);

/*
 * The address is HOST[@QPN], where HOST is gid:GID, a name or an IP address. It replaces the
 * target, port and peer's QPN in `connect`. With connect->path it may be NULL.
 */
enum ibway_cm_error ibway_agent_connect(struct ibway_agent *agent, ibway_handle endpoint,
                                        const char *address, const struct ibway_connect *connect);
enum ibway_cm_error ibway_agent_accept(struct ibway_agent *agent, ibway_handle request,
                                       ibway_handle endpoint, struct ibway_data data);
enum ibway_cm_error ibway_agent_reject(struct ibway_agent *agent, ibway_handle request,
                                       struct ibway_data data);
enum ibway_cm_error ibway_agent_hand_off(struct ibway_agent *agent, ibway_handle request,
                                         uint64_t service_id);
/* Call it on a receive completion before ESTABLISHED: the RTU is late or lost. */
enum ibway_cm_error ibway_agent_first_data(struct ibway_agent *agent, ibway_handle endpoint);
enum ibway_cm_error ibway_agent_load_path(struct ibway_agent *agent, ibway_handle endpoint,
                                          const struct ibway_path *path);
enum ibway_cm_error ibway_agent_disconnect(struct ibway_agent *agent, ibway_handle endpoint,
                                           enum ibway_disconnect_mode mode);
/* After IBWAY_CONNECTION_REUSABLE: resets the queue pair, and moves it to INIT again. */
enum ibway_cm_error ibway_agent_reuse(struct ibway_agent *agent, ibway_handle endpoint);

IBWAY_END_DECLS

#endif
