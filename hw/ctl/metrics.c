/* The metrics command: the daemon's status, rearranged into Prometheus families. */
#include "engine/resolver/inspect.h"
#include "hw/ctl/commands.h"
#include "hw/ctl/table.h"

/* Where the values of a family are: at `path` in the status, or in each element of `rows`. */
struct scope {
    const char *rows;
    const char *labels[4];
};

static const struct scope whole = {NULL, {NULL}};
static const struct scope each_port = {"ports", {"device", "port"}};
static const struct scope each_endpoint = {"endpoints", {"device", "port", "pkey"}};
static const struct scope each_cause = {"failures", {"stage", "cause"}};

/* A name that ends in _total is a counter's. A path that ends in _ns is given in seconds. */
static const struct metric {
    const char *name;
    const struct scope *scope;
    const char *path;
    const char *help;
} metrics[] = {
    {"uptime_seconds", &whole, "uptime_ns", "Time since the daemon started."},
    {"reloads_total", &whole, "reloads", "Reloads that took effect."},
    {"failed_reloads_total", &whole, "failed_reloads", "Reloads refused for a bad file."},
    {"clients", &whole, "clients.connected", "Clients that are connected."},
    {"client_limit", &whole, "clients.limit", "Clients that the descriptor limit allows."},
    {"clients_accepted_total", &whole, "clients.accepted", "Connections accepted."},
    {"clients_inherited_total", &whole, "clients.inherited", "Connections kept over a restart."},
    {"clients_refused_total", &whole, "clients.refused", "Connections refused at a limit."},
    {"clients_dropped_total", &whole, "clients.broken_streams", "Connections that sent garbage."},
    {"client_lookups_total", &whole, "clients.lookups", "Lookups answered, but for the kernel."},
    {"client_hits_total", &whole, "clients.hits", "Those that came from the cache at once."},
    {"client_fallbacks_total", &whole, "clients.fallbacks", "RoCE lookups left to the kernel."},
    {"client_lookups_waiting", &whole, "clients.waiting", "Clients' lookups that wait."},
    {"client_replies_unsent", &whole, "clients.unsent", "Replies that wait for a slow reader."},
    {"lookups_waiting", &whole, "waiting", "All lookups that wait, the daemon's own included."},
    {"lookup_failures_total", &each_cause, "count", "Failed lookups, by stage and cause."},
    {"kernel_requests_total", &whole, "host.kernel_requests", "Requests from the kernel."},
    {"kernel_failures_total", &whole, "host.kernel_failures", "Those answered with an error."},
    {"neighbour_probes_total", &whole, "host.neighbour_probes", "Probes for IPoIB neighbours."},
    {"netlink_overflows_total", &whole, "host.resynchronisations", "Rereadings of interfaces."},
    {"devices", &whole, "adapters.devices", "Adapters that are open."},
    {"address_handles", &whole, "adapters.address_handles", "Address handles that exist."},
    {"packets_sent_total", &whole, "adapters.packets_sent", "Datagrams sent to peers."},
    {"packets_received_total", &whole, "adapters.packets_received", "Datagrams from peers."},
    {"queue_pair_failures_total", &whole, "adapters.failed_queue_pairs",
     "Queue pairs that failed."},
    {"port_active", &each_port, "active", "Whether the port is active."},
    {"sa_silent", &each_port, "sa.silent", "Whether the SA has stopped answering."},
    {"sa_latency_seconds", &each_port, "sa.latency_ns", "The SA's latency, as a moving average."},
    {"sa_queries_in_flight", &each_port, "sa.in_flight", "SA credits taken, of sa_depth."},
    {"sa_queries_queued", &each_port, "sa.queued", "SA queries that wait for a credit."},
    {"group_joined", &each_endpoint, "groups.joined", "Whether the request group is joined."},
    {"cached_peers", &each_endpoint, "peers", "Peers in the cache."},
    {"cached_addresses", &each_endpoint, "bindings", "Names and IP addresses in the cache."},
    {"address_requests_in_flight", &each_endpoint, "requests_in_flight",
     "Credits taken, of resolve_depth."},
    {"address_requests_queued", &each_endpoint, "requests_queued",
     "Address requests that wait for a credit."},
    {"address_responses_in_flight", &each_endpoint, "responses_in_flight",
     "Credits taken, of send_depth."},
    {"address_responses_queued", &each_endpoint, "responses_queued",
     "Responses to peers that wait for a credit."},
};

/* A path is keys with dots between them. Where it meets an array, it takes the first element. */
static json_t *follow(json_t *value, const char *path)
{
    g_auto(GStrv) keys = g_strsplit(path, ".", 0);

    for (char **key = keys; *key; key++)
        value = json_object_get(json_is_array(value) ? json_array_get(value, 0) : value, *key);
    return value;
}

static json_t *value_at(json_t *object, const char *path)
{
    json_t *value = follow(object, path);

    if (json_is_boolean(value))
        return json_integer(json_is_true(value));
    if (json_is_integer(value) && g_str_has_suffix(path, "_ns"))
        return json_real(json_number_value(value) / (double)IBWAY_SECOND);
    return json_is_number(value) ? json_incref(value) : NULL;
}

static json_t *add_family(json_t *families, const char *name, const char *type, const char *help)
{
    json_t *family =
        json_pack("{ss+sssss[]}", "name", "ibway_", name, "type", type, "help", help, "samples");

    json_array_append_new(families, family);
    return family;
}

/* Takes the labels and the value. A value that the daemon did not give makes no sample. */
static void add_sample(json_t *family, const char *suffix, json_t *labels, json_t *value)
{
    json_array_append_new(json_object_get(family, "samples"),
                          json_pack("{ss+soso}", "name", text_at(family, "name"), suffix, "labels",
                                    labels, "value", value));
}

static json_t *labels_of(const struct scope *scope, const json_t *row)
{
    json_t *labels = json_object();

    for (const char *const *key = scope->labels; *key; key++) {
        g_autofree char *text =
            (g_str_equal(*key, "pkey") ? as_pkey : as_is)(json_object_get(row, *key));

        json_object_set_new(labels, *key, json_string(text));
    }
    return labels;
}

static void add_metric(json_t *families, const struct metric *metric, json_t *status)
{
    const char *type = g_str_has_suffix(metric->name, "_total") ? "counter" : "gauge";
    json_t *family = add_family(families, metric->name, type, metric->help);
    json_auto_t *rows = metric->scope->rows
                            ? json_incref(json_object_get(status, metric->scope->rows))
                            : json_pack("[O]", status);

    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);

        add_sample(family, "", labels_of(metric->scope, row), value_at(row, metric->path));
    }
}

static void add_resolver_counters(json_t *families, json_t *status)
{
    for (int i = 0; i < IBWAY_COUNTER_COUNT; i++) {
        const struct ibway_counter_info *counter = ibway_counter_info(i);
        g_autofree char *name = g_strconcat(counter->name, "_total", NULL);
        g_autofree char *path = g_strconcat("counters.", counter->name, NULL);

        add_metric(families, &(struct metric){name, &whole, path, counter->meaning}, status);
    }
}

static json_t *sum_at(const json_t *one, const json_t *other, const char *key)
{
    json_auto_t *sum = json_pack("{sI}", key, number_at(one, key) + number_at(other, key));

    return value_at(sum, key);
}

/* The daemon counts its clients' lookups and the kernel's apart, in the same buckets. */
static void add_histogram(json_t *family, json_t *status, const char *result)
{
    const json_t *clients = json_object_get(follow(status, "clients.latency"), result);
    const json_t *kernel = json_object_get(follow(status, "clients.kernel_latency"), result);
    const json_t *buckets = json_object_get(clients, "buckets");

    for (size_t i = 0; i < json_array_size(buckets); i++) {
        const json_t *bucket = json_array_get(buckets, i);
        char bound[32];

        g_snprintf(bound, sizeof bound, "%g",
                   (double)number_at(bucket, "up_to_ns") / (double)IBWAY_SECOND);
        add_sample(family, "_bucket", json_pack("{ssss}", "result", result, "le", bound),
                   sum_at(bucket, json_array_get(json_object_get(kernel, "buckets"), i), "count"));
    }
    add_sample(family, "_bucket", json_pack("{ssss}", "result", result, "le", "+Inf"),
               sum_at(clients, kernel, "count"));
    add_sample(family, "_sum", json_pack("{ss}", "result", result),
               sum_at(clients, kernel, "sum_ns"));
    add_sample(family, "_count", json_pack("{ss}", "result", result),
               sum_at(clients, kernel, "count"));
}

static void add_status(json_t *families, json_t *status)
{
    json_t *info = add_family(families, "build_info", "gauge", "The daemon's version.");
    json_t *latency = add_family(families, "lookup_duration_seconds", "histogram",
                                 "How long lookups waited for their answers, the kernel's too.");

    add_sample(info, "", json_pack("{ss}", "version", text_at(status, "version")), json_integer(1));
    add_histogram(latency, status, "ok");
    add_histogram(latency, status, "failed");
    for (size_t i = 0; i < G_N_ELEMENTS(metrics); i++)
        add_metric(families, &metrics[i], status);
    add_resolver_counters(families, status);
}

static void print_sample(const json_t *sample)
{
    json_t *labels = json_object_get(sample, "labels"), *label;
    const char *key;
    char separator = '{';

    fputs(text_at(sample, "name"), stdout);
    json_object_foreach(labels, key, label)
    {
        /* The daemon has left only printable ASCII, so this escapes just \ and ". */
        g_autofree char *text = g_strescape(json_string_value(label), NULL);

        printf("%c%s=\"%s\"", separator, key, text);
        separator = ',';
    }
    fputs(json_object_size(labels) ? "} " : " ", stdout);
    json_dumpf(json_object_get(sample, "value"), stdout, JSON_ENCODE_ANY | JSON_REAL_PRECISION(12));
    putchar('\n');
}

static void print_family(const json_t *family)
{
    const json_t *samples = json_object_get(family, "samples");

    if (json_array_size(samples) == 0)
        return;
    printf("# HELP %s %s\n", text_at(family, "name"), text_at(family, "help"));
    printf("# TYPE %s %s\n", text_at(family, "name"), text_at(family, "type"));
    for (size_t i = 0; i < json_array_size(samples); i++)
        print_sample(json_array_get(samples, i));
}

/* That no daemon runs is a fact to report, so a script that publishes on success publishes it. */
bool command_metrics(struct invocation *invocation, GError **error)
{
    json_auto_t *status = channel_ask_status(&invocation->channel, error);
    json_auto_t *output = json_pack("{s[]}", "metrics");
    json_t *families = json_object_get(output, "metrics");

    add_sample(add_family(families, "up", "gauge", "Whether the daemon answers."), "",
               json_object(), json_integer(status != NULL));
    if (status)
        add_status(families, status);
    if (invocation->json)
        print_json(output);
    for (size_t i = 0; !invocation->json && i < json_array_size(families); i++)
        print_family(json_array_get(families, i));
    if (invocation->channel.no_daemon)
        g_clear_error(error);
    return !*error;
}
