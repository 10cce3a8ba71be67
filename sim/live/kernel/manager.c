/* Drives the engine with the model's clock and the MAD layer. */
#include "sim/live/kernel/manager.h"

#include "sim/live/kernel/mad.h"

#define METHOD_SEND 0x03
#define TOP_BIT (UINT64_C(1) << 63)

struct manager_port {
    struct connection_manager *manager;
    struct mad_agent *agent;
};

static struct fabric *fabric_of(const struct connection_manager *manager)
{
    return manager->adapter->host->live->fabric;
}

void manager_wake(struct connection_manager *manager)
{
    fabric_timer_set(fabric_of(manager), &manager->timer, fabric_now(fabric_of(manager)));
}

static void step(struct connection_manager *manager, const struct ibway_cm_input *input)
{
    ibway_cm_step(manager->engine, fabric_now(fabric_of(manager)), input);
    manager_wake(manager);
}

static void send_message(const struct connection_manager *manager, const struct ibway_cm_send *send)
{
    struct ib_user_mad_hdr header = mad_header_to(&send->route.to, send->route.pkey_index);

    header.gid_index = send->route.sgid_index;
    mad_send(manager->ports[send->route.port - 1].agent, &header, send->bytes);
}

static void on_timer(struct fabric_timer *timer)
{
    struct connection_manager *manager = IBWAY_OWNER(timer, struct connection_manager, timer);
    struct ibway_cm_action action;

    step(manager, &(struct ibway_cm_input){.type = IBWAY_CM_INPUT_TICK});
    while (ibway_cm_take(manager->engine, &action)) {
        if (!action.record) {
            send_message(manager, &action.send);
            continue;
        }
        manager->calls->event(manager->adapter, action.record);
        ibway_cm_record_free(action.record);
    }
    fabric_timer_set(fabric_of(manager), timer, ibway_cm_deadline(manager->engine));
}

static void on_mad(void *data, const struct ib_user_mad_hdr *header, const uint8_t *bytes,
                   size_t size)
{
    const struct manager_port *port = data;
    struct ibway_cm_input input = {
        .type = IBWAY_CM_INPUT_PACKET,
        .port = (uint8_t)(port - port->manager->ports + 1),
        .pkey_index = header->pkey_index,
        .packet = {.bytes = bytes,
                   .size = size,
                   .qpn = be32toh(header->qpn),
                   .slid = be16toh(header->lid),
                   .sl = header->sl,
                   .path_bits = header->path_bits},
    };

    memcpy(input.packet.sgid.raw, header->gid, sizeof(input.packet.sgid.raw));
    step(port->manager, &input);
}

static bool is_idle(void *data)
{
    const struct connection_manager *manager = ((struct manager_port *)data)->manager;

    return manager->calls->is_idle(manager->adapter);
}

void manager_read_ports(struct adapter *adapter)
{
    struct ibway_port_info info;

    for (unsigned number = 1; adapter->cm && number <= adapter->port_count; number++)
        if (adapter_port(adapter, number)) {
            fabric_read_port(fabric_of(adapter->cm), adapter_port(adapter, number), &info);
            step(adapter->cm, &(struct ibway_cm_input){.type = IBWAY_CM_INPUT_PORT, .info = &info});
        }
}

void manager_start(struct adapter *adapter, const struct manager_calls *calls)
{
    struct ibway_cm_options options;
    ibway_handle listener;

    if (adapter->cm)
        return;
    ibway_cm_options_init(&options);
    options.ack_delay = LOCAL_ACK_DELAY;

    struct connection_manager *manager = adapter->cm = g_new(struct connection_manager, 1);

    *manager = (struct connection_manager){ibway_cm_new(&options, adapter->guid, g_random_int()),
                                           adapter,
                                           calls,
                                           g_new(struct manager_port, adapter->port_count),
                                           {.fire = on_timer}};
    for (unsigned i = 0; i < adapter->port_count; i++) {
        struct mad_registration registration = {.receive = on_mad,
                                                .data = &manager->ports[i],
                                                .class = IBWAY_CM_CLASS,
                                                .methods = {1U << METHOD_SEND},
                                                .keeps_tid = true,
                                                .is_idle = is_idle};

        manager->ports[i] =
            (struct manager_port){manager, mad_register(adapter, i + 1, &registration)};
    }
    /* Who gets a request depends on its IP addresses too, so these two take every service ID. */
    for (int half = 0; half < 2; half++)
        ibway_cm_listen(
            manager->engine,
            &(struct ibway_cm_listen_params){half ? TOP_BIT : 0, TOP_BIT, options.max_connections},
            &listener);
    manager_read_ports(adapter);
}

void manager_stop(struct adapter *adapter)
{
    struct connection_manager *manager = g_steal_pointer(&adapter->cm);

    if (!manager)
        return;
    fabric_timer_set(fabric_of(manager), &manager->timer, IBWAY_NEVER);
    for (unsigned i = 0; i < adapter->port_count; i++)
        mad_unregister(manager->ports[i].agent);
    ibway_cm_free(manager->engine);
    g_free(manager->ports);
    g_free(manager);
}

bool manager_is_displaced(const struct connection_manager *manager, unsigned port)
{
    for (unsigned i = 0; i < manager->adapter->port_count; i++)
        if ((!port || port == i + 1) && !mad_is_displaced(manager->ports[i].agent))
            return false;
    return true;
}
