/* A host's devices as its programs see them: their ports, their events, and what is held on them.
 */
#include "sim/live/live.h"

#include <infiniband/verbs.h>

G_STATIC_ASSERT(FABRIC_MAX_PKEYS <= LIVE_PKEYS);

static void tell_programs(const struct adapter *adapter, enum ibv_event_type type, unsigned port)
{
    struct live_message event = {
        .type = LIVE_EVENT, .error = type, .id = adapter->info.id, .value = port};

    for (GList *link = adapter->host->live->connections.head; link; link = link->next) {
        struct connection *connection = link->data;

        if (connection->host == adapter->host && adapter->info.id != 0)
            connection_send(connection, event, NULL);
    }
}

static void on_port_event(void *data, struct fabric_port *port, enum ibway_port_prompt prompt)
{
    static const enum ibv_event_type types[] = {
        [IBWAY_PROMPT_PORT_ACTIVE] = IBV_EVENT_PORT_ACTIVE,
        [IBWAY_PROMPT_PORT_ERROR] = IBV_EVENT_PORT_ERR,
        [IBWAY_PROMPT_LID_CHANGE] = IBV_EVENT_LID_CHANGE,
        [IBWAY_PROMPT_GID_CHANGE] = IBV_EVENT_GID_CHANGE,
        [IBWAY_PROMPT_PKEY_CHANGE] = IBV_EVENT_PKEY_CHANGE,
        [IBWAY_PROMPT_SM_CHANGE] = IBV_EVENT_SM_CHANGE,
        [IBWAY_PROMPT_REREGISTER] = IBV_EVENT_CLIENT_REREGISTER,
    };

    (void)data;
    if (prompt != IBWAY_PROMPT_NONE)
        tell_programs(port->driver, types[prompt], port->number);
}

void adapters_build(struct live_host *host)
{
    static const struct fabric_watch_calls calls = {.port_event = on_port_event};
    struct adapter *adapter = NULL;

    host->adapters = g_ptr_array_new_with_free_func(g_free);
    for (uint32_t i = 0; i < host->model->port_count; i++) {
        struct fabric_port *port = &host->model->ports[i];

        if (!adapter || strcmp(port->device, port[-1].device) != 0) {
            adapter = g_new(struct adapter, 1);
            *adapter = (struct adapter){.host = host,
                                        .info = {.node_guid = port->device_guid,
                                                 .id = ++host->live->last_id,
                                                 .port_count = port->device_port_count}};
            g_strlcpy(adapter->info.name, port->device, sizeof(adapter->info.name));
            g_ptr_array_add(host->adapters, adapter);
        }
        port->driver = adapter;
    }
    fabric_watch(host->live->fabric, host->model, &calls, host);
}

struct adapter *adapter_find(const struct live_host *host, uint32_t id)
{
    for (unsigned i = 0; id != 0 && i < host->adapters->len; i++) {
        struct adapter *adapter = host->adapters->pdata[i];

        if (adapter->info.id == id)
            return adapter;
    }
    return NULL;
}

struct fabric_port *adapter_port(const struct adapter *adapter, unsigned number)
{
    const struct fabric_host *model = adapter->host->model;

    for (uint32_t i = 0; i < model->port_count; i++)
        if (model->ports[i].driver == adapter && model->ports[i].number == number)
            return &model->ports[i];
    return NULL;
}

void adapter_plug(struct adapter *adapter, bool present)
{
    struct live *live = adapter->host->live;

    if (present == (adapter->info.id != 0))
        return;
    if (!present) {
        tell_programs(adapter, IBV_EVENT_DEVICE_FATAL, 0);
        datagrams_drop(live, NULL, adapter);
        mads_drop(live, NULL, adapter);
    }
    adapter->info.id = present ? ++live->last_id : 0;
    for (unsigned number = 1; number <= adapter->info.port_count; number++)
        if (adapter_port(adapter, number))
            fabric_set_port_active(live->fabric, adapter_port(adapter, number), present);
}

void on_list_devices(struct connection *from, const struct live_message *message,
                     const void *payload)
{
    g_autoptr(GByteArray) list = g_byte_array_new();

    (void)message;
    (void)payload;
    for (unsigned i = 0; i < from->host->adapters->len; i++) {
        const struct adapter *adapter = from->host->adapters->pdata[i];

        if (adapter->info.id != 0)
            g_byte_array_append(list, (const uint8_t *)&adapter->info, sizeof(adapter->info));
    }
    connection_send(from, (struct live_message){.type = LIVE_REPLY, .size = list->len}, list->data);
}

static void describe_port(const struct fabric *fabric, const struct fabric_port *model,
                          struct live_port *port)
{
    struct ibway_port_info info;

    fabric_read_port(fabric, model, &info);
    port->gid = model->gid;
    port->lane_mbps = model->speed->lane_mbps;
    port->lanes = model->lanes;
    port->lid = info.lid;
    port->sm_lid = info.sm_lid;
    port->active = info.active;
    port->ethernet = info.ethernet;
    port->lmc = info.lmc;
    port->sm_sl = info.sm_sl;
    port->subnet_timeout = info.subnet_timeout;
    port->mtu_code = info.mtu_code;
    for (size_t i = 0; i < info.pkey_count; i++)
        port->pkeys[i] = info.pkeys[i];
}

void on_query_port(struct connection *from, const struct live_message *message, const void *payload)
{
    const struct adapter *adapter = adapter_find(from->host, message->id);
    struct live_port port;

    (void)payload;
    if (!adapter || message->value < 1 || message->value > adapter->info.port_count) {
        connection_reply(from, adapter ? EINVAL : EIO, 0);
        return;
    }

    const struct fabric_port *model = adapter_port(adapter, message->value);

    memset(&port, 0, sizeof(port));
    if (model) {
        describe_port(from->live->fabric, model, &port);
    } else {
        port.gid = ibway_gid_make(FABRIC_GID_PREFIX, adapter->info.node_guid + message->value);
        port.pkeys[0] = IBWAY_PKEY_FULL | IBWAY_PKEY_DEFAULT;
        port.mtu_code = IBV_MTU_4096;
        port.lanes = 4;
    }
    connection_send(from, (struct live_message){.type = LIVE_REPLY, .size = sizeof(port)}, &port);
}

static int acquire(struct connection *owner, uint32_t device, uint32_t resource)
{
    struct live_host *host = owner->host;

    if (resource >= LIVE_RESOURCES)
        return EINVAL;
    if (!adapter_find(host, device))
        return EIO;
    if (resource == LIVE_AH && !fabric_make_handle(host->model))
        return ENOMEM;
    owner->held[resource]++;
    host->held[resource]++;
    host->handles_made += resource == LIVE_AH;
    host->peak_handles = MAX(host->peak_handles, host->held[LIVE_AH]);
    return 0;
}

void on_acquire(struct connection *from, const struct live_message *message, const void *payload)
{
    (void)payload;
    connection_reply(from, acquire(from, message->id, message->value), 0);
}

void on_release(struct connection *from, const struct live_message *message, const void *payload)
{
    (void)payload;
    if (message->value < LIVE_RESOURCES && from->held[message->value] > 0) {
        from->held[message->value]--;
        from->host->held[message->value]--;
    }
}
