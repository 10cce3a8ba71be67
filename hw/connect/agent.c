/* The library's calls, and the driver that performs the connector's actions. */
#include "engine/wire/client.h"
#include "hw/connect/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/random.h>

#define LONGEST_DEAFNESS_NS (10 * IBWAY_MS)

bool agent_fail(struct ibway_agent *agent, int error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    if (agent->error)
        vsnprintf(agent->error, IBWAY_AGENT_ERROR_SIZE, format, arguments);
    va_end(arguments);
    errno = error ? error : EIO;
    return false;
}

bool agent_watch(struct ibway_agent *agent, struct loop_watch *watch, int fd)
{
    if (fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK) ||
        !loop_watch_add(agent->loop, watch, fd, EPOLLIN))
        return agent_fail(agent, errno, "cannot watch a descriptor: %s", g_strerror(errno));
    return true;
}

/* Verbs calls can be slow, so the time is read for each input. */
static uint64_t now(const struct ibway_agent *agent)
{
    return loop_refresh_now(agent->loop);
}

void agent_step(struct ibway_agent *agent, struct ibway_connector_input input)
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
        agent->transport->send(agent->transport, &action->send);
    } else if (action->type == IBWAY_CONNECTOR_RESOLVE) {
        agent_resolve(agent, action);
    } else {
        int error = agent_modify_qp(agent, attachment_of(agent, action->endpoint)->qp, action);

        if (action->type != IBWAY_CONNECTOR_STOP_QP)
            agent_step(agent, (struct ibway_connector_input){.type = IBWAY_CONNECTOR_QP_MODIFIED,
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
    loop_turn(agent->loop, false);
    perform_all(agent);
    agent->next_turn_ns = now(agent) + LONGEST_DEAFNESS_NS;
}

/*
 * Every call ends here, and leaves the descriptor readable if events wait. A consumer that makes
 * or accepts thousands of connections in a row must not leave answers and requests unread
 * meanwhile, or both sides use their retries up.
 */
static enum ibway_cm_error finish(struct ibway_agent *agent, enum ibway_cm_error error)
{
    perform_all(agent);
    if (loop_now(agent->loop) >= agent->next_turn_ns)
        take_turn(agent);
    loop_timer_set(agent->loop, &agent->timer,
                   ibway_connector_inspect(agent->connector).events
                       ? 0
                       : ibway_connector_deadline(agent->connector));
    loop_arm(agent->loop);
    return error;
}

void agent_receive(struct ibway_agent *agent, uint16_t pkey_index, struct ibway_packet packet)
{
    struct ibway_cm_input input = {.type = IBWAY_CM_INPUT_PACKET,
                                   .port = agent->port.number,
                                   .pkey_index = pkey_index,
                                   .packet = packet};

    agent_step(agent, (struct ibway_connector_input){.cm = input});
    perform_all(agent);
}

static void on_timer(struct loop_timer *timer)
{
    agent_step(IBWAY_OWNER(timer, struct ibway_agent, timer), (struct ibway_connector_input){0});
}

static void on_qp_event(struct ibway_agent *agent, const struct ibv_qp *qp,
                        enum ibway_connector_input_type type)
{
    const struct attachment *attachment =
        g_hash_table_lookup(agent->by_qpn, GUINT_TO_POINTER(qp->qp_num));

    if (attachment)
        agent_step(agent,
                   (struct ibway_connector_input){.type = type, .endpoint = attachment->endpoint});
}

static void on_async_event(struct ibway_agent *agent, const struct ibv_async_event *event)
{
    switch (event->event_type) {
    case IBV_EVENT_COMM_EST:
        on_qp_event(agent, event->element.qp, IBWAY_CONNECTOR_QP_DATA);
        break;
    case IBV_EVENT_PATH_MIG:
        on_qp_event(agent, event->element.qp, IBWAY_CONNECTOR_QP_MIGRATED);
        break;
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
        on_qp_event(agent, event->element.qp, IBWAY_CONNECTOR_QP_FAILED);
        break;
    case IBV_EVENT_PORT_ACTIVE:
    case IBV_EVENT_PORT_ERR:
    case IBV_EVENT_LID_CHANGE:
    case IBV_EVENT_GID_CHANGE:
    case IBV_EVENT_PKEY_CHANGE:
    case IBV_EVENT_CLIENT_REREGISTER:
    case IBV_EVENT_DEVICE_FATAL:
        agent_read_port(agent);
        break;
    default:
        break;
    }
}

static void on_async_events(struct loop_watch *watch, uint32_t events)
{
    struct ibway_agent *agent = IBWAY_OWNER(watch, struct ibway_agent, async_events);
    struct ibv_async_event event;

    while (!ibv_get_async_event(agent->verbs, &event)) {
        on_async_event(agent, &event);
        ibv_ack_async_event(&event);
    }
    if ((errno != EAGAIN && errno != EINTR) || events & (EPOLLHUP | EPOLLERR)) {
        loop_watch_remove(agent->loop, watch);
        agent_read_port(agent);
    }
}

static bool start(struct ibway_agent *agent, const struct ibway_agent_config *config)
{
    struct ibway_cm_options options;
    uint64_t seed;

    agent->loop = loop_new();
    if (!agent->loop || getrandom(&seed, sizeof(seed), 0) < 0)
        return agent_fail(agent, errno, "cannot start: %s", g_strerror(errno));
    if (!agent_open_port(agent, config) ||
        !agent_watch(agent, &agent->async_events, agent->verbs->async_fd))
        return false;

    ibway_cm_options_init(&options);
    if (config->cm)
        options = *config->cm;
    options.ack_delay = agent->limits.local_ca_ack_delay;
    agent->connector = ibway_connector_new(&options, be64toh(agent->limits.node_guid), seed);
    if (!(config->transport == IBWAY_TRANSPORT_QP1 ? agent_open_gsi : agent_open_datagrams)(agent))
        return false;
    /* Again, for the connector, and as it may have changed before its events were watched. */
    agent_read_port(agent);
    return true;
}

struct ibway_agent *ibway_agent_open(const struct ibway_agent_config *config,
                                     char error[IBWAY_AGENT_ERROR_SIZE])
{
    struct ibway_agent *agent = g_new0(struct ibway_agent, 1);

    agent->error = error;
    agent->timer.fire = on_timer;
    agent->async_events.ready = on_async_events;
    agent->by_endpoint = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
    agent->by_qpn = g_hash_table_new(NULL, NULL);
    agent->gids = g_array_new(false, false, sizeof(struct ibway_gid));
    agent->gid_indexes = g_byte_array_new();
    agent->pkeys = g_array_new(false, false, sizeof(uint16_t));
    agent->lookups.socket_path =
        g_strdup(config->daemon_socket ? config->daemon_socket : "/run/" IBWAY_CLIENT_SOCKET);
    if (!start(agent, config)) {
        int cause = errno;

        ibway_agent_close(agent);
        errno = cause;
        return NULL;
    }
    agent->error = NULL;
    return agent;
}

void ibway_agent_close(struct ibway_agent *agent)
{
    if (!agent)
        return;

    GList *attachments = g_hash_table_get_values(agent->by_endpoint);

    agent->next_turn_ns = IBWAY_NEVER; /* the queue pairs may be gone */
    for (const GList *link = attachments; link; link = link->next)
        ibway_agent_detach(agent, ((const struct attachment *)link->data)->endpoint);
    g_list_free(attachments);
    agent_close_lookups(agent);
    if (agent->transport)
        agent->transport->close(agent->transport);
    ibway_connector_free(agent->connector);
    if (agent->loop)
        loop_free(agent->loop);
    if (agent->verbs)
        ibv_close_device(agent->verbs);
    g_hash_table_unref(agent->by_endpoint);
    g_hash_table_unref(agent->by_qpn);
    g_array_unref(agent->gids);
    g_byte_array_unref(agent->gid_indexes);
    g_array_unref(agent->pkeys);
    g_free(agent->lookups.socket_path);
    g_free(agent);
}

struct ibv_context *ibway_agent_verbs(const struct ibway_agent *agent)
{
    return agent->verbs;
}

const char *ibway_agent_address(const struct ibway_agent *agent)
{
    return agent->address;
}

int ibway_agent_fd(const struct ibway_agent *agent)
{
    return loop_fd(agent->loop);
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
    enum ibway_cm_error error;

    if (!qp || qp->context != agent->verbs ||
        (qp->qp_type != IBV_QPT_RC && qp->qp_type != IBV_QPT_UD))
        return IBWAY_CM_INVALID;
    if (g_hash_table_contains(agent->by_qpn, GUINT_TO_POINTER(qp->qp_num)))
        return IBWAY_CM_QP_BUSY;
    if (offer)
        local = *offer;
    local.qpn = qp->qp_num;
    local.srq = qp->srq != NULL;
    local.responder_resources = MIN(local.responder_resources, agent->limits.max_qp_rd_atom);
    local.initiator_depth = MIN(local.initiator_depth, agent->limits.max_qp_init_rd_atom);
    error = ibway_endpoint_new(agent->connector, &local, context, endpoint);
    if (error)
        return error;

    struct attachment *attachment = g_new(struct attachment, 1);
    int cause = agent_init_qp(agent, qp);

    *attachment = (struct attachment){qp, qp->qp_num, *endpoint};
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
    const struct attachment *attachment = attachment_of(agent, endpoint);

    if (!attachment)
        return IBWAY_CM_STALE_HANDLE;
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

    if ((address && !agent_parse_address(address, &whole.target, &whole.peer_cm_qpn)) ||
        (is_datagram(agent, endpoint) && connect->mode != IBWAY_CONNECT_LOCATE))
        return IBWAY_CM_INVALID;
    /* QP 1 and the agents' own queue pairs have different Q_Keys, and cannot hear each other. */
    if ((whole.peer_cm_qpn > IBWAY_GSI_QPN) != (agent->transport->qpn > IBWAY_GSI_QPN))
        return IBWAY_CM_WRONG_TRANSPORT;
    whole.port = agent->port.number;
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
    agent_step(agent, (struct ibway_connector_input){.type = IBWAY_CONNECTOR_QP_DATA,
                                                     .endpoint = endpoint});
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
    errno = agent_init_qp(agent, attachment->qp);
    return errno ? IBWAY_CM_QP_REFUSED : IBWAY_CM_OK;
}
