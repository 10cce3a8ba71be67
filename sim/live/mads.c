/* The kernel's part of libibumad: agents, transaction ids, retries, timeouts and whole tables. */
#include "engine/base/bytes.h"
#include "sim/live/live.h"

#include <infiniband/umad.h>

#define COMMON_HEADER_SIZE 24
#define RMPP_HEADER_END 36
#define TID_AT 8

struct agent {
    uint32_t tid_prefix; /* 0 if it is not registered */
    bool reassembles;
};

struct mad_file {
    uint32_t id;
    struct connection *owner;
    struct adapter *adapter;
    struct fabric_sa_client *client; /* NULL on a port with no cable */
    struct agent agents[UMAD_CA_MAX_AGENTS];
    GHashTable *requests; /* by their transaction id on the wire */
};

struct request {
    uint64_t tid;
    struct mad_file *file;
    struct fabric_timer timer;
    uint32_t retries_left;
    uint8_t bytes[IBWAY_MAD_SIZE]; /* as the program wrote them */
    struct ib_user_mad header;
};

static struct mad_file *file_of(const struct connection *owner, uint32_t id)
{
    struct mad_file *file = g_hash_table_lookup(owner->live->mad_files, GUINT_TO_POINTER(id));

    return file && file->owner == owner ? file : NULL;
}

static struct agent *agent_of(struct mad_file *file, uint32_t id)
{
    return file && id < UMAD_CA_MAX_AGENTS && file->agents[id].tid_prefix ? &file->agents[id]
                                                                          : NULL;
}

static void request_free(void *data)
{
    struct request *request = data;

    fabric_timer_set(request->file->owner->live->fabric, &request->timer, IBWAY_NEVER);
    g_free(request);
}

static void finish(struct request *request, struct ib_user_mad *header, const uint8_t *bytes,
                   size_t size)
{
    struct mad_file *file = request->file;
    g_autoptr(GByteArray) mad = g_byte_array_new();

    header->length = (uint32_t)(sizeof(*header) + size);
    g_byte_array_append(mad, (const uint8_t *)header, sizeof(*header));
    g_byte_array_append(mad, bytes, (unsigned)size);
    connection_send(file->owner,
                    (struct live_message){.type = LIVE_MAD, .id = file->id, .size = mad->len},
                    mad->data);
    g_hash_table_remove(file->requests, &request->tid);
}

/* A response that nothing waits for is dropped: it is late, a repeat, or had no timeout. */
static void on_response(void *data, const uint8_t *bytes, size_t size)
{
    struct mad_file *file = data;
    uint64_t tid = size >= COMMON_HEADER_SIZE ? ibway_get64(bytes + TID_AT) : 0;
    struct request *request = g_hash_table_lookup(file->requests, &tid);

    if (!request)
        return;

    const struct ib_mad_addr *asked = &request->header.addr;
    struct ib_user_mad header = {
        .agent_id = request->header.agent_id,
        .addr = {.qpn = htobe32(1),
                 .lid = asked->lid,
                 .sl = asked->sl,
                 .pkey_index = asked->pkey_index},
    };

    finish(request, &header, bytes,
           file->agents[header.agent_id].reassembles ? size : MIN(size, IBWAY_MAD_SIZE));
}

static void transmit(struct request *request)
{
    const struct ib_mad_addr *to = &request->header.addr;
    struct fabric *fabric = request->file->owner->live->fabric;
    uint8_t wire[IBWAY_MAD_SIZE];

    memcpy(wire, request->bytes, sizeof(wire));
    ibway_put64(wire + TID_AT, request->tid);
    if (request->file->client && be32toh(to->qpn) == 1 && (be32toh(to->qkey) & LIVE_QKEY_USE_OWN))
        fabric_sa_send(request->file->client, be16toh(to->lid), to->pkey_index, wire, sizeof(wire));
    if (request->header.timeout_ms > 0)
        fabric_timer_set(fabric, &request->timer,
                         fabric_now(fabric) + request->header.timeout_ms * IBWAY_MS);
}

static void on_timeout(struct fabric_timer *timer)
{
    struct request *request = IBWAY_OWNER(timer, struct request, timer);

    if (request->retries_left-- > 0) {
        transmit(request);
        return;
    }
    request->header.status = ETIMEDOUT;
    finish(request, &request->header, request->bytes, COMMON_HEADER_SIZE);
}

static int send_mad(struct mad_file *file, const struct ib_user_mad *mad, size_t size)
{
    const struct agent *agent = size >= sizeof(*mad) ? agent_of(file, mad->agent_id) : NULL;

    if (!agent || size < sizeof(*mad) + RMPP_HEADER_END || mad->addr.gid_index != 0)
        return EINVAL;

    uint64_t tid = (uint64_t)agent->tid_prefix << 32 | ibway_get32(mad->data + TID_AT + 4);

    if (g_hash_table_contains(file->requests, &tid))
        return EINVAL;

    struct request *request = g_new0(struct request, 1);

    request->tid = tid;
    request->file = file;
    request->timer.fire = on_timeout;
    request->retries_left = mad->retries;
    request->header = *mad;
    memcpy(request->bytes, mad->data, size - sizeof(*mad));
    transmit(request);
    if (mad->timeout_ms > 0)
        g_hash_table_insert(file->requests, &request->tid, request);
    else
        g_free(request);
    return 0;
}

void on_send_mad(struct connection *from, const struct live_message *message, const void *payload)
{
    struct mad_file *file = file_of(from, message->id);

    connection_reply(from, file ? send_mad(file, payload, message->size) : EIO, 0);
}

void on_open_mad(struct connection *from, const struct live_message *message, const void *payload)
{
    struct live *live = from->live;
    struct adapter *adapter = adapter_find(from->host, message->id);

    (void)payload;
    if (!adapter || message->value < 1 || message->value > adapter->info.port_count) {
        connection_reply(from, ENODEV, 0);
        return;
    }

    struct mad_file *file = g_new0(struct mad_file, 1);
    struct fabric_port *port = adapter_port(adapter, message->value);

    file->id = ++live->last_id;
    file->owner = from;
    file->adapter = adapter;
    file->client = port ? fabric_sa_open(live->fabric, port, on_response, file) : NULL;
    file->requests = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, request_free);
    g_hash_table_insert(live->mad_files, GUINT_TO_POINTER(file->id), file);
    from->host->mad_files++;
    connection_reply(from, 0, file->id);
}

static void file_free(struct mad_file *file)
{
    g_hash_table_unref(file->requests);
    g_clear_pointer(&file->client, fabric_sa_close);
    file->owner->host->mad_files--;
    g_free(file);
}

void on_close_mad(struct connection *from, const struct live_message *message, const void *payload)
{
    struct mad_file *file = file_of(from, message->id);

    (void)payload;
    if (file) {
        g_hash_table_remove(from->live->mad_files, GUINT_TO_POINTER(file->id));
        file_free(file);
    }
    connection_reply(from, 0, 0);
}

void on_register_mad(struct connection *from, const struct live_message *message,
                     const void *payload)
{
    struct mad_file *file = file_of(from, message->id);
    uint32_t id = 0;

    (void)payload;
    while (agent_of(file, id))
        id++;

    int error = !file ? EIO : message->value > 1 ? EINVAL : id == UMAD_CA_MAX_AGENTS ? ENOMEM : 0;

    if (!error)
        file->agents[id] = (struct agent){++from->live->last_id, message->value == 1};
    connection_reply(from, error, id);
}

static gboolean is_from_agent(void *tid, void *request, void *agent)
{
    (void)request;
    return *(uint64_t *)tid >> 32 == ((struct agent *)agent)->tid_prefix;
}

void on_unregister_mad(struct connection *from, const struct live_message *message,
                       const void *payload)
{
    struct mad_file *file = file_of(from, message->id);
    struct agent *agent = agent_of(file, message->value);

    (void)payload;
    if (agent) {
        g_hash_table_foreach_remove(file->requests, is_from_agent, agent);
        agent->tid_prefix = 0;
    }
    connection_reply(from, agent ? 0 : EINVAL, 0);
}

void mads_drop(struct live *live, const struct connection *owner, const struct adapter *adapter)
{
    GHashTableIter walk;
    struct mad_file *file;

    g_hash_table_iter_init(&walk, live->mad_files);
    while (g_hash_table_iter_next(&walk, NULL, (void **)&file))
        if (file->owner == owner || file->adapter == adapter) {
            g_hash_table_iter_remove(&walk);
            file_free(file);
        }
}
