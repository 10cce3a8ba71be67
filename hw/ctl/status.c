/* The status command. */
#include "hw/ctl/commands.h"
#include "hw/ctl/table.h"

static char *as_port_state(const json_t *active)
{
    return g_strdup(json_is_true(active) ? "active" : "down");
}

static char *as_sa_health(const json_t *sa)
{
    g_autofree char *latency = as_duration(json_object_get(sa, "latency_ns"));
    g_autofree char *quiet = as_duration(json_object_get(sa, "quiet_ns"));
    GString *health = g_string_new(text_at(sa, "state"));

    if (g_str_equal(health->str, "answering"))
        g_string_append_printf(health, " in %s", latency);
    else if (json_object_get(sa, "fault"))
        g_string_append_printf(health, ": %s", text_at(sa, "fault"));
    else if (number_at(sa, "quiet_ns"))
        g_string_append_printf(health, ", last heard %s ago", quiet);
    if (number_at(sa, "in_flight") || number_at(sa, "queued"))
        g_string_append_printf(health, ", %lld in flight, %lld queued", number_at(sa, "in_flight"),
                               number_at(sa, "queued"));
    if (flag_at(sa, "qos"))
        g_string_append(health, ", QoS on");
    return g_string_free(health, FALSE);
}

static const struct column port_columns[] = {
    {"DEVICE", "device", as_is},
    {"PORT", "port", as_is},
    {"STATE", "active", as_port_state},
    {"LID", "lid", as_is},
    {"GID", "gid", as_is},
    {"MTU", "mtu_bytes", as_is},
    {"RATE", "rate_mbps", as_rate},
    {"SM-LID", "sm_lid", as_is},
    {"SA", "sa", as_sa_health},
    {0},
};

static const struct column endpoint_columns[] = {
    {"DEVICE", "device", as_is},
    {"PORT", "port", as_is},
    {"PKEY", "pkey", as_pkey},
    {"QPN", "qpn", as_hex},
    {"PEERS", "peers", as_is},
    {"ADDRESSES", "addresses", as_list},
    {0},
};

static const struct column group_columns[] = {
    {"DEVICE", "device", as_is},
    {"PORT", "port", as_is},
    {"PKEY", "pkey", as_pkey},
    {"MGID", "mgid", as_is},
    {"MLID", "mlid", as_hex},
    {"JOINED", "joined", as_yes_or_no},
    {0},
};

static const struct column conflict_columns[] = {
    {"DEVICE", "device", as_is},
    {"PORT", "port", as_is},
    {"PKEY", "pkey", as_pkey},
    {"ADDRESS", "address", as_is},
    {"AGO", "age_ns", as_duration},
    {"GIDS", "gids", as_list},
    {0},
};

static const struct column failure_columns[] = {
    {"STAGE", "stage", as_is}, {"CAUSE", "cause", as_is}, {"COUNT", "count", as_is}, {0}};

static void print_section(const char *title, const struct column *columns, const json_t *rows)
{
    if (json_array_size(rows) == 0)
        return;
    printf("\n%s\n", title);
    print_table(columns, rows);
}

static json_t *groups_of(const json_t *endpoints)
{
    json_t *rows = json_array();

    for (size_t i = 0; i < json_array_size(endpoints); i++) {
        json_t *endpoint = json_array_get(endpoints, i);
        const json_t *groups = json_object_get(endpoint, "groups");

        for (size_t n = 0; n < json_array_size(groups); n++) {
            json_t *row = json_copy(endpoint);

            json_object_update(row, json_array_get(groups, n));
            json_array_append_new(rows, row);
        }
    }
    return rows;
}

static json_t *conflicts_of(const json_t *endpoints)
{
    json_t *rows = json_array();

    for (size_t i = 0; i < json_array_size(endpoints); i++) {
        json_auto_t *row = json_copy(json_array_get(endpoints, i));

        if (json_object_update(row, json_object_get(row, "conflict")) == 0)
            json_array_append(rows, row);
    }
    return rows;
}

static json_t *failures_seen(const json_t *failures)
{
    json_t *rows = json_array();

    for (size_t i = 0; i < json_array_size(failures); i++)
        if (number_at(json_array_get(failures, i), "count") > 0)
            json_array_append(rows, json_array_get(failures, i));
    return rows;
}

static void print_summary(const json_t *status)
{
    const json_t *clients = json_object_get(status, "clients");
    const json_t *counters = json_object_get(status, "counters");
    const json_t *host = json_object_get(status, "host");
    g_autofree char *uptime = as_duration(json_object_get(status, "uptime_ns"));

    printf("ibwayd %s, process %lld, up %s\n", text_at(status, "version"), number_at(status, "pid"),
           uptime);
    printf("Clients:  %lld connected (limit %lld), %lld lookups waiting, %lld refused\n",
           number_at(clients, "connected"), number_at(clients, "limit"),
           number_at(clients, "waiting"), number_at(clients, "refused"));
    printf("Lookups:  %lld answered", number_at(clients, "lookups"));
    if (number_at(clients, "lookups") > 0)
        printf(", hit rate %.1f%%", 100 * json_number_value(json_object_get(clients, "hit_rate")));
    printf(", %lld unverified; %lld more from the kernel\n", number_at(counters, "unverified"),
           number_at(host, "kernel_requests"));
    printf("Fabric:   %lld multicasts, %lld SA requests (%lld timed out)\n",
           number_at(counters, "multicasts"), number_at(counters, "sa_requests"),
           number_at(counters, "sa_timeouts"));
}

static void print_what_ports_lack(const json_t *ports)
{
    for (size_t i = 0; i < json_array_size(ports); i++) {
        const json_t *port = json_array_get(ports, i);
        const json_t *reason = json_object_get(json_object_get(port, "tables"), "reason");

        if (json_is_string(reason))
            printf("Tables:   none on %s port %lld: %s\n", text_at(port, "device"),
                   number_at(port, "port"), json_string_value(reason));
        if (json_is_true(json_object_get(port, "paths_differ")))
            printf("Derived:  none on %s port %lld: its paths differ from peer to peer\n",
                   text_at(port, "device"), number_at(port, "port"));
    }
}

bool command_status(struct invocation *invocation, GError **error)
{
    json_auto_t *status = channel_ask_status(&invocation->channel, error);

    if (status && invocation->json)
        print_json(status);
    if (!status || invocation->json)
        return status;

    const json_t *ports = json_object_get(status, "ports");
    const json_t *endpoints = json_object_get(status, "endpoints");
    const json_t *recording = json_object_get(status, "recording");
    json_auto_t *groups = groups_of(endpoints);
    json_auto_t *conflicts = conflicts_of(endpoints);
    json_auto_t *failures = failures_seen(json_object_get(status, "failures"));

    print_summary(status);
    print_what_ports_lack(ports);
    if (g_str_equal(text_at(recording, "state"), "recording"))
        printf("Recording: %lld bytes so far\n", number_at(recording, "bytes"));
    if (json_array_size(ports) == 0)
        puts("\nThere is no port to serve. See what ibv_devinfo lists; RoCE ports need "
             "'ethernet_ports yes'.");
    print_section("Ports", port_columns, ports);
    for (size_t i = 0; i < json_array_size(ports); i++) {
        const json_t *port = json_array_get(ports, i);

        if (*text_at(port, "provider"))
            printf("%s port %lld is served by the provider %s.\n", text_at(port, "device"),
                   number_at(port, "port"), text_at(port, "provider"));
    }
    print_section("Endpoints", endpoint_columns, endpoints);
    print_section("Groups", group_columns, groups);
    print_section("Addresses that two hosts claim", conflict_columns, conflicts);
    print_section("Failed lookups", failure_columns, failures);
    return true;
}
