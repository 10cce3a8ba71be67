/* `show`: the SA's counters, the fate of packets, and what hosts have and hold, as JSON. */
#include "sim/live/status.h"

#include "sim/live/kernel/kernel.h"

#include <jansson.h>

static void set_count(json_t *object, const char *key, uint64_t count)
{
    json_object_set_new(object, key, json_integer((json_int_t)count));
}

static json_t *describe_sa(const struct fabric *fabric)
{
    const struct sa_stats *stats = fabric_sa_stats(fabric);
    json_t *sa = json_pack("{sbsi}", "up", !stats->down, "lid", fabric_subnet(fabric, 0)->sm_lid);

    set_count(sa, "requests", stats->requests);
    set_count(sa, "path_queries", stats->path_queries);
    set_count(sa, "tables", stats->tables);
    set_count(sa, "joins", stats->joins);
    set_count(sa, "records", stats->records);
    set_count(sa, "dropped", stats->dropped);
    set_count(sa, "busy_ns", stats->busy_ns);
    return sa;
}

static json_t *describe_packets(const struct fabric_traffic *traffic, uint64_t direct)
{
    json_t *packets = json_object(), *drops = json_object();

    set_count(packets, "sent", traffic->fates[FABRIC_SENT] + direct);
    set_count(packets, "delivered", traffic->fates[FABRIC_DELIVERED] + direct);
    set_count(packets, "multicasts", traffic->multicasts);
    for (enum fabric_fate fate = FABRIC_DELIVERED + 1; fate < FABRIC_FATE_COUNT; fate++)
        if (traffic->fates[fate] > 0)
            set_count(drops, fabric_fate_text(fate), traffic->fates[fate]);
    json_object_set_new(packets, "dropped", drops);
    return packets;
}

static json_t *describe_ports(const struct fabric_host *host)
{
    json_t *ports = json_array();

    for (uint32_t i = 0; i < host->port_count; i++) {
        const struct fabric_port *port = &host->ports[i];
        char gid[IBWAY_ADDR_TEXT_SIZE];

        json_array_append_new(ports,
                              json_pack("{sssisbsiss}", "device", port->device, "number",
                                        port->number, "active", port->active, "lid", port->lid,
                                        "gid", ibway_gid_format(&port->gid, gid)));
    }
    return ports;
}

static json_t *describe_daemon(const struct daemon *daemon)
{
    static const char *const phases[] = {"stopped", "starting", "running", "stopping"};

    if (!daemon->managed)
        return json_null();
    return json_pack("{sssisi}", "state", daemon->paused ? "paused" : phases[daemon->phase], "pid",
                     daemon->pid, "crashes", daemon->crashes);
}

static json_t *describe_host(const struct fabric_host *model)
{
    static const char *const resources[RECORD_KINDS] = {
        [RECORD_CONTEXT] = "contexts",   [RECORD_PD] = "protection_domains",
        [RECORD_MR] = "memory_regions",  [RECORD_CQ] = "completion_queues",
        [RECORD_AH] = "address_handles",
    };
    static const struct live_host unused;
    const struct live_host *host = model->driver ? model->driver : &unused;
    struct kernel_counts counts = kernel_count(host);
    json_t *object = json_pack("{sisoso}", "number", model->index + 1, "ports",
                               describe_ports(model), "daemon", describe_daemon(&host->daemon));

    for (int i = 0; i < RECORD_KINDS; i++)
        if (resources[i])
            set_count(object, resources[i], host->held[i]);
    set_count(object, "address_handles_peak", host->peak_handles);
    set_count(object, "address_handles_made", host->handles_made);
    set_count(object, "queue_pairs", counts.queue_pairs);
    set_count(object, "mad_ports", counts.mad_files);
    set_count(object, "listeners", counts.listeners);
    set_count(object, "sends_in_flight", counts.sends_in_flight);
    set_count(object, "receive_overflows", host->overflows);
    return object;
}

void status_show(struct live *live, const struct host_set *hosts, GString *output)
{
    json_t *described = json_object();

    for (uint32_t i = 0; i < hosts->count; i++) {
        const struct fabric_host *model = fabric_host(live->fabric, host_set_at(hosts, i));

        json_object_set_new(described, model->name, describe_host(model));
    }

    json_t *all =
        json_pack("{sososo}", "sa", describe_sa(live->fabric), "packets",
                  describe_packets(fabric_traffic(live->fabric), kernel_direct_datagrams(live)),
                  "hosts", described);
    char *text = json_dumps(all, JSON_INDENT(2));

    g_string_append_printf(output, "%s\n", text);
    free(text);
    json_decref(all);
}
