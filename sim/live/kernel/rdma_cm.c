/* Event channels, the life of ids, and the table of commands. */
#include "sim/live/kernel/rdma_cm.h"

#include "sim/live/kernel/cm_addresses.h"
#include "sim/live/kernel/cm_connections.h"
#include "sim/live/kernel/cm_groups.h"
#include "sim/live/kernel/cm_queries.h"

#include <sys/sysmacros.h>

#define MAX_COMMAND 512
#define MAX_RESPONSE 512
#define MISC_MAJOR 10
#define RDMA_CM_MINOR 121
#define MAX_PATHS 8

static GList *ids_of(const struct cm_channel *channel)
{
    GList *ids = NULL;
    struct cm_id *id;
    GHashTableIter walk;

    g_hash_table_iter_init(&walk, channel->file.process->host->cm_ids);
    while (g_hash_table_iter_next(&walk, NULL, (void **)&id))
        if (id->channel == channel)
            ids = g_list_prepend(ids, id);
    return ids;
}

/* Takes the id's unread events out of its channel. */
static GQueue take_events(struct cm_id *id)
{
    GQueue taken = G_QUEUE_INIT, *events = &id->channel->events;

    for (GList *link = events->head, *next; link; link = next) {
        next = link->next;
        if (((struct cm_event *)link->data)->id == id) {
            g_queue_unlink(events, link);
            g_queue_push_tail_link(&taken, link);
        }
    }
    file_ring(&id->channel->file, events->length > 0);
    return taken;
}

/* The id that a request has made, or NULL for any other event. */
static struct cm_id *request_in(const struct cm_event *event)
{
    return event->response.event == CM_CONNECT_REQUEST
               ? cm_id_find(cm_host(event->id), event->response.id)
               : NULL;
}

static void stop(struct cm_id *id)
{
    cm_stop_resolving(id);
    cm_drop_connection(id);
    id->state = ID_ENDED;
}

static void forget(struct cm_id *id)
{
    stop(id);
    cm_leave_all(id);
    g_hash_table_remove(cm_host(id)->cm_ids, GUINT_TO_POINTER(id->number));
    g_free(id);
}

static int create_id(const struct cm_command *command)
{
    const struct rdma_ucm_create_id *request = command->request;
    uint8_t qp_type = request->ps == RDMA_PS_TCP  ? IBV_QPT_RC
                      : request->ps == RDMA_PS_IB ? request->qp_type
                                                  : IBV_QPT_UD;

    if (request->ps == RDMA_PS_IPOIB)
        return process_refuse(command->channel->file.process, "the IPoIB port space");
    if (request->ps != RDMA_PS_TCP && request->ps != RDMA_PS_UDP && request->ps != RDMA_PS_IB)
        return EINVAL;
    if (qp_type < IBV_QPT_RC || qp_type > IBV_QPT_UD)
        return process_refuse(command->channel->file.process, "XRC");

    struct cm_id *id = cm_id_new(command->channel, request->ps, qp_type);

    if (!id)
        return ENOMEM;
    id->user_handle = request->uid;
    ((struct rdma_ucm_create_id_resp *)command->response)->id = id->number;
    return 0;
}

/* A listener takes with it the requests that the program has not seen. */
static int destroy_id(const struct cm_command *command)
{
    GQueue unread = take_events(command->id);

    for (struct cm_event *event; (event = g_queue_pop_head(&unread)); g_free(event)) {
        struct cm_id *request = request_in(event);

        if (request && !request->user_handle && request->channel == command->channel)
            forget(request);
    }
    ((struct rdma_ucm_destroy_id_resp *)command->response)->events_reported =
        command->id->events_read;
    forget(command->id);
    return 0;
}

static int get_event(const struct cm_command *command)
{
    struct cm_event *event = g_queue_pop_head(&command->channel->events);

    file_ring(&command->channel->file, command->channel->events.length > 0);
    if (!event)
        return EAGAIN;
    *(struct rdma_ucm_event_resp *)command->response = event->response;
    event->id->events_read++;
    if (event->events_read)
        ++*event->events_read;
    g_free(event);
    return 0;
}

static int migrate_id(const struct cm_command *command)
{
    GQueue unread = take_events(command->id);

    command->id->channel = command->channel;
    for (struct cm_event *event; (event = g_queue_pop_head(&unread));) {
        struct cm_id *request = request_in(event);

        if (request && !request->user_handle)
            request->channel = command->channel;
        g_queue_push_tail(&command->channel->events, event);
        file_ring(&command->channel->file, true);
    }
    ((struct rdma_ucm_migrate_resp *)command->response)->events_reported = command->id->events_read;
    return 0;
}

static int set_path(struct cm_id *id, const struct ib_path_rec_data *paths, size_t size)
{
    struct ibway_path path;

    for (size_t i = 0; size % sizeof(*paths) == 0 && i < size / sizeof(*paths); i++)
        if (paths[i].flags == (IB_PATH_GMP | IB_PATH_PRIMARY | IB_PATH_BIDIRECTIONAL)) {
            ibway_path_decode(&path, (const uint8_t *)paths[i].path_rec);
            return cm_set_path(id, &path);
        }
    return EINVAL;
}

static int set_option(const struct cm_command *command)
{
    const struct rdma_ucm_set_option *request = command->request;
    struct cm_id *id = command->id;
    union {
        struct ib_path_rec_data paths[MAX_PATHS];
        int flag;
        uint8_t byte;
    } value = {0};
    bool is_flag =
        request->optname == RDMA_OPTION_ID_REUSEADDR || request->optname == RDMA_OPTION_ID_AFONLY;

    if (request->optlen > sizeof(value))
        return EINVAL;
    if (!process_read(command->channel->file.process, request->optval, &value, request->optlen))
        return EFAULT;
    if (request->level == RDMA_OPTION_IB && request->optname == RDMA_OPTION_IB_PATH)
        return set_path(id, value.paths, request->optlen);
    if (request->level != RDMA_OPTION_ID || request->optname > RDMA_OPTION_ID_ACK_TIMEOUT)
        return ENOSYS;
    if (request->optlen != (is_flag ? sizeof(value.flag) : sizeof(value.byte)) ||
        (is_flag && id->state > ID_BOUND))
        return EINVAL;

    if (request->optname == RDMA_OPTION_ID_TOS) {
        id->type_of_service = value.byte;
    } else if (request->optname == RDMA_OPTION_ID_REUSEADDR) {
        id->reuses_address = value.flag;
    } else if (request->optname == RDMA_OPTION_ID_AFONLY) {
        id->one_family = value.flag;
        id->has_family_option = true;
    } else {
        id->ack_timeout = value.byte;
        id->has_ack_timeout = true;
    }
    return 0;
}

#define NONE (-1)
#define AT(request, field) offsetof(struct rdma_ucm_##request, field)

/* The places in each request of its id, and of the address for its response. */
static const struct {
    cm_handler *handle;
    int id_at, response_at;
} commands[] = {
    [RDMA_USER_CM_CMD_CREATE_ID] = {create_id, NONE, AT(create_id, response)},
    [RDMA_USER_CM_CMD_DESTROY_ID] = {destroy_id, AT(destroy_id, id), AT(destroy_id, response)},
    [RDMA_USER_CM_CMD_GET_EVENT] = {get_event, NONE, AT(get_event, response)},
    [RDMA_USER_CM_CMD_MIGRATE_ID] = {migrate_id, AT(migrate_id, id), AT(migrate_id, response)},
    [RDMA_USER_CM_CMD_SET_OPTION] = {set_option, AT(set_option, id), NONE},
    [RDMA_USER_CM_CMD_BIND] = {cm_bind, AT(bind, id), NONE},
    [RDMA_USER_CM_CMD_RESOLVE_ADDR] = {cm_resolve_address, AT(resolve_addr, id), NONE},
    [RDMA_USER_CM_CMD_RESOLVE_ROUTE] = {cm_resolve_route, AT(resolve_route, id), NONE},
    [RDMA_USER_CM_CMD_QUERY] = {cm_query, AT(query, id), AT(query, response)},
    [RDMA_USER_CM_CMD_INIT_QP_ATTR] = {cm_qp_attributes, AT(init_qp_attr, id),
                                       AT(init_qp_attr, response)},
    [RDMA_USER_CM_CMD_LISTEN] = {cm_listen, AT(listen, id), NONE},
    [RDMA_USER_CM_CMD_CONNECT] = {cm_connect, AT(connect, id), NONE},
    [RDMA_USER_CM_CMD_ACCEPT] = {cm_accept, AT(accept, id), NONE},
    [RDMA_USER_CM_CMD_REJECT] = {cm_reject, AT(reject, id), NONE},
    [RDMA_USER_CM_CMD_DISCONNECT] = {cm_disconnect, AT(disconnect, id), NONE},
    [RDMA_USER_CM_CMD_NOTIFY] = {cm_notify, AT(notify, id), NONE},
    [RDMA_USER_CM_CMD_JOIN_MCAST] = {cm_join, AT(join_mcast, id), AT(join_mcast, response)},
    [RDMA_USER_CM_CMD_LEAVE_MCAST] = {cm_leave, NONE, AT(destroy_id, response)},
};

static int write_command(struct file *file, struct live_buffer buffer)
{
    struct {
        struct rdma_ucm_cmd_hdr header;
        _Alignas(uint64_t) uint8_t request[MAX_COMMAND];
    } in = {.request = {0}};
    uint64_t out[MAX_RESPONSE / sizeof(uint64_t)] = {0}, response_address;
    struct cm_command command = {(struct cm_channel *)file, NULL, in.request, out};
    uint32_t number;

    if (buffer.size < sizeof(in.header) || buffer.size > sizeof(in))
        return EINVAL;
    if (!process_read(file->process, buffer.address, &in, buffer.size))
        return EFAULT;
    if (in.header.cmd >= G_N_ELEMENTS(commands) || !commands[in.header.cmd].handle)
        return process_refuse(file->process, "that rdma_cm command");

    int id_at = commands[in.header.cmd].id_at, response_at = commands[in.header.cmd].response_at;

    if (id_at != NONE) {
        memcpy(&number, in.request + id_at, sizeof(number));
        command.id = cm_id_find(file->process->host, number);
        if (!command.id || command.id->channel->file.process != file->process)
            return ENOENT;
    }

    int error = commands[in.header.cmd].handle(&command);

    file->process->result.value = buffer.size;
    if (error || response_at == NONE)
        return error;
    memcpy(&response_address, in.request + response_at, sizeof(response_address));
    return process_write(file->process, response_address, out, MIN(in.header.out, sizeof(out)))
               ? 0
               : EFAULT;
}

static void clear_channel(struct file *file)
{
    struct cm_channel *channel = (struct cm_channel *)file;

    g_queue_clear_full(&channel->events, g_free);
    g_list_free_full(ids_of(channel), (GDestroyNotify)forget);
}

static void on_device_removed(struct file *file, struct adapter *adapter)
{
    g_autoptr(GList) ids = ids_of((struct cm_channel *)file);

    for (const GList *link = ids; link; link = link->next) {
        struct cm_id *id = link->data;

        if (cm_adapter(id) != adapter)
            continue;
        stop(id);
        cm_raise(id, CM_DEVICE_REMOVAL, 0);
    }
}

static void on_port_event(struct file *file, enum ibv_event_type type,
                          const struct fabric_port *port)
{
    g_autoptr(GList) ids = ids_of((struct cm_channel *)file);

    for (const GList *link = ids; link; link = link->next)
        if (((struct cm_id *)link->data)->port == port &&
            (type == IBV_EVENT_PORT_ERR || type == IBV_EVENT_LID_CHANGE ||
             type == IBV_EVENT_CLIENT_REREGISTER))
            cm_lose_groups(link->data);
}

int rdma_cm_open(struct process *process)
{
    static const struct file_calls calls = {
        .kind = LIVE_FILE_RDMA_CM,
        .write = write_command,
        .clear = clear_channel,
        .device_removed = on_device_removed,
        .port_event = on_port_event,
    };

    if (!file_new_pipe(process, &calls, NULL, sizeof(struct cm_channel)))
        return errno;
    process->result.device = makedev(MISC_MAJOR, RDMA_CM_MINOR);
    return 0;
}
