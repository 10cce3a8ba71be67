/* The library's calls, and the driver that performs the connector's actions. */
#include "engine/wire/client.h"
#include "hw/connect/addresses.h"
#include "hw/connect/lookups.h"
#include "hw/connect/queue_pair.h"
#include "hw/connect/transport.h"

#include <errno.h>
#include <sys/random.h>

/* The longest that a run of calls goes without reading the messages that have arrived. */
#define TURN_INTERVAL_NS (10 * IBWAY_MS)

struct attachment {
    struct ibv_qp *qp;
    uint32_t qpn;
    ibway_handle endpoint;
    GList link;
};

struct ibway_agent {
    struct rdma_shared shared;
    struct agent_port port;
    struct transport *transport;
    struct lookups lookups;
    struct ibway_connector *connector;
    struct loop_timer timer;
    uint64_t next_turn_ns;
    GQueue attachments;      /* oldest first */
    GHashTable *by_endpoint; /* both to struct attachment */
    GHashTable *by_qpn;
    char address[IBWAY_ADDR_TEXT_SIZE + 16];
};

/* Verbs calls can be slow, so the time is read for each input. */
static uint64_t now(const struct ibway_agent *agent)
{
    return loop_refresh_now(agent->shared.loop);
}

static void step(struct ibway_agent *agent, struct ibway_connector_input input)
{
    ibway_connector_step(agent->connector, now(agent), &input);
}

static struct attachment *attachment_of(const struct ibway_agent *agent, ibway_handle endpoint)
{
    return g_hash_table_lookup(agent->by_endpoint, &endpoint);
}

static void perform(struct ibway_agent *agent, const struct ibway_connector_action *action)
{
    if (action->type == IBWAY_CONNECTOR_SEND) {
        transport_send(agent->transport, &action->send);
    } else if (action->type == IBWAY_CONNECTOR_RESOLVE) {
        lookups_resolve(&agent->lookups, action);
    } else {
        int error =
            queue_pair_modify(&agent->port, attachment_of(agent, action->endpoint)->qp, action);

        if (action->type != IBWAY_CONNECTOR_STOP_QP)
            step(agent, (struct ibway_connector_input){.type = IBWAY_CONNECTOR_QP_MODIFIED,
                                                       .token = action->token,
                                                       .ok = !error});
    }
}

static void perform_all(struct ibway_agent *agent)
{
    struct ibway_connector_action action;

    while (ibway_connector_take(agent->connector, &action))
        perform(agent, &action);
}

static void take_turn(struct ibway_agent *agent)
{
    loop_turn(agent->shared.loop, false);
    perform_all(agent);
    agent->next_turn_ns = now(agent) + TURN_INTERVAL_NS;
}

/*
 * Every call ends here, and leaves the descriptor readable if events wait. A consumer that makes
 * or accepts thousands of connections in a row must not leave answers and requests unread
 * meanwhile, or both sides use their retries up.
 */
static enum ibway_cm_error finish(struct ibway_agent *agent, enum ibway_cm_error error)
{
    perform_all(agent);
    if (loop_now(agent->shared.loop) >= agent->next_turn_ns)
        take_turn(agent);
    loop_timer_set(agent->shared.loop, &agent->timer,
                   ibway_connector_inspect(agent->connector).events
                       ? 0
                       : ibway_connector_deadline(agent->connector));
    loop_arm(agent->shared.loop);
    return error;
}

static void on_message(void *owner, const struct ibway_packet *packet, uint16_t pkey_index)
{
    struct ibway_agent *agent = owner;
    struct ibway_cm_input input = {.type = IBWAY_CM_INPUT_PACKET,
                                   .port = agent_port_info(&agent->port)->number,
                                   .pkey_index = pkey_index,
                                   .packet = *packet};

    step(agent, (struct ibway_connector_input){.cm = input});
    perform_all(agent);
}

static void on_path(void *agent, const struct ibway_connector_input *input)
{
    step(agent, *input);
}

static void on_timer(struct loop_timer *timer)
{
    step(IBWAY_OWNER(timer, struct ibway_agent, timer), (struct ibway_connector_input){0});
}

static void read_port(struct ibway_agent *agent)
{
    const struct ibway_port_info *info = agent_port_info(&agent->port);
    uint32_t qpn = transport_qpn(agent->transport);
    char gid[IBWAY_ADDR_TEXT_SIZE];

    agent_port_read(&agent->port);
    transport_follow_partitions(agent->transport);
    if (info->active)
        g_snprintf(agent->address, sizeof(agent->address),
                   qpn == IBWAY_GSI_QPN ? GID_PREFIX "%s" : GID_PREFIX "%s@%u",
                   ibway_gid_format(info->gids, gid), qpn);
    step(agent, (struct ibway_connector_input){.cm = {IBWAY_CM_INPUT_PORT, info}});
}

static void on_adapter_event(void *owner, const struct rdma_event *event)
{
    struct ibway_agent *agent = owner;
    const struct attachment *attachment =
        g_hash_table_lookup(agent->by_qpn, GUINT_TO_POINTER(event->qpn));

    if (attachment)
        step(agent, (struct ibway_connector_input){.type = event->broken ? IBWAY_CONNECTOR_QP_FAILED
                                                           : event->type == IBV_EVENT_PATH_MIG
                                                               ? IBWAY_CONNECTOR_QP_MIGRATED
                                                               : IBWAY_CONNECTOR_QP_DATA,
                                                   .endpoint = attachment->endpoint});
    else if (event->port == agent_port_info(&agent->port)->number ||
             event->type == IBV_EVENT_DEVICE_FATAL)
        read_port(agent);
}

static bool start(struct ibway_agent *agent, const struct ibway_agent_config *config,
                  GError **error)
{
    const struct ibv_device_attr *limits;
    struct ibway_cm_options options;
    uint64_t seed;

    agent->shared.loop = loop_new();
    if (!agent->shared.loop || getrandom(&seed, sizeof(seed), 0) < 0) {
        g_set_error(error, RDMA_ERROR, errno, "cannot start: %s", g_strerror(errno));
        return false;
    }
    if (!agent_port_open(&agent->port, config, &agent->shared, on_adapter_event, agent, error))
        return false;

    limits = &agent->port.rdma.device->limits;
    ibway_cm_options_init(&options);
    if (config->cm)
        options = *config->cm;
    options.ack_delay = limits->local_ca_ack_delay;
    agent->connector = ibway_connector_new(&options, be64toh(limits->node_guid), seed);
    agent->transport = transport_open(&agent->port, config->transport, on_message, agent, error);
    if (agent->transport)
        read_port(agent);
    return agent->transport;
}

struct ibway_agent *ibway_agent_open(const struct ibway_agent_config *config,
                                     char error[IBWAY_AGENT_ERROR_SIZE])
{
    const char *socket =
        config->daemon_socket ? config->daemon_socket : "/run/" IBWAY_CLIENT_SOCKET;
    struct ibway_agent *agent = g_new(struct ibway_agent, 1);
    g_autoptr(GError) failure = NULL;

    *agent = (struct ibway_agent){
        .lookups = {&agent->port, g_strdup(socket), on_path, agent},
        .timer.fire = on_timer,
        .by_endpoint = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free),
        .by_qpn = g_hash_table_new(NULL, NULL),
    };
    if (start(agent, config, &failure))
        return agent;
    ibway_agent_close(agent);
    if (error)
        g_strlcpy(error, failure->message, IBWAY_AGENT_ERROR_SIZE);
    errno = failure->code;
    return NULL;
}

void ibway_agent_close(struct ibway_agent *agent)
{
    if (!agent)
        return;
    agent->next_turn_ns = IBWAY_NEVER; /* the queue pairs may be gone */
    while (agent->attachments.head)
        ibway_agent_detach(agent,
                           IBWAY_OWNER(agent->attachments.head, struct attachment, link)->endpoint);
    lookups_disconnect(&agent->lookups);
    g_clear_pointer(&agent->transport, transport_close);
    ibway_connector_free(agent->connector);
    agent_port_close(&agent->port);
    loop_free(agent->shared.loop);
    g_hash_table_unref(agent->by_endpoint);
    g_hash_table_unref(agent->by_qpn);
    g_free(agent->lookups.socket_path);
    g_free(agent);
}

bool ibway_agent_ends(const struct ibway_agent *agent, const char *address, struct ibway_gid *local,
                      struct ibway_gid *peer)
{
    struct ibway_addr target;
    uint32_t qpn;

    if (!parse_address(address, &target, &qpn))
        return false;
    if (!gid_of_address(&target, peer))
        *peer = (struct ibway_gid){0};
    if (agent_port_info(&agent->port)->ethernet || !ibway_addr_is_ip(&target))
        *local = agent_port_source(&agent->port, peer);
    else
        *local = routed_source(peer);
    return true;
}

struct ibv_context *ibway_agent_verbs(const struct ibway_agent *agent)
{
    return agent->port.rdma.device->context;
}

const char *ibway_agent_address(const struct ibway_agent *agent)
{
    return agent->address;
}

int ibway_agent_fd(const struct ibway_agent *agent)
{
    return loop_fd(agent->shared.loop);
}

const struct ibway_cm_status *ibway_agent_inspect(const struct ibway_agent *agent)
{
    return ibway_cm_inspect(ibway_connector_inspect(agent->connector).cm);
}

bool ibway_agent_event(struct ibway_agent *agent, struct ibway_connection_event *event)
{
    bool found = false;

    if (!ibway_connector_inspect(agent->connector).events || now(agent) >= agent->next_turn_ns)
        take_turn(agent);
    while (!found && ibway_connector_event(agent->connector, event))
        found = event->handle != 0;
    finish(agent, IBWAY_CM_OK);
    return found;
}

enum ibway_cm_error ibway_agent_listen(struct ibway_agent *agent,
                                       const struct ibway_service *service,
                                       ibway_handle *service_point)
{
    return ibway_service_point_new(agent->connector, service, service_point);
}

enum ibway_cm_error ibway_agent_unlisten(struct ibway_agent *agent, ibway_handle service_point)
{
    return ibway_service_point_free(agent->connector, service_point);
}

enum ibway_cm_error ibway_agent_attach(struct ibway_agent *agent, struct ibv_qp *qp,
                                       const struct ibway_cm_qp *offer, uint64_t context,
                                       ibway_handle *endpoint)
{
    struct ibway_cm_qp local = {
        .responder_resources = 1, .initiator_depth = 1, .retry_count = 7, .rnr_retry_count = 7};
    const struct ibv_device_attr *limits = &agent->port.rdma.device->limits;
    enum ibway_cm_error error;

    if (!qp || qp->context != agent->port.rdma.device->context ||
        (qp->qp_type != IBV_QPT_RC && qp->qp_type != IBV_QPT_UD))
        return IBWAY_CM_INVALID;
    if (g_hash_table_contains(agent->by_qpn, GUINT_TO_POINTER(qp->qp_num)))
        return IBWAY_CM_QP_BUSY;
    if (offer)
        local = *offer;
    local.qpn = qp->qp_num;
    local.srq = qp->srq != NULL;
    local.responder_resources = MIN(local.responder_resources, limits->max_qp_rd_atom);
    local.initiator_depth = MIN(local.initiator_depth, limits->max_qp_init_rd_atom);
    error = ibway_endpoint_new(agent->connector, &local, context, endpoint);
    if (error)
        return error;

    struct attachment *attachment = g_new(struct attachment, 1);
    int cause = queue_pair_init(&agent->port, qp);

    *attachment = (struct attachment){qp, qp->qp_num, *endpoint};
    g_queue_push_tail_link(&agent->attachments, &attachment->link);
    g_hash_table_insert(agent->by_endpoint, &attachment->endpoint, attachment);
    g_hash_table_insert(agent->by_qpn, GUINT_TO_POINTER(qp->qp_num), attachment);
    if (!cause)
        return IBWAY_CM_OK;
    ibway_agent_detach(agent, *endpoint);
    errno = cause;
    return IBWAY_CM_QP_REFUSED;
}

/* The queue pair may already be destroyed, so it is not looked at. */
enum ibway_cm_error ibway_agent_detach(struct ibway_agent *agent, ibway_handle endpoint)
{
    struct attachment *attachment = attachment_of(agent, endpoint);

    if (!attachment)
        return IBWAY_CM_STALE_HANDLE;
    g_queue_unlink(&agent->attachments, &attachment->link);
    g_hash_table_remove(agent->by_qpn, GUINT_TO_POINTER(attachment->qpn));
    g_hash_table_remove(agent->by_endpoint, &endpoint);
    return finish(agent, ibway_endpoint_free(agent->connector, now(agent), endpoint));
}

static bool is_datagram(const struct ibway_agent *agent, ibway_handle endpoint)
{
    const struct attachment *attachment = attachment_of(agent, endpoint);

    return attachment && attachment->qp->qp_type == IBV_QPT_UD;
}

enum ibway_cm_error ibway_agent_connect(struct ibway_agent *agent, ibway_handle endpoint,
                                        const char *address, const struct ibway_connect *connect)
{
    struct ibway_connect whole = *connect;

    if ((address && !parse_address(address, &whole.target, &whole.peer_cm_qpn)) ||
        (is_datagram(agent, endpoint) && connect->mode != IBWAY_CONNECT_LOCATE))
        return IBWAY_CM_INVALID;
    /* QP 1 and the agents' own queue pairs have different Q_Keys, and cannot hear each other. */
    if ((whole.peer_cm_qpn > IBWAY_GSI_QPN) != (transport_qpn(agent->transport) > IBWAY_GSI_QPN))
        return IBWAY_CM_WRONG_TRANSPORT;
    whole.port = agent_port_info(&agent->port)->number;
    return finish(agent, ibway_endpoint_connect(agent->connector, now(agent), endpoint, &whole));
}

enum ibway_cm_error ibway_agent_accept(struct ibway_agent *agent, ibway_handle request,
                                       ibway_handle endpoint, struct ibway_data data)
{
    if (is_datagram(agent, endpoint))
        return IBWAY_CM_INVALID;
    return finish(agent,
                  ibway_request_accept(agent->connector, now(agent), request, endpoint, data));
}

enum ibway_cm_error ibway_agent_reject(struct ibway_agent *agent, ibway_handle request,
                                       struct ibway_data data)
{
    return finish(agent, ibway_request_reject(agent->connector, now(agent), request, data));
}

enum ibway_cm_error ibway_agent_hand_off(struct ibway_agent *agent, ibway_handle request,
                                         uint64_t service_id)
{
    return finish(agent, ibway_request_hand_off(agent->connector, now(agent), request, service_id));
}

enum ibway_cm_error ibway_agent_first_data(struct ibway_agent *agent, ibway_handle endpoint)
{
    if (!attachment_of(agent, endpoint))
        return IBWAY_CM_STALE_HANDLE;
    step(agent,
         (struct ibway_connector_input){.type = IBWAY_CONNECTOR_QP_DATA, .endpoint = endpoint});
    return finish(agent, IBWAY_CM_OK);
}

enum ibway_cm_error ibway_agent_load_path(struct ibway_agent *agent, ibway_handle endpoint,
                                          const struct ibway_path *path)
{
    return finish(agent, ibway_endpoint_load_path(agent->connector, now(agent), endpoint, path));
}

enum ibway_cm_error ibway_agent_disconnect(struct ibway_agent *agent, ibway_handle endpoint,
                                           enum ibway_disconnect_mode mode)
{
    return finish(agent, ibway_endpoint_disconnect(agent->connector, now(agent), endpoint, mode));
}

enum ibway_cm_error ibway_agent_reuse(struct ibway_agent *agent, ibway_handle endpoint)
{
    const struct attachment *attachment = attachment_of(agent, endpoint);
    enum ibway_cm_error error;

    if (!attachment)
        return IBWAY_CM_STALE_HANDLE;
    error = finish(agent,
                   ibway_endpoint_reuse(agent->connector, now(agent), endpoint, attachment->qpn));
    if (error)
        return error;
    errno = queue_pair_init(&agent->port, attachment->qp);
    return errno ? IBWAY_CM_QP_REFUSED : IBWAY_CM_OK;
}
