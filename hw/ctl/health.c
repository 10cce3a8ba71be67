/* The health command: says why this host cannot resolve as it should. It sends nothing on the
 * fabric. */
#include "hw/ctl/commands.h"
#include "hw/ctl/table.h"

static void add_problem(json_t *problems, const char *name, const char *format, ...)
    IBWAY_PRINTF(3, 4);

static void add_problem(json_t *problems, const char *name, const char *format, ...)
{
    va_list values;

    va_start(values, format);
    g_autofree char *text = g_strdup_vprintf(format, values);
    va_end(values);

    g_autofree char *valid = g_utf8_make_valid(text, -1);

    json_array_append_new(problems, json_pack("{ssss}", "problem", name, "text", valid));
}

static bool is_on_port(const json_t *endpoint, const json_t *port)
{
    return g_str_equal(text_at(endpoint, "device"), text_at(port, "device")) &&
           number_at(endpoint, "port") == number_at(port, "port");
}

static bool has_address(const json_t *endpoint)
{
    return json_array_size(json_object_get(endpoint, "addresses")) > 0;
}

static void check_endpoint(json_t *problems, const char *port_name, const json_t *endpoint)
{
    const json_t *request_group = json_array_get(json_object_get(endpoint, "groups"), 0);
    long long pkey = number_at(endpoint, "pkey");

    if (!number_at(endpoint, "qpn"))
        add_problem(problems, "no-queue-pair",
                    "%s, pkey 0x%04llx: there is no queue pair; see the daemon's log", port_name,
                    pkey);
    else if (!flag_at(request_group, "joined"))
        add_problem(problems, "not-joined",
                    "%s, pkey 0x%04llx: the multicast group is not joined; check the SA, min_rate "
                    "and min_mtu",
                    port_name, pkey);
}

/*
 * Many adapters have a second port with no cable, which is no fault. So a port that is down counts
 * only if it has an IP address, if it has been active, which its endpoints show, or if no other
 * port is active.
 */
static void check_port(json_t *problems, const json_t *port, const json_t *endpoints,
                       bool any_active)
{
    g_autofree char *name =
        g_strdup_printf("%s port %lld", text_at(port, "device"), number_at(port, "port"));
    bool active = flag_at(port, "active"), has_been_active = *text_at(port, "provider");

    if (flag_at(port, "provider_failed"))
        add_problem(problems, "provider-failed",
                    "%s: the provider %s could not open it; see the log", name,
                    text_at(port, "provider"));
    if (active && flag_at(json_object_get(port, "sa"), "silent"))
        add_problem(problems, "sa-silent", "%s: the SA does not answer", name);
    if (active && json_object_get(json_object_get(port, "sa"), "fault"))
        add_problem(problems, "sa-unreachable", "%s: %s", name,
                    text_at(json_object_get(port, "sa"), "fault"));
    for (size_t i = 0; i < json_array_size(endpoints); i++) {
        const json_t *endpoint = json_array_get(endpoints, i);

        if (!is_on_port(endpoint, port))
            continue;
        has_been_active = true;
        if (active && has_address(endpoint) && !*text_at(port, "provider"))
            check_endpoint(problems, name, endpoint);
    }
    if (!active && (flag_at(port, "has_ip_address") || has_been_active || !any_active))
        add_problem(problems, "port-down", "%s: the port is down", name);
}

static void check_status(json_t *problems, const json_t *status)
{
    const json_t *ports = json_object_get(status, "ports");
    const json_t *endpoints = json_object_get(status, "endpoints");
    const json_t *clients = json_object_get(status, "clients");
    bool any_active = false, any_address = false;

    for (size_t i = 0; i < json_array_size(ports); i++)
        any_active |= flag_at(json_array_get(ports, i), "active");
    for (size_t i = 0; i < json_array_size(endpoints); i++)
        any_address |= has_address(json_array_get(endpoints, i));

    if (json_array_size(ports) == 0)
        add_problem(problems, "no-port", "there is no port to serve; see what ibv_devinfo lists");
    for (size_t i = 0; i < json_array_size(ports); i++)
        check_port(problems, json_array_get(ports, i), endpoints, any_active);
    if (any_active && !any_address && json_array_size(endpoints) > 0)
        add_problem(problems, "no-address",
                    "no port has a name or an IP address; check the address file and IPoIB");
    if (number_at(clients, "connected") >= number_at(clients, "limit"))
        add_problem(problems, "client-limit", "all %lld client connections are taken",
                    number_at(clients, "limit"));
}

bool command_health(struct invocation *invocation, GError **error)
{
    json_auto_t *status = channel_ask_status(&invocation->channel, error);
    json_t *problems = json_array();

    if (status)
        check_status(problems, status);
    else
        add_problem(problems, invocation->channel.no_daemon ? "no-daemon" : "no-answer", "%s",
                    (*error)->message);
    g_clear_error(error);

    bool healthy = json_array_size(problems) == 0;
    json_auto_t *output = json_pack("{sbso}", "healthy", healthy, "problems", problems);

    if (invocation->json)
        print_json(output);
    for (size_t i = 0; !invocation->json && i < json_array_size(problems); i++)
        print_text(stdout, "", text_at(json_array_get(problems, i), "text"));
    return healthy;
}
