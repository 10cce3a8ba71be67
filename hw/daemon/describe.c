/* Builds the JSON that ibwayctl prints, or turns into tables and metrics. */
#include "hw/daemon/describe.h"

#include "hw/daemon/clients.h"
#include "hw/daemon/names.h"
#include "hw/daemon/recorder.h"
#include "hw/loop/log.h"

#include <unistd.h>

static void put(json_t *object, const char *key, json_t *value)
{
    json_object_set_new(object, key, value);
}

static void put_number(json_t *object, const char *key, uint64_t value)
{
    put(object, key, json_integer((json_int_t)value));
}

/* The key is the field's own name. */
#define PUT_FIELD(object, holder, field) put_number(object, #field, (holder)->field)

static json_t *escaped(const char *name)
{
    g_autofree char *text = log_escape(name);

    return json_string(text);
}

static json_t *addr_text(const struct ibway_addr *addr)
{
    char text[IBWAY_ADDR_TEXT_SIZE];

    return escaped(ibway_addr_format(addr, text));
}

static json_t *gid_text(const struct ibway_gid *gid)
{
    char text[IBWAY_ADDR_TEXT_SIZE];

    return json_string(ibway_gid_format(gid, text));
}

static void put_port_name(json_t *object, const struct ibway_port_info *info)
{
    put(object, "device", info ? escaped(info->device) : json_null());
    put(object, "port", info ? json_integer(info->number) : json_null());
}

static void put_speeds(json_t *object, uint8_t mtu_code, uint8_t rate_code)
{
    put_number(object, "mtu", mtu_code);
    put_number(object, "rate", rate_code);
    put_number(object, "mtu_bytes", ibway_mtu_bytes(mtu_code));
    put_number(object, "rate_mbps", ibway_rate_mbps(rate_code));
}

static void put_path(json_t *object, const struct ibway_path *path)
{
    put(object, "sgid", gid_text(&path->sgid));
    put(object, "dgid", gid_text(&path->dgid));
    PUT_FIELD(object, path, slid);
    PUT_FIELD(object, path, dlid);
    PUT_FIELD(object, path, pkey);
    PUT_FIELD(object, path, sl);
    PUT_FIELD(object, path, service_id);
    PUT_FIELD(object, path, qos_class);
    PUT_FIELD(object, path, traffic_class);
    PUT_FIELD(object, path, hop_limit);
    put_number(object, "packet_life", ibway_code_of(path->packet_life));
    put_speeds(object, ibway_code_of(path->mtu), ibway_code_of(path->rate));
}

/* The resolver takes a plug-in's port to be down, so its reading comes from the adapter. */
static bool port_at(const struct daemon *daemon, size_t index, struct ibway_port_status *port)
{
    bool failed;

    if (!ibway_resolver_port(daemon->driver.resolver, index, port))
        return false;
    if (providers_name(daemon->providers, port->id, &failed) &&
        adapters_port(daemon->driver.adapters, port->id))
        port->info = adapters_port(daemon->driver.adapters, port->id);
    return true;
}

static const struct ibway_port_info *port_with_gid(const struct daemon *daemon,
                                                   const struct ibway_gid *gid)
{
    struct ibway_port_status port;

    for (size_t i = 0; port_at(daemon, i, &port); i++)
        for (size_t n = 0; port.info->active && n < port.info->gid_count; n++)
            if (ibway_gid_equal(&port.info->gids[n], gid))
                return port.info;
    return NULL;
}

json_t *describe_answer(const struct daemon *daemon, const struct ibway_answer *answer,
                        uint64_t took_ns)
{
    static const struct ibway_cause_info stopped = {"daemon-stopped", "request",
                                                    "the daemon stopped before the lookup ended",
                                                    "ask again once it is back"};
    static const struct ibway_cause_info of_plug_in = {"provider", "provider",
                                                       "the provider plug-in gave no path",
                                                       "see the daemon's log, at log_level 1"};
    bool cut_short = answer->cause == IBWAY_CAUSE_PORT_DOWN && daemon->giving_up;
    const struct ibway_cause_info *cause = cut_short        ? &stopped
                                           : !answer->cause ? &of_plug_in
                                                            : ibway_cause_info(answer->cause);
    json_t *object = json_pack("{ss}", "status", ibway_status_name(answer->status));

    put_number(object, "ns", took_ns);
    if (answer->status != IBWAY_OK) {
        json_object_update_new(object,
                               json_pack("{ssssssss}", "stage", cause->stage, "cause", cause->name,
                                         "reason", cause->reason, "advice", cause->advice));
        return object;
    }
    put_port_name(object, port_with_gid(daemon, &answer->path.sgid));
    put_path(object, &answer->path);
    put(object, "origin",
        json_string(answer->origin ? ibway_origin_name(answer->origin) : "provider"));
    put(object, "cached", json_boolean(!answer->waited));
    put(object, "unverified", json_boolean(answer->unverified));
    return object;
}

void describe_missing_source(json_t *answer, const struct daemon *daemon,
                             const struct ibway_addr *routed)
{
    struct ibway_port_status port;
    char text[IBWAY_ADDR_TEXT_SIZE];

    if (!ibway_resolver_port(daemon->driver.resolver, 0, &port)) {
        put(answer, "reason", json_string("this host has no port to serve"));
        put(answer, "advice",
            json_string("check what ibv_devinfo lists; RoCE ports need 'ethernet_ports yes'"));
    } else if (routed) {
        put(answer, "reason",
            routed->type ? json_sprintf("the route to it leaves from %s, which is on no endpoint",
                                        ibway_addr_format(routed, text))
                         : json_string("the routing table has no route to it"));
        put(answer, "advice",
            json_string("check that 'ip route get' gives an IPoIB interface, or use --source"));
    }
}

json_t *describe_entry(const struct daemon *daemon, const struct ibway_entry *entry)
{
    json_t *object = json_pack("{so}", "address", addr_text(&entry->addr));

    put(object, "state", json_string(ibway_state_name(entry->state)));
    put(object, "origin", json_string(ibway_origin_name(entry->origin)));
    PUT_FIELD(object, entry, age_ns);
    put_port_name(object, adapters_port(daemon->driver.adapters, entry->port));
    if (entry->state == IBWAY_STATE_READY) {
        put_path(object, &entry->path);
        PUT_FIELD(object, entry, path_age_ns);
    } else {
        if (!ibway_gid_is_zero(&entry->path.dgid))
            put(object, "dgid", gid_text(&entry->path.dgid));
        if (entry->path.dlid)
            PUT_FIELD(object, &entry->path, dlid);
    }
    PUT_FIELD(object, entry, pkey);
    if (entry->asked_traffic_class)
        PUT_FIELD(object, entry, asked_traffic_class);
    if (entry->qpn)
        PUT_FIELD(object, entry, qpn);
    return object;
}

static json_t *describe_sa(const struct daemon *daemon, const struct ibway_port_status *port)
{
    const char *fault = adapters_sa_fault(daemon->driver.adapters, port->id);
    uint64_t now_ns = loop_now(daemon->loop);
    bool heard = port->sa_answered_ns != IBWAY_NEVER;
    const char *state = fault             ? "unreachable"
                        : port->sa_silent ? "silent"
                        : heard           ? "answering"
                                          : "unknown";
    json_t *object = json_pack("{sssb}", "state", state, "silent", port->sa_silent);

    put(object, "qos", port->qos ? json_boolean(port->qos == IBWAY_QOS_ON) : json_null());
    if (fault)
        put(object, "fault", escaped(fault));
    put_number(object, "latency_ns", port->sa_latency_ns);
    put(object, "quiet_ns",
        heard ? json_integer((json_int_t)(now_ns - port->sa_answered_ns)) : json_null());
    put_number(object, "in_flight", port->sa_in_flight);
    put_number(object, "queued", port->sa_queued);
    return object;
}

static json_t *describe_port(const struct daemon *daemon, const struct ibway_port_status *port)
{
    const struct ibway_port_info *info = port->info;
    json_t *object = json_object();

    put_port_name(object, info);
    put(object, "active", json_boolean(info->active));
    put(object, "has_ip_address", json_boolean(names_include_ip_address(daemon->names, port->id)));
    if (info->active) {
        put(object, "link", json_string(info->ethernet ? "ethernet" : "infiniband"));
        put(object, "gid", info->gid_count ? gid_text(&info->gids[0]) : json_null());
        PUT_FIELD(object, info, lid);
        PUT_FIELD(object, info, lmc);
        PUT_FIELD(object, info, sm_lid);
        put_speeds(object, info->mtu_code, info->rate_code);
        PUT_FIELD(object, port, fabric_size);
        put(object, "tables",
            json_pack("{ssss?}", "state", ibway_tables_info(port->tables)->name, "reason",
                      ibway_tables_info(port->tables)->reason));
        put(object, "paths_differ", json_boolean(port->paths_differ));
        PUT_FIELD(object, port, lookup_deadline_ns);
    }
    put(object, "sa", describe_sa(daemon, port));
    return object;
}

static json_t *describe_conflict(const struct ibway_conflict *conflict, uint64_t now_ns)
{
    return json_pack("{sos[oo]sI}", "address", addr_text(&conflict->addr), "gids",
                     gid_text(&conflict->gids[0]), gid_text(&conflict->gids[1]), "age_ns",
                     (json_int_t)(now_ns - conflict->at_ns));
}

static json_t *describe_endpoint(const struct ibway_endpoint_status *endpoint, uint64_t now_ns)
{
    json_t *object = json_object(), *addresses = json_array(), *groups = json_array();

    for (size_t i = 0; i < endpoint->address_count; i++)
        json_array_append_new(addresses, addr_text(&endpoint->addresses[i]));
    for (size_t i = 0; i < endpoint->group_count; i++)
        json_array_append_new(
            groups, json_pack("{sosisb}", "mgid", gid_text(&endpoint->groups[i].mgid), "mlid",
                              endpoint->groups[i].mlid, "joined", endpoint->groups[i].joined));
    put_port_name(object, endpoint->info);
    PUT_FIELD(object, endpoint, pkey);
    PUT_FIELD(object, endpoint, qpn);
    put(object, "addresses", addresses);
    put(object, "groups", groups);
    PUT_FIELD(object, endpoint, peers);
    PUT_FIELD(object, endpoint, bindings);
    PUT_FIELD(object, endpoint, requests_in_flight);
    PUT_FIELD(object, endpoint, requests_queued);
    PUT_FIELD(object, endpoint, responses_in_flight);
    PUT_FIELD(object, endpoint, responses_queued);
    if (endpoint->conflict.addr.type)
        put(object, "conflict", describe_conflict(&endpoint->conflict, now_ns));
    return object;
}

static json_t *describe_latency(const struct latency *latency)
{
    json_t *object = json_object(), *buckets = json_array();
    uint64_t count = 0;

    for (size_t i = 0; i < LATENCY_BOUNDS; i++) {
        count += latency->counts[i];
        json_array_append_new(buckets,
                              json_pack("{sIsI}", "up_to_ns", (json_int_t)latency_bounds_ns[i],
                                        "count", (json_int_t)count));
    }
    put_number(object, "count", count + latency->counts[LATENCY_BOUNDS]);
    PUT_FIELD(object, latency, sum_ns);
    put(object, "buckets", buckets);
    return object;
}

static json_t *describe_clients(const struct client_counters *clients)
{
    json_t *object = json_object();
    uint64_t lookups = 0;

    for (size_t i = 0; i <= LATENCY_BOUNDS; i++)
        lookups += clients->succeeded.counts[i] + clients->failed.counts[i];
    PUT_FIELD(object, clients, connected);
    PUT_FIELD(object, clients, limit);
    PUT_FIELD(object, clients, waiting);
    PUT_FIELD(object, clients, unsent);
    PUT_FIELD(object, clients, accepted);
    PUT_FIELD(object, clients, inherited);
    PUT_FIELD(object, clients, refused);
    PUT_FIELD(object, clients, broken_streams);
    put_number(object, "lookups", lookups);
    PUT_FIELD(object, clients, hits);
    PUT_FIELD(object, clients, fallbacks);
    put(object, "hit_rate",
        lookups ? json_real((double)clients->hits / (double)lookups) : json_null());
    put(object, "latency",
        json_pack("{soso}", "ok", describe_latency(&clients->succeeded), "failed",
                  describe_latency(&clients->failed)));
    put(object, "kernel_latency",
        json_pack("{soso}", "ok", describe_latency(&clients->kernel_succeeded), "failed",
                  describe_latency(&clients->kernel_failed)));
    return object;
}

static json_t *describe_adapters(struct adapter_counters adapters)
{
    json_t *object = json_object();

    PUT_FIELD(object, &adapters, devices);
    PUT_FIELD(object, &adapters, queue_pairs);
    PUT_FIELD(object, &adapters, address_handles);
    PUT_FIELD(object, &adapters, packets_sent);
    PUT_FIELD(object, &adapters, packets_received);
    PUT_FIELD(object, &adapters, failed_sends);
    PUT_FIELD(object, &adapters, failed_handles);
    PUT_FIELD(object, &adapters, failed_queue_pairs);
    PUT_FIELD(object, &adapters, failed_sa_sends);
    return object;
}

static json_t *describe_host(const struct host_counters *host)
{
    json_t *object = json_object();

    PUT_FIELD(object, host, kernel_requests);
    PUT_FIELD(object, host, kernel_failures);
    PUT_FIELD(object, host, kernel_ignored);
    PUT_FIELD(object, host, route_queries);
    PUT_FIELD(object, host, neighbour_probes);
    PUT_FIELD(object, host, neighbour_changes);
    PUT_FIELD(object, host, resynchronisations);
    return object;
}

static void put_counts(json_t *object, const struct daemon *daemon)
{
    const struct client_counters *clients = clients_counters(daemon->clients);
    json_t *counters = json_object(), *failures = json_array();
    struct ibway_resolver_status status;

    ibway_resolver_status(daemon->driver.resolver, &status);
    for (int i = 0; i < IBWAY_COUNTER_COUNT; i++)
        put_number(counters, ibway_counter_info(i)->name, status.counters[i]);
    for (int i = IBWAY_CAUSE_NONE + 1; i < IBWAY_CAUSE_COUNT; i++) {
        const struct ibway_cause_info *cause = ibway_cause_info(i);
        json_t *failure = json_pack("{ssss}", "stage", cause->stage, "cause", cause->name);

        put_number(failure, "count", status.failures[i] + clients->rejected[i]);
        json_array_append_new(failures, failure);
    }
    PUT_FIELD(object, &status, waiting);
    put(object, "counters", counters);
    put(object, "failures", failures);
}

static json_t *with_provider(json_t *object, const struct daemon *daemon, uint32_t port)
{
    bool failed;
    const char *name = providers_name(daemon->providers, port, &failed);

    if (name)
        json_object_update_new(
            object, json_pack("{sosb}", "provider", escaped(name), "provider_failed", failed));
    return object;
}

json_t *describe_daemon(const struct daemon *daemon)
{
    json_t *object = json_pack("{sssi}", "version", ibway_version(), "pid", getpid());
    json_t *ports = json_array(), *endpoints = json_array();
    uint64_t now_ns = loop_now(daemon->loop);
    struct ibway_port_status port;
    struct ibway_endpoint_status endpoint;

    for (size_t i = 0; port_at(daemon, i, &port); i++)
        json_array_append_new(ports, with_provider(describe_port(daemon, &port), daemon, port.id));
    for (size_t i = 0; providers_endpoint(daemon->providers, i, &endpoint); i++)
        json_array_append_new(
            endpoints, with_provider(describe_endpoint(&endpoint, now_ns), daemon, endpoint.port));
    for (size_t i = 0; ibway_resolver_endpoint(daemon->driver.resolver, i, &endpoint); i++)
        json_array_append_new(endpoints, describe_endpoint(&endpoint, now_ns));

    put_number(object, "uptime_ns", now_ns - daemon->started_ns);
    PUT_FIELD(object, daemon, reloads);
    PUT_FIELD(object, daemon, failed_reloads);
    put(object, "recording", recorder_describe(daemon->recorder));
    put(object, "ports", ports);
    put(object, "endpoints", endpoints);
    put(object, "clients", describe_clients(clients_counters(daemon->clients)));
    put_counts(object, daemon);
    put(object, "adapters", describe_adapters(adapters_counters(daemon->driver.adapters)));
    put(object, "host", describe_host(host_counters(daemon->driver.host)));
    return object;
}
