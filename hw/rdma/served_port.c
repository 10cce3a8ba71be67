/* The resolver's queue pairs on one port, and its channel to the SA. */
#include "hw/rdma/served_port.h"

#include "engine/wire/sa.h"
#include "hw/loop/log.h"
#include "hw/rdma/mad.h"
#include "hw/rdma/queue.h"

#include <errno.h>
#include <infiniband/umad_sa.h>

#define METHOD_AT 3

struct served_port {
    struct outlet *outlet;
    struct rdma_port rdma;
    uint32_t id;
    char name[IBWAY_DEVICE_NAME_SIZE + 16]; /* for the log */
    GPtrArray *queues;                      /* of struct served_queue, oldest first */
    struct rdma_mad *sa;
    char *sa_fault; /* the last errors logged, so that retries do not repeat them */
    int queue_error;
};

struct served_queue {
    struct served_port *port;
    uint32_t id;
    struct rdma_queue *rdma;
};

static void deliver(const struct served_port *port, const struct ibway_event *event)
{
    port->outlet->deliver(port->outlet->context, event);
}

/* An event, with room for what it would borrow. */
struct postponed {
    struct ibway_event event;
    uint8_t mad[IBWAY_MAD_SIZE];
};

static void deliver_postponed(struct loop_task *task)
{
    struct outlet *outlet = IBWAY_OWNER(task, struct outlet, flush);
    g_autoptr(GArray) events = g_steal_pointer(&outlet->postponed);

    for (unsigned i = 0; i < events->len; i++) {
        struct postponed *next = &g_array_index(events, struct postponed, i);

        if (next->event.type == IBWAY_EVENT_SA_FAILED)
            next->event.mad.bytes = next->mad;
        outlet->deliver(outlet->context, &next->event);
    }
}

static void postpone(const struct served_port *port, struct ibway_event event)
{
    struct outlet *outlet = port->outlet;
    struct postponed kept = {event};

    kept.event.port = port->id;
    if (event.type == IBWAY_EVENT_SA_FAILED)
        memcpy(kept.mad, event.mad.bytes, sizeof(kept.mad));
    if (!outlet->postponed)
        outlet->postponed = g_array_new(FALSE, FALSE, sizeof(kept));
    g_array_append_val(outlet->postponed, kept);
    outlet->flush.run = deliver_postponed;
    loop_defer(outlet->shared.loop, &outlet->flush);
}

void outlet_clear(struct outlet *outlet)
{
    loop_cancel(&outlet->flush);
    g_clear_pointer(&outlet->postponed, g_array_unref);
}

static void on_packet(void *owner, const struct ibway_packet *packet)
{
    const struct served_queue *queue = owner;

    queue->port->outlet->counters.packets_received++;
    deliver(queue->port, &(struct ibway_event){IBWAY_EVENT_PACKET, queue->port->id, queue->id,
                                               .packet = *packet});
}

static void on_sent(void *owner, uint64_t token, const char *what, const char *why)
{
    const struct served_queue *queue = owner;

    queue->port->outlet->counters.packets_sent += !what;
    queue->port->outlet->counters.failed_sends += what != NULL;
    if (what)
        log_info("%s: %s: %s", queue->port->name, what, why);
    postpone(queue->port,
             (struct ibway_event){IBWAY_EVENT_SENT, .qp = queue->id, .sent = {token, !what}});
}

static void report_failed_queue(struct served_port *port, uint32_t id)
{
    port->outlet->counters.failed_queue_pairs++;
    postpone(port, (struct ibway_event){IBWAY_EVENT_QP_FAILED, .qp = id});
}

static void on_queue_failed(void *owner, const char *what, const char *why)
{
    const struct served_queue *queue = owner;

    log_warning("%s: replacing a queue pair: %s: %s", queue->port->name, what, why);
    report_failed_queue(queue->port, queue->id);
}

static void open_queue(struct served_port *port, const struct ibway_action *action)
{
    static const struct rdma_queue_calls calls = {on_packet, on_sent, on_queue_failed};
    struct served_queue *queue = g_new(struct served_queue, 1);
    const struct rdma_queue_config config = {.qkey = IBWAY_QKEY,
                                             .pkey_index = action->open.pkey_index,
                                             .send_slots = action->open.send_slots,
                                             .receive_slots = action->open.receive_slots,
                                             .calls = &calls,
                                             .owner = queue};
    g_autoptr(GError) error = NULL;

    *queue = (struct served_queue){port, action->qp, rdma_queue_open(&port->rdma, &config, &error)};
    if (!queue->rdma) {
        if (error->code != port->queue_error)
            log_error("%s: %s", port->name, error->message);
        port->queue_error = error->code;
        report_failed_queue(port, action->qp);
        g_free(queue);
        return;
    }
    port->queue_error = 0;
    port->outlet->counters.queue_pairs++;
    g_ptr_array_add(port->queues, queue);
    log_info("%s: opened queue pair 0x%x on partition 0x%04x", port->name,
             rdma_queue_qpn(queue->rdma), action->open.pkey);
    postpone(port, (struct ibway_event){IBWAY_EVENT_QP_OPENED, .qp = queue->id,
                                        .qpn = rdma_queue_qpn(queue->rdma)});
}

static void close_queue(void *data)
{
    struct served_queue *queue = data;

    queue->port->outlet->counters.queue_pairs--;
    rdma_queue_close(queue->rdma);
    g_free(queue);
}

static void perform_on_queue(struct served_queue *queue, const struct ibway_action *action)
{
    if (action->type == IBWAY_ACTION_SEND) {
        struct ibv_ah_attr address = rdma_port_address(&queue->port->rdma, &action->send.to, 0);

        rdma_queue_send(queue->rdma, &address, action->send.to.qpn, action->send.bytes,
                        action->send.token);
    } else if (action->type == IBWAY_ACTION_ATTACH) {
        rdma_queue_attach(queue->rdma, &action->group.mgid, action->group.mlid);
    } else {
        g_ptr_array_remove(queue->port->queues, queue);
    }
}

static void on_sa_response(void *owner, const struct ibway_packet *packet,
                           uint16_t pkey_index G_GNUC_UNUSED)
{
    struct served_port *port = owner;

    g_clear_pointer(&port->sa_fault, g_free);
    if (packet->size > METHOD_AT && packet->bytes[METHOD_AT] & IBWAY_SA_RESPONSE)
        deliver(port, &(struct ibway_event){IBWAY_EVENT_SA_RESPONSE, port->id,
                                            .mad = {packet->bytes, packet->size}});
}

static void fail_query(struct served_port *port, const uint8_t bytes[IBWAY_MAD_SIZE],
                       const char *what, int error, const char *advice)
{
    g_autofree char *fault = g_strdup_printf("cannot %s: %s%s", what, g_strerror(error), advice);

    if (g_strcmp0(fault, port->sa_fault) != 0)
        log_error("%s: %s", port->name, fault);
    g_free(port->sa_fault);
    port->sa_fault = g_steal_pointer(&fault);
    postpone(port, (struct ibway_event){IBWAY_EVENT_SA_FAILED, .mad = {bytes, IBWAY_MAD_SIZE}});
}

/* A shortage passes, so that send counts as lost, and the resolver sends it again. */
static void on_sa_refused(void *owner, const uint8_t bytes[IBWAY_MAD_SIZE], int error)
{
    struct served_port *port = owner;

    port->outlet->counters.failed_sa_sends++;
    if (error == EAGAIN || error == ENOMEM || error == EINTR)
        log_info("%s: a query to the SA is lost: %s", port->name, g_strerror(error));
    else
        fail_query(port, bytes, "send to the SA", error, "");
}

/* The resolver has its own timers. */
static void on_sa_returned(void *owner, int error)
{
    const struct served_port *port = owner;

    log_debug("%s: a query to the SA came back: %s", port->name, g_strerror(error));
}

static void on_sa_broken(void *owner, int error)
{
    struct served_port *port = owner;

    log_warning("%s: cannot receive from the SA: %s", port->name, g_strerror(error));
    g_clear_pointer(&port->sa, rdma_mad_close);
}

/* The channel is opened on first use, and so tried with every query: ib_umad may be loaded late. */
static void send_to_sa(struct served_port *port, const struct ibway_action *action)
{
    const struct rdma_mad_config config = {
        UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, .rmpp = true,
        .calls = {on_sa_response, on_sa_refused, on_sa_returned, on_sa_broken}, .owner = port};
    struct ibv_ah_attr address = rdma_port_address(&port->rdma, &action->sa.to, 0);

    if (!port->sa)
        port->sa = rdma_mad_open(&port->rdma, &config);
    if (port->sa) {
        rdma_mad_send(port->sa, &address, action->sa.pkey_index, action->sa.bytes,
                      action->sa.timeout_ns);
        return;
    }
    port->outlet->counters.failed_sa_sends++;
    fail_query(port, action->sa.bytes, "open a channel to the SA", errno,
               *rdma_advice(errno) ? rdma_advice(errno) : "; is the ib_umad module loaded?");
}

const char *served_port_sa_fault(const struct served_port *port)
{
    return port->sa_fault;
}

static struct served_queue *find_queue(const struct served_port *port, uint32_t id)
{
    for (unsigned i = 0; i < port->queues->len; i++) {
        struct served_queue *queue = port->queues->pdata[i];

        if (queue->id == id)
            return queue;
    }
    return NULL;
}

void served_port_perform(struct served_port *port, const struct ibway_action *action)
{
    struct served_queue *queue;

    if (action->type == IBWAY_ACTION_OPEN_QP)
        open_queue(port, action);
    else if (action->type == IBWAY_ACTION_SEND_SA)
        send_to_sa(port, action);
    else if ((queue = find_queue(port, action->qp)))
        perform_on_queue(queue, action);
}

void served_port_update(struct served_port *port, struct rdma_reading *reading,
                        enum ibway_port_prompt prompt)
{
    g_snprintf(port->name, sizeof(port->name), "%s port %u", reading->info.device,
               reading->info.number);
    rdma_port_update(&port->rdma, reading, prompt != IBWAY_PROMPT_NONE);
    deliver(port, &(struct ibway_event){IBWAY_EVENT_PORT, port->id,
                                        .reading = {&port->rdma.now.info, prompt}});
}

const struct ibway_port_info *served_port_info(const struct served_port *port)
{
    return &port->rdma.now.info;
}

struct served_port *served_port_new(struct outlet *outlet, struct rdma_device *device, uint32_t id)
{
    struct served_port *port = g_new(struct served_port, 1);

    *port = (struct served_port){.outlet = outlet,
                                 .rdma.device = device,
                                 .id = id,
                                 .queues = g_ptr_array_new_with_free_func(close_queue)};
    outlet->counters.ports++;
    return port;
}

void served_port_free(struct served_port *port)
{
    port->outlet->counters.ports--;
    deliver(port, &(struct ibway_event){IBWAY_EVENT_PORT_REMOVED, port->id});
    g_ptr_array_unref(port->queues);
    g_clear_pointer(&port->sa, rdma_mad_close);
    rdma_reading_clear(&port->rdma.now);
    g_free(port->sa_fault);
    g_free(port);
}
